"""The wording of the core's errors: what happened, why, and one fix."""

from __future__ import annotations

import inspect
import linecache
import math
import os
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from edutensor.plugin import ELEMENTWISE_OPS, DeviceError, OutOfMemoryError

if TYPE_CHECKING:
    from edutensor.core.array import Array, Geometry, Shape
    from edutensor.core.dtypes import DType
    from edutensor.core.tensor import Node, Tensor
    from edutensor.registry import Device

# Naming places and things


class Position(tuple[CodeType, int]):
    """A place in running code: the code object, and an instruction in it."""

    __slots__ = ()

    @property
    def code(self) -> CodeType:
        return self[0]

    @property
    def line(self) -> int:
        """The number of the line, counted from 1."""
        lines = (n for start, end, n in self.code.co_lines() if start <= self[1] < end)
        return next(lines, None) or self.code.co_firstlineno

    def __str__(self) -> str:
        file = self.code.co_filename
        # A notebook's cell has a made-up file name, which would tell its reader nothing.
        where = f" of {os.path.basename(file)}" if os.path.exists(file) else ""
        linecache.checkcache(file)  # it may have been edited and loaded again
        text = linecache.getline(file, self.line).strip()
        return f"line {self.line}{where}" + (f" (`{text}`)" if text else "")


class Cut(NamedTuple):
    """What cut the graph, and where."""

    reason: str
    position: Position


def cut_by(op: str, result: DType, grad_enabled: bool, position: Position) -> Cut:
    reason = f"the cast to {result.name}" if op == "to" else op
    return Cut(reason if grad_enabled else "no_grad", position)


def _is_ours(x: Any) -> bool:
    """Whether something is a tensor, an array or a node."""
    return hasattr(getattr(x, "device", None), "backend") and hasattr(x, "shape")


def describe(x: Any) -> str:
    """A tensor, an array or a node in a few words, or else the type of something."""
    if _is_ours(x):
        return f"{x.dtype.name} of shape {tuple(x.shape)} on {place(x)}"
    kind = type(x)
    name = f"{kind.__module__}.Tensor" if kind.__name__ == "Tensor" else kind.__name__
    name = "numpy array" if name == "ndarray" else name
    return f"{'an' if name[0].lower() in 'aeiou' else 'a'} {name}"


def place(x: Tensor | Array) -> str:
    """A tensor's device, told apart from a later one of the same name."""
    return f"an older {x.device}" if x.device._is_replaced else str(x.device)


def left_behind(**tensors: Tensor) -> str:
    """The advice for the first tensor whose device has been replaced, if there is one."""
    for name, x in tensors.items():
        if x.device._is_replaced:
            return (
                f"The name {x.device.type!r} was registered again, and tensors from before stayed "
                f"on the older device. Make them again, or move each: {name} = {name}.to("
                f"'{x.device}')."
            )
    return ""


def to_tensor(x: object) -> str:
    """The advice for something that stands where a tensor is expected."""
    if getattr(type(x), "_fields", None) == ("values", "indices"):  # from max(dim), sort or topk
        return "That is a pair of tensors: take its .values or its .indices."
    if x is None:
        return "Look for a missing `return`, or for a .grad that was read before backward()."
    if inspect.ismethod(x):
        return f"Call it, with parentheses: .{x.__name__}()."
    if callable(x):
        return "Call it, and pass on its result."
    if isinstance(x, list | tuple) and any(map(_is_ours, x)):
        is_even = all(_is_ours(item) and item.shape == x[0].shape for item in x)
        return "Join its tensors with stack(...)." if is_even else "Unpack it, and pass one tensor."
    if isinstance(x, str):
        return "Check the order of the arguments, and give a setting by its name."
    if isinstance(x, Iterator):
        return "Collect its items first, with list(...)."
    return "Make a tensor of it with tensor(...)."


# Shapes, dtypes and memory


class EmptyReductionError(IndexError, RuntimeError):
    """PyTorch raises one class or the other for this mistake, depending on the arguments."""


class NotANumberError(RuntimeError, ValueError):
    """PyTorch raises the first from `item()`, and the second from `float()`."""


def not_one_number(x: Tensor) -> NotANumberError:
    return NotANumberError(
        f"Only a tensor of one element is a number, and this one has shape {tuple(x.shape)}. "
        "Reduce it first, with .mean(), .any() or .all(), or use .tolist()."
    )


