"""Ops that write into a tensor. Outside the graph, that is one kernel and a new version number.

Inside the graph, the tensor also gets a new history. A write to a view changes its base, so it is
the base's history that is extended, and its other views are derived anew when they are next used.
Whatever had saved the old values notices the new version, and refuses to run backward.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from edutensor.arrays import dtypes, launch, strides
from edutensor.arrays.array import Array
from edutensor.arrays.dtypes import Number
from edutensor.arrays.strides import Shape
from edutensor.autograd.modes import enable_grad, mode
from edutensor.autograd.op import Op
from edutensor.autograd.variable import is_tensor
from edutensor.ops import arithmetic, errors, selection
from edutensor.ops.conversion import is_blocking
from edutensor.ops.movement import SLICE
from edutensor.ops.operands import Operand, as_dtype_of, as_operand
from edutensor.trace.events import traced

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


class Region(NamedTuple):
    """Where a view lies in its contiguous base, and so also in the base's gradient."""

    shape: Shape
    strides: Shape
    shift: int

    def __call__(self, base: Array) -> Array:
        return launch.contiguous(base, "write to a view").restride(*self)


def _region(x: Tensor) -> Region:
    if (alias := x._alias) is None:
        return Region(x._array.shape, strides.contiguous_strides(x._array.shape), 0)
    view, base = _once_each(x._array), alias.base._array
    is_plain = base is alias.array and base.is_contiguous
    if not alias.followed or not is_plain or strides.may_overlap(view.shape, view.strides):
        raise errors.untraceable_view(alias.followed)
    return Region(view.shape, view.strides, view.offset - base.offset)


def _write(base: Array, values: Array | Number, target: Array, region: Region) -> Array:
    launch.write(target, values)
    return base


def _erase(x: Array, region: Region) -> Array:
    out = launch.copy(x, "write to a view")
    launch.write(region(out), 0)
    return out


ERASE: Op = Op("erase", _erase, x=lambda grad, region: ERASE(grad, region))
WRITE = Op(
    "write",
    _write,
    base=lambda grad, region: ERASE(grad, region),
    values=lambda grad, region: SLICE(grad, region),
)


def follow_base(view: Tensor) -> None:
    """Give a view the history that its base has now."""
    assert view._alias
    if not mode.grad and not view._alias.followed:
        return  # it has no history to mend, and nobody needs one now
    base, old = view._alias.base, view._edge
    with enable_grad():
        part = SLICE(base, _region(view))
        view._edge = (part if part.shape == view.shape else part.expand(view.shape))._edge
    view._alias = view._alias._replace(rewrites=base._rewrites)
    if old and view._edge:
        view._edge.slot.owner, old.slot.owner = old.slot.owner, None


def _is_tracked(x: Tensor, *others: object) -> bool:
    """Whether a write to `x` must enter the graph. It raises if it would have to, and cannot."""
    if not mode.grad or not x._array.dtype.is_floating_point:
        return False
    base = x._alias.base if x._alias else x
    if base.requires_grad and base.is_leaf:
        raise errors.leaf_changed(is_view=base is not x)
    return any(is_tensor(t) and t.requires_grad for t in (base, x, *others))


def _begin_write(x: Tensor, values: Tensor | Number) -> Array:
    """Check a write and count it. Return the elements that it must reach."""
    array = x._array if is_tensor(values) else _once_each(x._array)
    if is_tensor(values):
        if values._array.device is not array.device:
            raise errors.value_elsewhere(values, x)
        if not strides.stretches_to(values._array.shape, array.shape):
            raise errors.cannot_grow(values, x)
    if strides.may_overlap(array.shape, array.strides):
        raise errors.overlapping_write(array)
    array.storage._note_write()
    return array


def assign(x: Tensor, values: Tensor | Number, is_update: bool = False) -> Tensor:
    """Write values into `x`. An update was computed from `x`, so it brings the old history."""
    if not _is_tracked(x, values):
        target = _begin_write(x, values)
        launch.write(target, values._array if is_tensor(values) else values, "write")
        return x
    base, region = x._alias.base if x._alias else x, _region(x)
    values = as_dtype_of(values, x.dtype)
    target = _begin_write(x, values)
    if is_update and base is x and is_tensor(values):
        launch.write(target, values._array, "write")
        edge = values._edge
    else:
        edge = WRITE(base, values, target, region)._edge
    if base._edge and edge:  # retain_grad follows the tensor to its new value
        edge.slot.owner, base._edge.slot.owner = base._edge.slot.owner, None
    base._edge, base._cut = edge, None
    base._rewrites += 1
    x._history()
    return x


