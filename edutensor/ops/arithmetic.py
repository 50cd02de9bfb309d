"""Arithmetic, element by element. In a rule, `grad` is the gradient of the result."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from edutensor.arrays.dtypes import Number, bool_
from edutensor.arrays.launch import elementwise
from edutensor.autograd.op import Op
from edutensor.autograd.variable import is_tensor
from edutensor.ops import errors, rounded_division
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.operands import Operand, promote

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor

MUL = Op(
    "mul",
    lambda a, b: elementwise("multiply", a, b),
    a=lambda grad, b: grad * b,
    b=lambda grad, a: grad * a,
)


def mul(input: Tensor, other: Operand) -> Tensor:
    """`input * other`."""
    return MUL(*promote(input, other, scales=True))


ADD = Op(
    "add",
    lambda a, b: elementwise("add", a, b),
    a=lambda grad: grad,
    b=lambda grad: grad,
)


def add(input: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`input + alpha * other`."""
    a, b = promote(input, other)
    return ADD(a, _scaled(a, b, alpha))


SUB = Op(
    "sub",
    lambda a, b: elementwise("subtract", a, b),
    a=lambda grad: grad,
    b=lambda grad: -grad,
)


def sub(input: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`input - alpha * other`."""
    errors.check_subtraction(input, other)
    a, b = promote(input, other)
    return SUB(a, _scaled(a, b, alpha))


DIV = Op(
    "div",
    lambda a, b: elementwise("divide", a, b),
    a=lambda grad, b: grad / b,
    b=lambda grad, a, b: -grad * (a / b / b),
)


def div(input: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`, exactly or rounded: "floor" goes down, and "trunc" toward zero."""
    if rounding_mode is None:
        return DIV(*promote(input, other, floating=True, scales=True))
    if rounding_mode == "floor":
        return rounded_division.floor_divide(input, other)
    if rounding_mode != "trunc":
        raise RuntimeError(f"rounding_mode is None, 'floor' or 'trunc', not {rounding_mode!r}.")
    return rounded_division.TRUNC_DIVIDE(*promote(input, other, scales=True))


NEG = Op("neg", lambda x: elementwise("negative", x), x=lambda grad: -grad)


@checks_arguments
def neg(input: Tensor) -> Tensor:
    """`-input`."""
    return NEG(input)


# `factor` has no rule, so it is a setting. Backward keeps that, and releases the 2 of `x * 2`.
SCALE: Op = Op(
    "mul",
    lambda x, factor: elementwise("multiply", x, factor),
    x=lambda grad, factor: SCALE(grad, factor),
)


def _scaled(a: Any, b: Any, alpha: Number) -> Any:
    if type(alpha) is int and alpha == 1:
        return b
    dtype = (a if is_tensor(a) else b).dtype
    errors.check_alpha(alpha, dtype)
    factor = bool(alpha) if dtype is bool_ else alpha
    return SCALE(b, factor) if is_tensor(b) and not is_tensor(factor) else b * factor
