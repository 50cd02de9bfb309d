"""Comparisons and logic. Their results are not floats, so they have no rules and cut the graph."""

from __future__ import annotations

import math
from typing import Any

from edutensor.core import dtypes
from edutensor.core.launch import elementwise
from edutensor.core.op import BinaryOp, Op
from edutensor.ops import Tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import BitwiseError
from edutensor.ops.operands import Operand, is_operand
from edutensor.ops.subclasses import overridable

EQ = BinaryOp("eq", lambda a, b: elementwise("equal", a, b))
NE = BinaryOp("ne", lambda a, b: elementwise("not_equal", a, b))
LT = BinaryOp("lt", lambda a, b: elementwise("less", a, b))
LE = BinaryOp("le", lambda a, b: elementwise("less_equal", a, b))
GT = BinaryOp("gt", lambda a, b: elementwise("less", b, a))
GE = BinaryOp("ge", lambda a, b: elementwise("less_equal", b, a))
AND = BinaryOp("bitwise_and", lambda a, b: elementwise("bitwise_and", a, b))
OR = BinaryOp("bitwise_or", lambda a, b: elementwise("bitwise_or", a, b))
XOR = BinaryOp("bitwise_xor", lambda a, b: elementwise("bitwise_xor", a, b))
NOT = Op("bitwise_not", lambda x: elementwise("bitwise_xor", x, -1))


@overridable
def eq(input: Tensor, other: Operand) -> Tensor:
    """`input == other`."""
    return EQ(input, other)


@overridable
def ne(input: Tensor, other: Operand) -> Tensor:
    """`input != other`."""
    return NE(input, other)


@overridable
def lt(input: Tensor, other: Operand) -> Tensor:
    """`input < other`."""
    return LT(input, other)


@overridable
def le(input: Tensor, other: Operand) -> Tensor:
    """`input <= other`."""
    return LE(input, other)


@overridable
def gt(input: Tensor, other: Operand) -> Tensor:
    """`input > other`."""
    return GT(input, other)


@overridable
def ge(input: Tensor, other: Operand) -> Tensor:
    """`input >= other`."""
    return GE(input, other)


@overridable
def bitwise_and(input: Tensor, other: Operand) -> Tensor:
    """`input & other`."""
    return AND(input, other)


@overridable
def bitwise_or(input: Tensor, other: Operand) -> Tensor:
    """`input | other`."""
    return OR(input, other)


@overridable
def bitwise_xor(input: Tensor, other: Operand) -> Tensor:
    """`input ^ other`."""
    return XOR(input, other)


@checks_arguments
def bitwise_not(input: Tensor) -> Tensor:
    """`~input`."""
    if input.dtype.is_floating_point:
        raise BitwiseError(f"~ is for bools and integers, not {input.dtype.name}. Use x == 0.")
    return NOT(input)


@checks_arguments
def logical_and(input: Tensor, other: Tensor) -> Tensor:
    """Where both are not zero."""
    return AND(input.bool(), other.bool())


@checks_arguments
def logical_or(input: Tensor, other: Tensor) -> Tensor:
    """Where either is not zero."""
    return OR(input.bool(), other.bool())


@checks_arguments
def logical_not(input: Tensor) -> Tensor:
    """Where the input is zero."""
    return NOT(input.bool())


@checks_arguments
def isnan(input: Tensor) -> Tensor:
    """Where the input is NaN: the one value that differs from itself."""
    return NE(input, input)


@checks_arguments
def isinf(input: Tensor) -> Tensor:
    """Where the input is infinite."""
    return input.abs() == math.inf if input.dtype.is_floating_point else NE(input, input)


@checks_arguments
def isfinite(input: Tensor) -> Tensor:
    """Where the input is neither infinite nor NaN."""
    return input.abs() < math.inf if input.dtype.is_floating_point else EQ(input, input)


@checks_arguments
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where `|input - other| <= atol + rtol * |other|`."""
    if input.dtype is not other.dtype:
        raise RuntimeError(
            f"Closeness needs one dtype, not {input.dtype.name} and {other.dtype.name}. "
            "Convert one side with .to(dtype)."
        )
    a, b = input.detach(), other.detach()
    close = eq(a, b)
    if equal_nan:
        close = close | (isnan(a) & isnan(b))
    if not a.dtype.is_floating_point:
        a, b = a.to(dtypes.default), b.to(dtypes.default)
    error = (a - b).abs()
    return close | (isfinite(error) & le(error, atol + rtol * b.abs()))


@checks_arguments
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@checks_arguments
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and the same values."""
    return input.shape == other.shape and bool(eq(input, other).all())


def equals_operator(x: Tensor, other: Any) -> Any:
    return x.eq(other) if is_operand(other) else NotImplemented


def differs_operator(x: Tensor, other: Any) -> Any:
    return x.ne(other) if is_operand(other) else NotImplemented


def contains(x: Tensor, value: Any) -> bool:
    return bool(x.eq(value).any())
