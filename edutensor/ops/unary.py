"""Functions of one tensor, element by element.

Where the result gives the slope, as for `exp` and `tanh`, the result is saved and the input is not.
"""

from __future__ import annotations

import math

from edutensor.core import dtypes
from edutensor.core.array import Array
from edutensor.core.launch import cast, elementwise
from edutensor.core.op import EXP, LOG, TANH, Op, floating
from edutensor.ops import Tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_floating, check_not_bool
from edutensor.ops.subclasses import overridable

ABS = Op("abs", lambda x: elementwise("abs", x), x=lambda grad, x: grad * x.sign())


@checks_arguments
def abs(input: Tensor) -> Tensor:
    """The absolute value. Its slope at 0 is taken to be 0."""
    return ABS(input)


def _sign(x: Array) -> Array:
    positive = cast(elementwise("less", 0, x), x.dtype, "sign")
    return elementwise("where", elementwise("less", x, 0), -1, positive)


SIGN = Op("sign", _sign, x=lambda grad: grad._zeros())


@checks_arguments
def sign(input: Tensor) -> Tensor:
    """-1, 0 or 1. NaN gives 0."""
    return SIGN(input)


FLOOR = Op("floor", lambda x: elementwise("floor", x), x=lambda grad: grad._zeros())


@checks_arguments
def floor(input: Tensor) -> Tensor:
    """The largest whole number that is not greater."""
    check_not_bool("Rounding", input)
    return FLOOR(input) if input.dtype.is_floating_point else input.clone()


@checks_arguments
def ceil(input: Tensor) -> Tensor:
    """The smallest whole number that is not less."""
    return -floor(-input)


def _round(x: Array) -> Array:
    below = elementwise("floor", x)
    above = elementwise("negative", elementwise("floor", elementwise("negative", x)))
    rest = elementwise("subtract", x, below)
    is_odd = elementwise("equal", elementwise("remainder", below, 2), 1)
    even = elementwise("where", is_odd, above, below)
    nearest = elementwise("where", elementwise("less", 0.5, rest), above, below)
    return elementwise("where", elementwise("equal", rest, 0.5), even, nearest)


ROUND = Op("round", _round, x=lambda grad: grad._zeros())


@checks_arguments
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """The nearest whole number, or that with so many decimals. A half goes to the even one."""
    check_not_bool("Rounding", input)
    if decimals:
        check_floating("round with decimals", input)
        x, scale = input.to(dtypes.working(input.dtype)), 10.0 ** max(decimals, -decimals)
        return (ROUND(x * scale) / scale if decimals > 0 else ROUND(x / scale) * scale).to(input)
    return ROUND(input) if input.dtype.is_floating_point else input.clone()


@overridable
def exp(input: Tensor) -> Tensor:
    """e to the power of each element."""
    return EXP(floating(input))


@overridable
def log(input: Tensor) -> Tensor:
    """The natural logarithm."""
    return LOG(floating(input))


LOG1P = Op("log1p", lambda x: elementwise("log1p", x), x=lambda grad, x: grad / (1 + x))


@overridable
def log1p(input: Tensor) -> Tensor:
    """`log(1 + input)`, without losing the digits of a small input."""
    return LOG1P(floating(input))


SQRT = Op("sqrt", lambda x: elementwise("sqrt", x), x=lambda grad, out: grad / (2 * out))


@overridable
def sqrt(input: Tensor) -> Tensor:
    """The square root."""
    return SQRT(floating(input))


RSQRT = Op(
    "rsqrt",
    lambda x: elementwise("divide", 1, elementwise("sqrt", x)),
    x=lambda grad, out: -0.5 * grad * out**3,
)


@overridable
def rsqrt(input: Tensor) -> Tensor:
    """`1 / sqrt(input)`."""
    return RSQRT(floating(input))


SIN = Op("sin", lambda x: elementwise("sin", x), x=lambda grad, x: grad * x.cos())


@overridable
def sin(input: Tensor) -> Tensor:
    """The sine, of radians."""
    return SIN(floating(input))


COS = Op("cos", lambda x: elementwise("cos", x), x=lambda grad, x: grad * -x.sin())


@overridable
def cos(input: Tensor) -> Tensor:
    """The cosine, of radians."""
    return COS(floating(input))


@overridable
def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return TANH(floating(input))


def _sigmoid(x: Array) -> Array:
    wide = cast(x, dtypes.working(x.dtype), "precision")
    decay = elementwise("exp", elementwise("negative", wide))
    return cast(elementwise("divide", 1, elementwise("add", 1, decay)), x.dtype, "precision")


SIGMOID = Op("sigmoid", _sigmoid, x=lambda grad, out: grad * (1 - out) * out)


@overridable
def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-input))`."""
    return SIGMOID(floating(input))


ERF = Op(
    "erf",
    lambda x: elementwise("erf", x),
    x=lambda grad, x: grad * (2 / math.sqrt(math.pi)) * (-x * x).exp(),
)


@overridable
def erf(input: Tensor) -> Tensor:
    """The error function."""
    return ERF(floating(input))
