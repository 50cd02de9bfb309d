"""The in-place ops. Each computes as its ordinary form does, and writes the result into the tensor.

An optimizer's updates need no graph and no cast, so they skip the temporary result.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from edutensor.autograd.handlers import needs_every_op, traced
from edutensor.autograd.modes import enable_grad
from edutensor.core import dtypes, launch
from edutensor.core.array import may_overlap
from edutensor.core.dtypes import Number
from edutensor.core.events import state
from edutensor.ops import Tensor, arithmetic, errors, is_tensor, kernels, selection
from edutensor.ops.conversion import is_blocking
from edutensor.ops.operands import Operand, as_operand
from edutensor.ops.placement import refit_leaf
from edutensor.ops.subclasses import overridable
from edutensor.ops.views import untie
from edutensor.ops.writing import assign, begin_write, is_tracked

AnyTensor = TypeVar("AnyTensor", bound=Tensor)


def update_with(
    x: Tensor,
    function: Callable[..., Tensor],
    *args: Any,
    needs_old_values: bool = True,
    **kwargs: Any,
) -> Tensor:
    """`x = function(x, ...)`, in place. A derivative that needs the old values gets a copy."""
    result = function(
        x.clone() if is_tracked(x, *args) and needs_old_values else x, *args, **kwargs
    )
    if result.dtype._category > x.dtype._category:
        raise errors.cannot_hold(result.dtype, x.dtype)
    return assign(x, result, is_update=True)


def _direct(op: str, x: Tensor, other: Any, alpha: Number = 1) -> bool:
    """Run an update as a kernel that writes straight into `x`, if it needs no graph or cast."""
    array, is_array = x._array, is_tensor(other)
    matches = other._array.dtype is array.dtype if is_array else type(other) in (int, float)
    if not matches or array.dtype not in (dtypes.float32, dtypes.float64) or is_tracked(x, other):
        return False
    if (
        (state.handlers and needs_every_op())
        or type(alpha) not in (int, float)
        or (not array.geometry.is_contiguous and may_overlap(array.shape, array.strides))
    ):
        return False
    begin_write(x, other)
    operand = other._array if is_array else other * alpha
    if is_array and alpha != 1:
        is_apart = operand.storage is not array.storage and not operand.storage._is_shared
        is_alike = array.geometry.is_contiguous and operand.shape == array.shape
        if is_apart and is_alike and kernels.has_fast("add_scaled", array, operand):
            sign = 1.0 if op == "add" else -1.0
            kernels.fast("add_scaled", array, [array, operand], sign * alpha)
            return True
        operand = launch.elementwise("multiply", operand, alpha)
    launch.elementwise(op, array, kernels.apart_from(array, operand), out=array)
    return True


@overridable
@traced
def add_(x: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`x += alpha * other`."""
    done = _direct("add", x, other, alpha)
    return x if done else update_with(x, arithmetic.add, other, alpha=alpha, needs_old_values=False)


@overridable
@traced
def sub_(x: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`x -= alpha * other`."""
    done = _direct("subtract", x, other, alpha)
    return x if done else update_with(x, arithmetic.sub, other, alpha=alpha, needs_old_values=False)


@overridable
@traced
def mul_(x: Tensor, other: Operand) -> Tensor:
    """`x *= other`."""
    return x if _direct("multiply", x, other) else update_with(x, arithmetic.mul, other)


@overridable
@traced
def div_(x: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """`x /= other`."""
    done = rounding_mode is None and _direct("divide", x, other)
    return x if done else update_with(x, arithmetic.div, other, rounding_mode=rounding_mode)


@overridable
@traced
def clamp_(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`clamp`, in place."""
    return update_with(x, selection.clamp, min, max)


@traced
def relu_(x: Tensor) -> Tensor:
    """`relu`, in place."""
    return update_with(x, selection.relu, needs_old_values=False)


@overridable
@traced
def masked_fill_(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`masked_fill`, in place."""
    return update_with(x, selection.masked_fill, mask, value, needs_old_values=False)


@overridable
@traced
def fill_(x: Tensor, value: Operand) -> Tensor:
    """Set every element to one value."""
    filling = as_operand(value, x)
    errors.check_fits(filling, x.dtype)
    return assign(x, filling)


@traced
def zero_(x: Tensor) -> Tensor:
    """Set every element to 0."""
    return assign(x, 0)


@overridable
@traced
def copy_(
    x: Tensor, src: Operand, *, blocking: bool | None = None, non_blocking: bool | None = None
) -> Tensor:
    """Write the values of `src`, from any device and dtype, through to the storage of `x`."""
    values, waits = as_operand(src, x), is_blocking(blocking, non_blocking)
    if is_tensor(values) and values.device is not x.device:
        values = values._convert(x.device, x.dtype, "copy_", waits)
    return assign(x, values)


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The form of an op that writes its result into the tensor, such as `sqrt_` or `%=`."""

    def write(x: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        return update_with(x, function, *args, **kwargs)

    return _named_after(function, write)


def comparing_in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The same for a comparison. Its answer has no history, but the tensor stays in the graph."""

    def write(x: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        return x.copy_(function(x, *args, **kwargs))

    return _named_after(function, write)


def restriding(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The form of a view, such as `unsqueeze_`, that changes the tensor's own shape and strides."""

    def restride(x: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        if x.requires_grad and x.is_leaf:
            raise RuntimeError(
                f"{function.__name__}_ cannot change the shape of a leaf that requires a gradient. "
                f"Use {function.__name__}, which gives a view."
            )
        with enable_grad():
            view = function(x, *args, **kwargs)
        x._array, x._node = view._array, view._node
        refit_leaf(x)
        return x

    return _named_after(function, restride)


def _named_after(function: Callable[..., Tensor], method: Any) -> Callable[..., Tensor]:
    method.__name__, method.__doc__ = f"{function.__name__}_", f"`{function.__name__}`, in place."
    method.__signature__ = inspect.signature(function)
    return overridable(traced(method))


def detach_(x: Tensor) -> Tensor:
    """Drop this tensor's history, so that it becomes a leaf."""
    x._node, x._cut = None, x.detach()._cut
    untie(x)
    return x


def requires_grad_(x: AnyTensor, requires_grad: bool = True) -> AnyTensor:
    """Set `requires_grad`, and return the tensor."""
    x.requires_grad = requires_grad
    return x
