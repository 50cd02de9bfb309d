"""Arithmetic by name, with PyTorch's options. The operators and their rules are in `core.op`."""

from __future__ import annotations

from typing import Any

from edutensor.core.dtypes import Number, bool_
from edutensor.core.launch import elementwise
from edutensor.core.op import ADD, DIV, MUL, NEG, SUB, Op, promote
from edutensor.ops import Tensor, errors, is_tensor, rounded_division
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.operands import Operand
from edutensor.ops.subclasses import overridable


@overridable
def mul(input: Tensor, other: Operand) -> Tensor:
    """`input * other`."""
    return MUL(input, other)


@overridable
def add(input: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`input + alpha * other`."""
    return _with_factor(ADD, input, other, alpha)


@overridable
def sub(input: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`input - alpha * other`."""
    return _with_factor(SUB, input, other, alpha)


@overridable
def div(input: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`, exactly or rounded: "floor" goes down, and "trunc" toward zero."""
    if rounding_mode is None:
        return DIV(input, other)
    if rounding_mode == "floor":
        return rounded_division.floor_divide(input, other)
    if rounding_mode != "trunc":
        raise RuntimeError(f"rounding_mode is None, 'floor' or 'trunc', not {rounding_mode!r}.")
    out: Tensor = rounded_division.TRUNC_DIVIDE(*promote(input, other, "trunc_divide"))
    return out


@checks_arguments
def neg(input: Tensor) -> Tensor:
    """`-input`."""
    return NEG(input)


@checks_arguments
def positive(input: Tensor) -> Tensor:
    """`+input`, which is the tensor itself."""
    errors.check_not_bool("Unary +", input)
    return input


# `factor` has no rule, so it is a setting. Backward keeps that, and releases the 2 of `x * 2`.
SCALE: Op = Op(
    "mul",
    lambda x, factor: elementwise("multiply", x, factor),
    x=lambda grad, factor: SCALE(grad, factor),
)


def _with_factor(op: Op, a: Tensor, b: Any, alpha: Number) -> Tensor:
    if type(alpha) is int and alpha == 1:
        return op(a, b)
    a, b = promote(a, b, op.name)
    dtype = (a if is_tensor(a) else b).dtype
    errors.check_alpha(alpha, dtype)
    factor = bool(alpha) if dtype is bool_ else alpha
    scaled = SCALE(b, factor) if is_tensor(b) and not is_tensor(factor) else b * factor
    out: Tensor = op(a, scaled)
    return out
