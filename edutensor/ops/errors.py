"""The wording of the ops' errors: what happened, why, and one fix."""

from __future__ import annotations

import math
import numbers
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from edutensor.core import dtypes
from edutensor.core.array import Array, Shape, axis_of
from edutensor.core.dtypes import DType
from edutensor.core.errors import describe, left_behind, not_a_tensor, place, to_tensor
from edutensor.core.events import is_library
from edutensor.ops import Tensor, is_tensor
from edutensor.plugin import NoValuesError
from edutensor.plugin.dtypes import limits_of


class BadIndexError(IndexError, RuntimeError):
    """PyTorch raises one class or the other for a bad index, depending on the op."""


class EmptyListError(ValueError, RuntimeError):
    """PyTorch raises one class or the other for an empty list, depending on the op."""


class BitwiseError(TypeError, NotImplementedError):
    """For a float, PyTorch raises the first from `~`, and the second from `bitwise_not`."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however many calls of the library lie between."""
    frame, level = sys._getframe(), 1
    while is_library(frame.f_code.co_filename) and frame.f_back:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def wrong_argument(function: str, name: str, expects_tensor: bool, given: object) -> TypeError:
    if expects_tensor:
        return TypeError(
            f"{function} needs a tensor for `{name}`, not {describe(given)}. {to_tensor(given)}"
        )
    return TypeError(
        f"{function} needs True or False for `{name}`, not {given!r:.40}. "
        "Check the order of the arguments: several dims go together, as in (0, 1)."
    )


def not_sizes(arguments: Sequence[Any]) -> TypeError:
    given = arguments[0] if len(arguments) == 1 else tuple(arguments)
    if is_tensor(given) and given.ndim:
        return TypeError(
            f"Sizes and strides are whole numbers, such as (2, 3), not {describe(given)}. "
            "For the sizes of a tensor, use its .shape."
        )
    return TypeError(
        f"Sizes and strides are whole numbers, such as (2, 3), not {given!r:.80}. "
        "If you divided, use // rather than /."
    )


def too_many_axes() -> RuntimeError:
    return RuntimeError(
        "A tensor has at most 64 axes, and more sizes than that were given. "
        "If these are its values, use tensor(...)."
    )


def check_floating(name: str, x: Tensor) -> None:
    if not x.dtype.is_floating_point:
        raise NotImplementedError(f"{name} needs floats, not {x.dtype.name}. Use .float() first.")


def check_has_values(x: Tensor | Array) -> None:
    """A meta device would refuse too, but only after the host had made room for the values."""
    if x.device.kind == "meta":
        raise NoValuesError


def check_not_bool(name: str, x: Tensor) -> None:
    if x.dtype is dtypes.bool_:
        raise NotImplementedError(f"{name} is not defined for bool. Use .long() or .float() first.")


def check_alpha(alpha: object, dtype: DType) -> None:
    if not isinstance(alpha, numbers.Real) and not (is_tensor(alpha) and not alpha.ndim):
        raise TypeError(f"alpha is a number, not {describe(alpha)}. Multiply first: x + a * y.")
    is_float = alpha.dtype.is_floating_point if is_tensor(alpha) else isinstance(alpha, float)
    if (is_float and not dtype.is_floating_point) or (
        isinstance(alpha, bool) and dtype is not dtypes.bool_
    ):
        raise RuntimeError(f"alpha={alpha} cannot scale {dtype.name}. Give a number of that kind.")


def check_mask(mask: object) -> None:
    if not is_tensor(mask):
        raise not_a_tensor(mask)
    if mask.dtype is not dtypes.bool_:
        raise RuntimeError(f"A mask is bool, not {mask.dtype.name}. Compare first: mask != 0.")


def check_fits(value: Any, dtype: DType) -> None:
    """A value to fill a tensor with is a single number, within the range of its dtype."""
    if is_tensor(value):
        if value.ndim:
            raise RuntimeError(f"One value is needed here, not shape {tuple(value.shape)}.")
    elif dtype is not dtypes.bool_ and (math.isfinite(value) or not dtype.is_floating_point):
        limits = limits_of(dtype.numpy)
        high = float(limits.max) if dtype.is_floating_point else limits.max
        wraps = dtype is dtypes.uint8 and isinstance(value, int)  # as in PyTorch, -1 means 255
        if not (-high if wraps or dtype.is_floating_point else limits.min) <= value <= high:
            raise RuntimeError(
                f"{value} does not fit {dtype.name}, whose range is {limits.min} to {limits.max}. "
                "Use a smaller value, or a wider dtype."
            )


def no_view(array: Array, shape: Shape) -> RuntimeError:
    return RuntimeError(
        f"No strides can show shape {array.shape} with strides {array.strides} as {shape}: the "
        "elements are not evenly spaced in that order. Use .reshape(), which copies if it must."
    )


