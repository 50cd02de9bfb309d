"""Functions of each element that have no kernel, and are formulas in other ops."""

from __future__ import annotations

import math
from collections.abc import Callable

from edutensor.core import dtypes
from edutensor.core.array import Array
from edutensor.core.dtypes import Number
from edutensor.core.op import Op, floating, promote
from edutensor.ops import Tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.operands import Operand
from edutensor.ops.selection import where
from edutensor.ops.subclasses import overridable
from edutensor.plugin.dtypes import limits_of


def widened(x: Tensor) -> Tensor:
    """A 16-bit float as float32, so that a formula of several steps rounds only at its end."""
    return x._convert(x.device, dtypes.working(x.dtype), "precision")


def rounded_like(result: Tensor, like: Tensor) -> Tensor:
    return result._convert(result.device, like.dtype, "precision")


def by_formula(formula: Callable[[Tensor], Tensor], input: Tensor) -> Tensor:
    x = floating(input)
    return rounded_like(formula(widened(x)), x)


def forward_of(formula: Callable[[Tensor], Tensor]) -> Callable[[Array], Array]:
    """The forward of an op whose formula gives good values, but would give a poor derivative."""
    return lambda x: formula(Tensor(x))._array


def _logarithm(x: Tensor, base: int) -> Tensor:
    """The quotient can miss a whole number by its last digit, and `int(log2(8))` must be 3."""
    near = x.log() / math.log(base)
    whole = near.round()
    return where(base**whole == x, whole, near)


LOG2 = Op(
    "log2", forward_of(lambda x: _logarithm(x, 2)), x=lambda grad, x: grad / (x * math.log(2))
)
LOG10 = Op(
    "log10", forward_of(lambda x: _logarithm(x, 10)), x=lambda grad, x: grad / (x * math.log(10))
)


@overridable
def log2(input: Tensor) -> Tensor:
    """The logarithm to base 2."""
    return by_formula(LOG2, input)


@overridable
def log10(input: Tensor) -> Tensor:
    """The logarithm to base 10."""
    return by_formula(LOG10, input)


@overridable
def exp2(input: Tensor) -> Tensor:
    """2 to the power of each element."""
    return 2 ** floating(input)


EXPM1 = Op(
    "expm1",
    forward_of(lambda x: (x / 2).tanh() * (x.exp() + 1)),
    x=lambda grad, out: grad * (out + 1),
)


@overridable
def expm1(input: Tensor) -> Tensor:
    """`exp(input) - 1`, without losing the digits of a small input."""
    return by_formula(EXPM1, input)


@overridable
def reciprocal(input: Tensor) -> Tensor:
    """`1 / input`."""
    return 1 / floating(input)


@overridable
def tan(input: Tensor) -> Tensor:
    """The tangent, of radians."""
    return by_formula(lambda x: x.sin() / x.cos(), input)


