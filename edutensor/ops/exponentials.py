"""Softmax and its relatives. Each subtracts the largest value first, so `exp` cannot overflow."""

from __future__ import annotations

import math

from edutensor.core import dtypes
from edutensor.core.array import Array, Shape, axes_of
from edutensor.core.dtypes import DTypeLike
from edutensor.core.launch import cast, elementwise, reduce
from edutensor.core.op import SUM, Op, floating, spread
from edutensor.ops import Tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_floating
from edutensor.ops.reduction import Dims


def _shifted(x: Array, axes: Shape) -> Array:
    x = cast(x, dtypes.working(x.dtype), "precision")
    return elementwise("subtract", x, reduce("max", x, axes, keep=True) if x.size else 0)


def _softmax(x: Array, axes: Shape) -> Array:
    weights = elementwise("exp", _shifted(x, axes))
    total = reduce("sum", weights, axes, keep=True)
    return cast(elementwise("divide", weights, total, out=weights), x.dtype, "precision")


def _softmax_or_zeros(x: Array, axes: Shape) -> Array:
    """For attention: a row that is all minus infinity gives zeros, where softmax gives 0 / 0."""
    if not x.size:
        return _softmax(x, axes)
    wide = cast(x, dtypes.working(x.dtype), "precision")
    top = reduce("max", wide, axes, keep=True)
    top = elementwise("where", elementwise("equal", top, -math.inf), 0, top)
    weights = elementwise("exp", elementwise("subtract", wide, top))
    total = elementwise("maximum", reduce("sum", weights, axes, keep=True), 1)  # others reach 1
    return cast(elementwise("divide", weights, total, out=weights), x.dtype, "precision")


def _by_softmax(grad: Tensor, out: Tensor, axes: Shape) -> Tensor:
    return out * (grad - SUM(grad * out, axes, True))


SOFTMAX = Op("softmax", _softmax, x=_by_softmax)
SOFTMAX_OR_ZEROS = Op("softmax", _softmax_or_zeros, x=_by_softmax)


@checks_arguments
def softmax(input: Tensor, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """Turn scores into probabilities that add up to 1 along an axis."""
    x, axes = input if dtype is None else input.to(dtype=dtype), axes_of((dim,), input.ndim)
    check_floating("softmax", x)
    return SOFTMAX(x, axes)


def _log_softmax(x: Array, axes: Shape) -> Array:
    shifted = _shifted(x, axes)
    log_total = elementwise("log", reduce("sum", elementwise("exp", shifted), axes, keep=True))
    return cast(elementwise("subtract", shifted, log_total, out=shifted), x.dtype, "precision")


LOG_SOFTMAX = Op(
    "log_softmax", _log_softmax, x=lambda grad, out, axes: grad - out.exp() * SUM(grad, axes, True)
)


@checks_arguments
def log_softmax(input: Tensor, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """The logarithm of `softmax`, which stays finite where the probability rounds to 0."""
    x, axes = input if dtype is None else input.to(dtype=dtype), axes_of((dim,), input.ndim)
    check_floating("log_softmax", x)
    return LOG_SOFTMAX(x, axes)


def _logsumexp(x: Array, axes: Shape, keep: bool) -> Array:
    if not x.size:
        return elementwise("log", reduce("sum", x, axes, keep))
    wide = cast(x, dtypes.working(x.dtype), "precision")
    top = reduce("max", wide, axes, keep=True)
    top = elementwise("where", elementwise("less", elementwise("abs", top), math.inf), top, 0)
    total = reduce("sum", elementwise("exp", elementwise("subtract", wide, top)), axes, keep)
    result = elementwise("add", elementwise("log", total), top.restride(total.shape, total.strides))
    return cast(result, x.dtype, "precision")


def _by_logsumexp(grad: Tensor, x: Tensor, out: Tensor, axes: Shape) -> Tensor:
    return spread(grad, axes, x.shape) * (x - spread(out, axes, x.shape)).exp()


LOGSUMEXP = Op("logsumexp", _logsumexp, x=_by_logsumexp)


@checks_arguments
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """`input.exp().sum(dim).log()`, without the overflow."""
    return LOGSUMEXP(floating(input), axes_of(dim, input.ndim), keepdim)