def check_tensor_list(name: str, tensors: object) -> None:
    if not isinstance(tensors, Sequence):
        raise TypeError(f"{name} takes a list of tensors, as in {name}([a, b]).")
    for number, x in enumerate(tensors):
        if not is_tensor(x):
            raise TypeError(
                f"{name} takes a list of tensors, but item {number} is {describe(x)}. "
                + to_tensor(x)
            )
    if not tensors:
        raise EmptyListError(f"{name} needs at least one tensor, but the list is empty.")


def cannot_join(name: str, tensors: Sequence[Tensor], rule: str) -> RuntimeError:
    shapes = ", ".join(dict.fromkeys(str(tuple(x.shape)) for x in tensors))
    first, fix = tensors[0], "Pad or reshape them to fit."
    if any(x.ndim != first.ndim for x in tensors):
        fix = "Give them the same number of axes, with unsqueeze."
    else:
        uneven = [
            a for a in range(first.ndim) if any(x.shape[a] != first.shape[a] for x in tensors)
        ]
        if not uneven:
            fix = "To join along a new axis, use stack."
        elif len(uneven) == 1:
            fix = f"Pad them, or use cat with dim={uneven[0]}."
    return RuntimeError(f"{name} cannot join the shapes {shapes}: they must {rule}. {fix}")


def length_along(name: str, x: Tensor, dim: int) -> int:
    if not x.ndim:
        raise RuntimeError(f"{name} needs an axis, and a 0-d tensor has none. Use unsqueeze(0).")
    return x.shape[axis_of(dim, x.ndim)]


def not_indices(dtype: DType) -> BadIndexError:
    fix = "Convert a tensor with .long(), and a number with int()."
    if dtype is dtypes.uint8:
        fix = "Convert positions with .long(), and a mask with .bool()."
    return BadIndexError(f"Indices are int32 or int64, not {dtype.name}. {fix}")


def out_of_range(value: int, least: int, size: int, axis: int) -> BadIndexError:
    valid = f"Valid indices go from {least} to {size - 1}." if size else "No index is valid."
    return BadIndexError(f"Index {value} is out of range for axis {axis}, of size {size}. {valid}")


def too_many_indices(x: Tensor, used: int) -> IndexError:
    if used <= x.ndim:
        return IndexError("An index can have only one `...`.")
    fix = "Drop some." if x.ndim else "Use .item() for its value."
    return IndexError(f"{used} indices are too many for a tensor of shape {tuple(x.shape)}. {fix}")


def ambiguous_list() -> IndexError:
    return IndexError(
        "A list of lists or tensors is ambiguous as an index: PyTorch reads an item for each axis, "
        "and numpy one array for the first. Write x[rows, columns], or x[tensor(list)]."
    )


def wrong_mask(shape: Shape, x: Tensor, axis: int) -> IndexError:
    return IndexError(
        f"A mask of shape {shape} does not match shape {tuple(x.shape)} from axis {axis} on. "
        "A mask has one entry for each position that it selects from."
    )


def _bring(name: str, other: Tensor, x: Tensor) -> str:
    return left_behind(**{"x": x, name: other}) or (
        f"Tensor.to returns a new tensor, so keep its result: {name} = {name}.to('{x.device}')."
    )


def index_elsewhere(index: Tensor, x: Tensor) -> RuntimeError:
    return RuntimeError(
        f"The index is on {place(index)}, but the tensor is on {place(x)}. An index must be on "
        f"the same device, or on the host. {_bring('index', index, x)}"
    )


def value_elsewhere(values: Tensor, x: Tensor) -> RuntimeError:
    return RuntimeError(
        f"A write needs its tensors on the same device, but the target is on {place(x)} and the "
        f"values are on {place(values)}. {_bring('values', values, x)}"
    )


def cannot_grow(values: Tensor, x: Tensor) -> RuntimeError:
    return RuntimeError(
        f"Values of shape {tuple(values.shape)} cannot be written into shape {tuple(x.shape)}: in "
        "place, the target keeps its shape, so they must broadcast to it. "
        "Reshape the values to fit. For a larger result, use x = x + y, not x += y."
    )


def cannot_hold(result: DType, target: DType) -> RuntimeError:
    return RuntimeError(
        f"The result is {result.name}, which cannot be written into {target.name} in place. "
        "Make a new tensor: x = x / y, not x /= y."
    )


def leaf_changed(is_view: bool) -> RuntimeError:
    return RuntimeError(
        f"{'A view of a' if is_view else 'A'} leaf tensor that requires grad cannot be changed in "
        "place while the graph is being built: its gradient would belong to values that are gone. "
        "To update a parameter, do it inside `with no_grad():`."
    )


def untraceable_view(followed: bool) -> RuntimeError:
    reason = (
        "it overlaps itself, or its base is not contiguous or has been moved"
        if followed
        else "it was made under no_grad or inside a Function"
    )
    return RuntimeError(
        "A view shares memory with an in-place change that needs a gradient, and autograd cannot "
        f"follow this view: {reason}. Use .clone() on the view, or make the change out of place."
    )