def no_broadcast(shapes: Sequence[Shape], axis: int) -> RuntimeError:
    width = 2 + max(len(str(n)) for shape in shapes for n in shape)
    total = width * max(map(len, shapes))
    rows = ["".join(f"{n:>{width}}" for n in shape).rjust(total) for shape in shapes]
    marker = "^".rjust(total + (axis + 1) * width)
    return RuntimeError(
        f"The shapes {' and '.join(map(str, shapes))} do not broadcast. Aligned at the right:\n"
        + "\n".join([*rows, f"{marker} axis {axis}"])
        + "\nThe sizes in each column must be equal, or 1. "
        "If the wrong axes line up, add one of size 1 with unsqueeze."
    )


def bad_reshape(old: Shape, new: Shape) -> RuntimeError:
    return RuntimeError(
        f"The shape {new} is invalid for the {math.prod(old)} elements of {old}. The sizes must "
        "multiply to that number. One of them may be -1, if the others determine it."
    )


def no_stretch(shape: Shape, target: Shape) -> RuntimeError:
    return RuntimeError(
        f"The shape {shape} cannot be broadcast to {target}. Aligned at the right, only sizes of 1 "
        "can stretch, and axes can be added only on the left. Reshape it first."
    )


def empty_reduction(op: str, shape: Shape) -> EmptyReductionError:
    return EmptyReductionError(
        f"There is no {op} of no elements, and the shape {shape} has none along a reduced axis. "
        "Check numel() first."
    )


def wrong_dtype(op: str, dtype: DType, allowed: Sequence[str]) -> NotImplementedError:
    fix = f"Convert the tensor first, for instance with .to({allowed[-1]!r})."
    if op.startswith("bitwise"):  # `a > 0 & b > 0` is read as `a > (0 & b) > 0`
        fix = "To combine conditions, put each in parentheses: (a > 0) & (b > 0)."
    return NotImplementedError(
        f"{op} is not defined for {dtype.name}, only for {', '.join(allowed)}. {fix}"
    )


def unsupported_dtype(dtype: DType, device: Device) -> DeviceError:
    description = device.backend.description
    return DeviceError(
        f"{device} ({description.name}) has no {dtype.name}, only {', '.join(description.dtypes)}. "
        "Choose one of those, for instance with .to(device, 'float32')."
    )


def out_of_memory(device: Device, nbytes: int, reason: Exception) -> OutOfMemoryError:
    capacity = "" if device._capacity is None else f" of its {device._capacity:,}"
    return OutOfMemoryError(
        f"{device} is out of memory: {nbytes:,} bytes were asked for, and {device._allocated:,}"
        f"{capacity} bytes are in use. {reason} Use smaller tensors, or delete some."
    )


def overlapping_write(array: Array) -> RuntimeError:
    return RuntimeError(
        f"With shape {array.shape} and strides {array.strides}, several elements share one place "
        "in memory, so a write has no single result. Write to a copy, from .clone()."
    )


def bad_dim(dim: int, count: int) -> Exception:
    if isinstance(dim, bool):
        return TypeError(f"A dim is a whole number, not {dim}. Did you mean keepdim={dim}?")
    return IndexError(f"dim={dim} is out of range: use a dim from {-count} to {count - 1}.")


def repeated_dim(dims: object) -> RuntimeError:
    return RuntimeError(f"dim={dims} names an axis twice. Name each axis once.")


def vector_transposed() -> RuntimeError:
    return RuntimeError("mT is for matrices, and this is a vector. Use unsqueeze(1).")


def inner_sizes(a: Shape, b: Shape) -> RuntimeError:
    if not a or not b:
        return RuntimeError("matmul needs tensors with at least one axis. To scale, use *.")
    if a[-1] == b[-2 if len(b) > 1 else 0]:
        return RuntimeError("The core multiplies only matrices. For vectors, import edutensor.ops.")
    return RuntimeError(
        f"The shapes {a} and {b} cannot be multiplied: the left has {a[-1]} columns and the right "
        f"has {b[-2 if len(b) > 1 else 0]} rows, and these must agree. Check the order of the "
        "operands, or transpose one."
    )


