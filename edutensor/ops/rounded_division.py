"""Division to a whole number, and what it leaves over. A rounded result is flat: its slope is 0."""

from __future__ import annotations

from typing import Any

from edutensor.core.array import Array
from edutensor.core.launch import elementwise
from edutensor.core.op import BinaryOp, Op
from edutensor.ops import Tensor
from edutensor.ops.operands import Operand
from edutensor.ops.subclasses import overridable


def _trunc_divide(a: Any, b: Any) -> Array:
    if (a if isinstance(a, Array) else b).dtype.is_floating_point:
        exact = elementwise("divide", a, b)
        up = elementwise("negative", elementwise("floor", elementwise("negative", exact)))
        return elementwise("where", elementwise("less", 0, exact), elementwise("floor", exact), up)
    down = elementwise("floor_divide", a, b)
    is_inexact = elementwise("not_equal", elementwise("remainder", a, b), 0)
    went_too_far = elementwise("bitwise_and", is_inexact, elementwise("less", down, 0))
    return elementwise("where", went_too_far, elementwise("add", down, 1), down)


TRUNC_DIVIDE = Op("div", _trunc_divide, a=lambda grad: grad._zeros(), b=lambda grad: grad._zeros())


FLOOR_DIVIDE = BinaryOp(
    "floor_divide",
    lambda a, b: elementwise("floor_divide", a, b),
    a=lambda grad: grad._zeros(),
    b=lambda grad: grad._zeros(),
)


@overridable
def floor_divide(input: Tensor, other: Operand) -> Tensor:
    """`input // other`. An integer divided by zero gives 0."""
    return FLOOR_DIVIDE(input, other)


def _remainder(a: Any, b: Any) -> Array:
    rest = elementwise("remainder", a, b)
    if not rest.dtype.is_floating_point:
        return rest
    # A kernel gives a zero the sign of `b`, as numpy does. PyTorch gives it the sign of `a`.
    zero = elementwise("multiply", a, 0) if isinstance(a, Array) else a * 0.0
    return elementwise("where", elementwise("equal", rest, 0), zero, rest, out=rest)


REMAINDER = BinaryOp(
    "remainder",
    _remainder,
    a=lambda grad: grad,
    b=lambda grad, a, b: -grad * (a // b),
)


@overridable
def remainder(input: Tensor, other: Operand) -> Tensor:
    """`input % other`, with the sign of `other` unless it is 0. An integer modulo zero gives 0."""
    return REMAINDER(input, other)