def _once_each(x: Array) -> Array:
    """A view without the repeats that broadcasting gave it."""
    if 0 not in x.strides:
        return x
    axes = zip(x.shape, x.strides, strict=True)
    return x.restride(tuple(n if step else min(n, 1) for n, step in axes), x.strides)


def _update(
    x: Tensor, function: Callable[..., Tensor], *args: Any, saves_x: bool = True, **kwargs: Any
) -> Tensor:
    """`x = function(x, ...)`, in place. A derivative that needs the old values gets a copy."""
    result = function(x.clone() if _is_tracked(x, *args) and saves_x else x, *args, **kwargs)
    if not dtypes.can_hold(x.dtype, result.dtype):
        raise errors.cannot_hold(result.dtype, x.dtype)
    return assign(x, result, is_update=True)


def _direct(op: str, x: Tensor, other: Any, alpha: Number = 1) -> bool:
    """Run an update as a kernel that writes straight into `x`, if it needs no graph or cast."""
    array, is_array = x._array, is_tensor(other)
    matches = other._array.dtype is array.dtype if is_array else type(other) in (int, float)
    if not matches or array.dtype not in (dtypes.float32, dtypes.float64) or _is_tracked(x, other):
        return False
    if (
        mode.anomaly
        or type(alpha) not in (int, float)
        or strides.may_overlap(array.shape, array.strides)
    ):
        return False
    _begin_write(x, other)
    operand = other._array if is_array else other * alpha
    if is_array and alpha != 1:
        is_apart = operand.storage is not array.storage and not operand.storage._is_shared
        is_alike = array.is_contiguous and operand.shape == array.shape
        if is_apart and is_alike and launch.has_fast("add_scaled", array, operand):
            sign = 1.0 if op == "add" else -1.0
            launch.fast("add_scaled", array, [array, operand], sign * alpha)
            return True
        operand = launch.elementwise("multiply", operand, alpha)
    launch.elementwise(op, array, operand, out=array)
    return True


def accumulate(x: Tensor, gradient: Tensor) -> None:
    """Add to a `.grad`, outside the graph."""
    _begin_write(x, gradient)
    launch.elementwise("add", x._array, gradient._array, out=x._array)


@traced
def add_(x: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`x += alpha * other`."""
    done = _direct("add", x, other, alpha)
    return x if done else _update(x, arithmetic.add, other, alpha=alpha, saves_x=False)


@traced
def sub_(x: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`x -= alpha * other`."""
    done = _direct("subtract", x, other, alpha)
    return x if done else _update(x, arithmetic.sub, other, alpha=alpha, saves_x=False)


@traced
def mul_(x: Tensor, other: Operand) -> Tensor:
    """`x *= other`."""
    return x if _direct("multiply", x, other) else _update(x, arithmetic.mul, other)


@traced
def div_(x: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """`x /= other`."""
    done = rounding_mode is None and _direct("divide", x, other)
    return x if done else _update(x, arithmetic.div, other, rounding_mode=rounding_mode)


@traced
def clamp_(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`clamp`, in place."""
    return _update(x, selection.clamp, min, max)


@traced
def relu_(x: Tensor) -> Tensor:
    """`relu`, in place."""
    return _update(x, selection.relu, saves_x=False)


@traced
def masked_fill_(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`masked_fill`, in place."""
    return _update(x, selection.masked_fill, mask, value, saves_x=False)


def augmented(function: Callable[[Tensor, Any], Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    """The in-place form of a binary op, for an operator such as `%=`."""

    def update(x: Tensor, other: Operand) -> Tensor:
        return _update(x, function, other)

    update.__name__ = f"{function.__name__}_"
    return traced(update)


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


@traced
def copy_(
    x: Tensor, src: Operand, *, blocking: bool | None = None, non_blocking: bool | None = None
) -> Tensor:
    """Write the values of `src`, from any device and dtype, through to the storage of `x`."""
    values, waits = as_operand(src, x), is_blocking(blocking, non_blocking)
    if is_tensor(values) and values.device is not x.device:
        values = values._convert(x.device, x.dtype, "copy_", waits)
    return assign(x, values)