def matmul_dtypes(a: DType, b: DType) -> RuntimeError:
    has_float64 = "float64" in (a.name, b.name)
    note = "numpy defaults to float64, and edutensor to float32. " if has_float64 else ""
    return NotImplementedError(
        f"matmul needs two operands of one numeric dtype, but the left is {a.name} and the "
        f"right is {b.name}. {note}Convert with .float()."
    )


# Operands


def check_subtraction(*operands: Any) -> None:
    if any(isinstance(x, bool) or (_is_ours(x) and x.dtype.name == "bool") for x in operands):
        raise RuntimeError(
            "A bool can neither be subtracted nor subtracted from. To invert a mask, use "
            "~mask; to count with it, use mask.float()."
        )


def not_a_tensor(x: object) -> TypeError:
    return TypeError(f"This op needs a tensor, not {describe(x)}. {to_tensor(x)}")


def not_an_operand(x: object) -> TypeError:
    kinds = " or a number" if type(x).__name__ == "ndarray" else ", a number or a numpy array"
    return TypeError(f"An operand is a tensor{kinds}, not {describe(x)}. {to_tensor(x)}")


def two_devices(name: str, tensors: Sequence[Tensor]) -> RuntimeError:
    places = [f"operand {n} is {describe(x)}" for n, x in enumerate(tensors, 1)]
    target = next((str(x.device) for x in tensors if x.device.type != "cpu"), "cpu")
    fix = left_behind(x=max(tensors, key=lambda x: x.device._is_replaced)) or (
        "Nothing moves by itself. Tensor.to returns a new tensor, so keep that: "
        f"x = x.to({target!r})."
    )
    return RuntimeError(
        f"{name} needs its tensors on the same device, but {' and '.join(places)}. {fix}"
    )


def check_rule(op: str, forward: Callable[..., Any], name: str, rule: Callable[..., Any]) -> None:
    """An `Op` ties rules to arguments by name, so a slip would silently give a wrong gradient."""
    parameters, needs = inspect.signature(forward).parameters, [*inspect.signature(rule).parameters]
    given = [key for key, parameter in parameters.items() if parameter.default is parameter.empty]
    if name not in parameters:
        raise TypeError(
            f"{op} has a rule for `{name}`, but its forward takes {', '.join(parameters)}. "
            "Name each rule after one of those."
        )
    if taken := {"out", "source"} & set(parameters):
        raise TypeError(f"In a rule `{min(taken)}` has a meaning of its own. Rename it in {op}.")
    known = {*given, "out", "source"}
    lacks_grad = not needs or needs[0] in known - {"grad"}
    if lacks_grad or (unknown := set(needs[1:]) - known):
        fault = "does not start with `grad`" if lacks_grad else f"asks for `{min(unknown)}`"
        raise TypeError(
            f"The rule of {op} for `{name}` {fault}. A rule takes the gradient first, then any of "
            f"{', '.join(given)}, out and source."
        )


def not_an_array(op: str, result: object) -> TypeError:
    kind = "a tensor" if _is_ours(result) else describe(result)
    return TypeError(
        f"The forward of {op} returned {kind}. It gets arrays and must return an Array, such as "
        "the result of elementwise(...)."
    )


def check_launch(name: str, count: int, out: Geometry | None, arrays: Sequence[Geometry]) -> None:
    """Kernels trust their operands, so a slip in an op's forward must be caught before them."""
    if name not in ELEMENTWISE_OPS:
        raise ValueError(f"There is no kernel {name!r}. Use one of {', '.join(ELEMENTWISE_OPS)}.")
    if count != (wanted := ELEMENTWISE_OPS[name][0]):
        raise TypeError(f"The kernel {name} takes {wanted} input(s), not {count}.")
    if not arrays and not out:
        raise TypeError(
            f"The kernel {name} needs an Array among its inputs. A forward gets arrays, and "
            "launches kernels on them. A rule gets tensors, and uses tensor ops."
        )
    if len(kinds := {x.dtype.name for x in arrays[name == "where" :]}) > 1:
        raise not_promoted(name, *sorted(kinds))


def not_promoted(name: str, *kinds: str) -> TypeError:
    return TypeError(
        f"The kernel {name} takes inputs of one dtype, not {' and '.join(kinds)}. Make the op a "
        "BinaryOp, which promotes its operands, or cast them first."
    )


