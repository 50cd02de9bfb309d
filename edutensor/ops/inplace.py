"""The in-place ops. Each computes as its ordinary form does, and writes the result into the tensor.

An optimizer's updates need no graph and no cast, so they skip the temporary result.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from edutensor.arrays import dtypes, launch, strides
from edutensor.arrays.dtypes import Number
from edutensor.arrays.sharing import is_shared
from edutensor.autograd.modes import mode
from edutensor.autograd.variable import is_tensor
from edutensor.events.observer import traced
from edutensor.ops import arithmetic, errors, selection
from edutensor.ops.conversion import is_blocking
from edutensor.ops.operands import Operand, as_operand
from edutensor.ops.writing import assign, begin_write, is_tracked

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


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
    if not dtypes.can_hold(x.dtype, result.dtype):
        raise errors.cannot_hold(result.dtype, x.dtype)
    return assign(x, result, is_update=True)


def _direct(op: str, x: Tensor, other: Any, alpha: Number = 1) -> bool:
    """Run an update as a kernel that writes straight into `x`, if it needs no graph or cast."""
    array, is_array = x._array, is_tensor(other)
    matches = other._array.dtype is array.dtype if is_array else type(other) in (int, float)
    if not matches or array.dtype not in (dtypes.float32, dtypes.float64) or is_tracked(x, other):
        return False
    if (
        mode.anomaly
        or type(alpha) not in (int, float)
        or strides.may_overlap(array.shape, array.strides)
    ):
        return False
    begin_write(x, other)
    operand = other._array if is_array else other * alpha
    if is_array and alpha != 1:
        is_apart = operand.storage is not array.storage and not is_shared(operand.storage)
        is_alike = array.is_contiguous and operand.shape == array.shape
        if is_apart and is_alike and launch.has_fast("add_scaled", array, operand):
            sign = 1.0 if op == "add" else -1.0
            launch.fast("add_scaled", array, [array, operand], sign * alpha)
            return True
        operand = launch.elementwise("multiply", operand, alpha)
    launch.elementwise(op, array, operand, out=array)
    return True


@traced
def add_(x: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`x += alpha * other`."""
    done = _direct("add", x, other, alpha)
    return x if done else update_with(x, arithmetic.add, other, alpha=alpha, needs_old_values=False)


@traced
def sub_(x: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`x -= alpha * other`."""
    done = _direct("subtract", x, other, alpha)
    return x if done else update_with(x, arithmetic.sub, other, alpha=alpha, needs_old_values=False)


@traced
def mul_(x: Tensor, other: Operand) -> Tensor:
    """`x *= other`."""
    return x if _direct("multiply", x, other) else update_with(x, arithmetic.mul, other)


@traced
def div_(x: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """`x /= other`."""
    done = rounding_mode is None and _direct("divide", x, other)
    return x if done else update_with(x, arithmetic.div, other, rounding_mode=rounding_mode)


@traced
def clamp_(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`clamp`, in place."""
    return update_with(x, selection.clamp, min, max)


@traced
def relu_(x: Tensor) -> Tensor:
    """`relu`, in place."""
    return update_with(x, selection.relu, needs_old_values=False)


@traced
def masked_fill_(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`masked_fill`, in place."""
    return update_with(x, selection.masked_fill, mask, value, needs_old_values=False)


def augmented(function: Callable[[Tensor, Any], Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    """The in-place form of a binary op, for an operator such as `%=`."""

    def update(x: Tensor, other: Operand) -> Tensor:
        return update_with(x, function, other)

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