@overridable
def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine."""
    return by_formula(lambda x: (EXPM1(x) - EXPM1(-x)) / 2, input)


@overridable
def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    return by_formula(lambda x: (x.exp() + (-x).exp()) / 2, input)


def _atan(x: Tensor) -> Tensor:
    """Each round adds the tangent of the remaining error, which triples the right digits."""
    is_steep = x.abs() > 1
    slope = where(is_steep, 1 / x, x)
    angle = slope / (1 + 0.28 * slope * slope)
    for _ in range(2):
        sine, cosine = angle.sin(), angle.cos()
        angle = angle + (slope * cosine - sine) / (cosine + slope * sine)
    return where(is_steep, x.sign() * (math.pi / 2) - angle, angle)


def _asin(x: Tensor) -> Tensor:
    return _atan(x / ((1 - x) * (1 + x)).sqrt())


def _acos(x: Tensor) -> Tensor:
    return 2 * _atan(((1 - x) / (1 + x)).sqrt())


ATAN = Op("atan", forward_of(_atan), x=lambda grad, x: grad / (1 + x * x))
ASIN = Op("asin", forward_of(_asin), x=lambda grad, x: grad * (1 - x * x).rsqrt())
ACOS = Op("acos", forward_of(_acos), x=lambda grad, x: -grad * (1 - x * x).rsqrt())


@overridable
def atan(input: Tensor) -> Tensor:
    """The angle that has this tangent, from -π/2 to π/2."""
    return by_formula(ATAN, input)


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    is_left, is_below = ((v < 0) | (1 / v < 0) for v in (x, y))  # which -0.0 is too
    slope = where(y == 0, x.isnan() * x.abs().clamp(max=0), (y / x).abs())
    angle = _atan(where(x.isinf() & y.isinf(), 1, slope))
    angle = where(is_left, math.pi - angle, angle)
    return where(is_below, -angle, angle)


ATAN2 = Op(
    "atan2",
    lambda y, x: _atan2(Tensor(y), Tensor(x))._array,
    y=lambda grad, y, x: grad * x / (x * x + y * y),
    x=lambda grad, y, x: -grad * y / (x * x + y * y),
)


@checks_arguments
def atan2(input: Tensor, other: Tensor) -> Tensor:
    """The angle of the point whose y is `input` and whose x is `other`, from -π to π."""
    y, x = map(floating, promote(input, other))
    return rounded_like(ATAN2(widened(y), widened(x)), y)


@overridable
def asin(input: Tensor) -> Tensor:
    """The angle that has this sine, from -π/2 to π/2."""
    return by_formula(ASIN, input)


@overridable
def acos(input: Tensor) -> Tensor:
    """The angle that has this cosine, from 0 to π."""
    return by_formula(ACOS, input)


@checks_arguments
def trunc(input: Tensor) -> Tensor:
    """The whole part: rounding toward 0."""
    return where(input < 0, input.ceil(), input.floor())


@checks_arguments
def fmod(input: Tensor, other: Operand) -> Tensor:
    """The remainder that has the sign of `input`."""
    a, b = promote(input, other)
    return where(a < 0, -(-a % abs(b)), a % abs(b))


@checks_arguments
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """The point that lies `weight` of the way from `input` to `end`."""
    return input + (end - input) * weight


@checks_arguments
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    if not any(x.dtype.is_floating_point for x in (input, tensor1, tensor2)):
        value = int(value)  # the factor takes the tensors' dtype
    return input + tensor1 * value * tensor2


@checks_arguments
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return input + tensor1 * value / tensor2


@checks_arguments
def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """`clamp`, from below only."""
    return input.clamp(min=min)


@checks_arguments
def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """`clamp`, from above only."""
    return input.clamp(max=max)


@checks_arguments
def isneginf(input: Tensor) -> Tensor:
    """Whether each element is minus infinity."""
    return input.isinf() & (input < 0)


@checks_arguments
def isposinf(input: Tensor) -> Tensor:
    """Whether each element is plus infinity."""
    return input.isinf() & (input > 0)


@checks_arguments
def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN, by 0, and the infinities, by the dtype's extremes, or by the given values."""
    if not input.dtype.is_floating_point:
        return input.clone()
    largest = float(limits_of(input.dtype.numpy).max)
    out = where(input.isnan(), nan or 0, input)
    out = where(input == math.inf, largest if posinf is None else posinf, out)
    return where(input == -math.inf, -largest if neginf is None else neginf, out)


@overridable
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first kept that far from 0 and 1."""

    def formula(x: Tensor) -> Tensor:
        x = x if eps is None else x.clamp(eps, 1 - eps)
        return (x / (1 - x)).log()

    return by_formula(formula, input)


@checks_arguments
def xlogy(input: Tensor, other: Tensor) -> Tensor:
    """`input * log(other)`, where 0 times the logarithm of 0 counts as 0."""
    return input * where((input == 0) & (other <= 0), 1, other).log()


@checks_arguments
def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """`log(exp(input) + exp(other))`, without overflow."""
    gap = where(input == other, 0, input - other)  # which is 0 for equal infinities too
    return input.maximum(other) + (-gap.abs()).exp().log1p()


@checks_arguments
def logical_xor(input: Tensor, other: Tensor) -> Tensor:
    """Whether exactly one of the two is not zero."""
    return input.bool().ne(other.bool())


def _check_bits(x: Tensor, other: Operand) -> None:
    if promote(x, other)[0].dtype.is_floating_point:
        raise NotImplementedError("Only integers can be shifted. Multiply by a power of 2.")


@checks_arguments
def bitwise_left_shift(input: Tensor, other: Tensor | int) -> Tensor:
    """`input << other`."""
    _check_bits(input, other)
    return input * 2**other


@checks_arguments
def bitwise_right_shift(input: Tensor, other: Tensor | int) -> Tensor:
    """`input >> other`."""
    _check_bits(input, other)
    return input // 2**other