# Gradients


def check_requires_grad(tensor: Tensor, wanted: object) -> None:
    if not isinstance(wanted, bool):
        raise TypeError(f"requires_grad must be True or False, not {wanted!r}.")
    if wanted and not tensor.dtype.is_floating_point:
        raise RuntimeError(
            f"A tensor of {tensor.dtype.name} cannot require a gradient, since its values cannot "
            "change by a little. Use floats: write 1.0 for 1, or pass dtype=float32."
        )
    if not wanted and (node := tensor.grad_fn):
        raise RuntimeError(
            "requires_grad can be switched off only on a leaf, and this tensor was made by "
            f"{node.op} at {node.position}. Use .detach() for the same values without a history."
        )


def fits(wanted: Node | Array, given: object, dtype: bool = True) -> bool:
    fields = ("shape", "device", "dtype") if dtype else ("shape", "device")
    return all(getattr(given, field, None) == getattr(wanted, field) for field in fields)


def check_assigned_gradient(tensor: Tensor, gradient: object) -> None:
    if gradient is not None and not fits(tensor._array, gradient):
        raise RuntimeError(
            f"The .grad of a tensor that is {describe(tensor)} cannot be {describe(gradient)}. "
            "Assign a tensor that matches it, or None."
        )


def check_inputs(targets: Sequence[Node]) -> None:
    if not targets:
        raise RuntimeError("inputs is empty. Leave it out to reach every leaf.")


def bad_seed(root: Node, seed: object) -> RuntimeError:
    if seed is None:
        return RuntimeError(
            f"backward() starts from one number, but this tensor has shape {root.shape}. Reduce "
            "it first, with .sum() or .mean(), or pass a gradient of that shape."
        )
    return RuntimeError(
        f"The output is {describe(root)}, but the gradient given for it is {describe(seed)}. "
        "Give a tensor of the same shape, on the same device."
    )


def bad_gradient(node: Node | None, source: Node, grad: object) -> RuntimeError:
    assert node  # a seed has been checked before
    position = next(n for n, x in node.inputs.items() if x is source)
    given = "an Array" if type(grad).__name__ == "Array" else describe(grad)
    return RuntimeError(
        f"The backward of {node.op}, from {node.position}, returned {given} for argument "
        f"{position}, which is {describe(source)}. A gradient is a tensor with the shape and "
        "device of its input. Check the order of the results, and look for a missing transpose."
    )


def no_longer_fits(node: Node, now: object) -> RuntimeError:
    return RuntimeError(
        f"A tensor was {describe(node)} in the forward pass, but it or its .grad is now "
        f"{describe(now)}. Convert the model first, then set .grad to None and run the forward "
        "pass again."
    )


def no_gradient(tensor: Tensor, purpose: str) -> RuntimeError:
    start = (
        f"{purpose} needs a tensor that requires grad, and this one ({describe(tensor)}) does not"
    )
    if cut := tensor._cut:
        return RuntimeError(
            f"{start}: the graph was cut by {cut.reason} at {cut.position}. No gradient passes "
            "that point, so compute the loss from the values before it."
        )
    return RuntimeError(
        f"{start}: no input asked for a gradient. Make the inputs with requires_grad=True."
    )


def not_retained(node: Node) -> str:
    return (
        f"This tensor was made by {node.op} at {node.position}, so it is not a leaf, and its .grad "
        "stays None. Read the .grad of the leaf that it came from, or call retain_grad() first."
    )


def backward_twice(node: Node) -> RuntimeError:
    return RuntimeError(
        f"This is a second backward through {node.op}, from {node.position}. The first, at "
        f"{node.released_at}, released the values that it had saved. Recompute the forward pass "
        "before each backward. If you do need this same graph twice, pass retain_graph=True to "
        "the first."
    )


def changed_in_place(node: Node, array: Array) -> RuntimeError:
    where = array.storage._changed_at
    change = f"an in-place operation at {where}" if where else "a write through shared memory"
    return RuntimeError(
        f"{node.op}, at {node.position}, saved a tensor ({describe(array)}) for backward, but it "
        f"was modified by {change}. The gradient would be wrong. Make that change after backward, "
        "or out of place: x = x + y, not x += y."
    )
