"""Arithmetic, element by element. In a rule, `grad` is the gradient of the result."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from edutensor.arrays.array import Array
from edutensor.arrays.dtypes import Number, bool_
from edutensor.arrays.launch import elementwise
from edutensor.autograd.op import Op
from edutensor.autograd.variable import is_tensor
from edutensor.ops import errors
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.operands import Operand, promote
from edutensor.ops.selection import where

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor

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
    for x in (input, other):
        if x.dtype is bool_ if is_tensor(x) else isinstance(x, bool):
            raise errors.bool_subtraction()
    a, b = promote(input, other)
    return SUB(a, _scaled(a, b, alpha))


def _scaled(a: Any, b: Any, alpha: Number) -> Any:
    if type(alpha) is int and alpha == 1:
        return b
    dtype = (a if is_tensor(a) else b).dtype
    errors.check_alpha(alpha, dtype)
    return b * (bool(alpha) if dtype is bool_ else alpha)


MUL = Op(
    "mul",
    lambda a, b: elementwise("multiply", a, b),
    a=lambda grad, b: grad * b,
    b=lambda grad, a: grad * a,
)


def mul(input: Tensor, other: Operand) -> Tensor:
    """`input * other`."""
    return MUL(*promote(input, other, scales=True))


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
        return floor_divide(input, other)
    if rounding_mode != "trunc":
        raise RuntimeError(f"rounding_mode is None, 'floor' or 'trunc', not {rounding_mode!r}.")
    return TRUNC_DIVIDE(*promote(input, other, scales=True))


def _trunc_divide(a: Any, b: Any) -> Array:
    if (a if isinstance(a, Array) else b).dtype.is_floating_point:
        exact = elementwise("divide", a, b)
        size = elementwise("floor", elementwise("abs", exact))
        return elementwise(
            "where", elementwise("less", exact, 0), elementwise("negative", size), size
        )
    down = elementwise("floor_divide", a, b)
    is_inexact = elementwise("not_equal", elementwise("remainder", a, b), 0)
    went_too_far = elementwise("bitwise_and", is_inexact, elementwise("less", down, 0))
    return elementwise("where", went_too_far, elementwise("add", down, 1), down)


TRUNC_DIVIDE = Op("div", _trunc_divide, a=lambda grad: grad._zeros(), b=lambda grad: grad._zeros())


FLOOR_DIVIDE = Op(
    "floor_divide",
    lambda a, b: elementwise("floor_divide", a, b),
    a=lambda grad: grad._zeros(),
    b=lambda grad: grad._zeros(),
)


def floor_divide(input: Tensor, other: Operand) -> Tensor:
    """`input // other`. An integer divided by zero gives 0."""
    return FLOOR_DIVIDE(*promote(input, other, scales=True))


REMAINDER = Op(
    "remainder",
    lambda a, b: elementwise("remainder", a, b),
    a=lambda grad: grad,
    b=lambda grad, a, b: -grad * (a // b),
)


def remainder(input: Tensor, other: Operand) -> Tensor:
    """`input % other`, with the sign of `other`. An integer modulo zero gives 0."""
    return REMAINDER(*promote(input, other))


def _power(a: Any, b: Any) -> Array:
    if isinstance(b, Array) and b.dtype.numpy.kind == "i":
        # 1 / a**n is cut off to 0, unless a is 1 or -1. Kernels need not know that.
        is_number = not isinstance(a, Array)
        is_unit = abs(a) == 1 if is_number else elementwise("equal", elementwise("abs", a), 1)
        kept = elementwise("bitwise_or", elementwise("less_equal", 0, b), is_unit)
        return elementwise("where", kept, elementwise("pow", a, elementwise("abs", b)), 0)
    if not isinstance(b, Array) and b == 2:
        return elementwise("multiply", a, a)
    if not isinstance(b, Array) and abs(b) == 0.5:
        return elementwise("sqrt", a) if b > 0 else elementwise("divide", 1, elementwise("sqrt", a))
    return elementwise("pow", a, b)


def _by_base(grad: Tensor, a: Tensor, b: Any) -> Tensor:
    if is_tensor(b):
        return where(b == 0, 0, grad * (b * a ** (b - 1)))
    return grad._zeros() if b == 0 else grad * (b * (a if b == 2 else a ** (b - 1)))


def _by_exponent(grad: Tensor, a: Any, b: Tensor, out: Tensor) -> Tensor:
    log = a.log() if is_tensor(a) else math.log(a) if a > 0 else -math.inf if a == 0 else math.nan
    return grad * where((b >= 0) & (a == 0), 0, out * log)


POW = Op("pow", _power, a=_by_base, b=_by_exponent)


def pow(input: Tensor, exponent: Operand) -> Tensor:
    """`input ** exponent`."""
    a, b = promote(input, exponent)
    if not is_tensor(b) and not a.dtype.is_floating_point:
        if b < 0:
            raise RuntimeError("An integer to a negative power is no integer. Use .float() first.")
        errors.check_fits(b, a.dtype)
    return POW(a, b)


def square(input: Tensor) -> Tensor:
    """`input ** 2`."""
    return pow(input, 2)


NEG = Op("neg", lambda x: elementwise("negative", x), x=lambda grad: -grad)


@checks_arguments
def neg(input: Tensor) -> Tensor:
    """`-input`."""
    return NEG(input)
