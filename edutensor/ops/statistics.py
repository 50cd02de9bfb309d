"""Measures of spread and size. These are composites: autograd works out their derivatives."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from edutensor.arrays import dtypes
from edutensor.arrays.dtypes import DTypeLike
from edutensor.arrays.errors import empty_reduction
from edutensor.arrays.strides import axes_of
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_floating
from edutensor.ops.reduction import Dims, count
from edutensor.ops.selection import where

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


def _wide(name: str, x: Tensor) -> Tensor:
    check_floating(name, x)
    return x._convert(x.device, dtypes.working(x.dtype), "precision")


def _root(x: Tensor, power: float) -> Tensor:
    """A root whose slope at 0 is taken to be 0, where the true one is infinite."""
    if not x.requires_grad:
        return x**power
    is_zero = x == 0
    return where(is_zero, 0, where(is_zero, 1, x) ** power)


@checks_arguments
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance: the sum of squared deviations over `n - correction`, by default `n - 1`."""
    if isinstance(dim, bool):  # as in var(False)
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError("Give correction or unbiased, not both.")
    if correction is None:
        correction = 0 if unbiased is False else 1
    x = _wide("var", input)
    deviations = x - x.mean(dim, keepdim=True)
    freedom = max(count(x.shape, axes_of(dim, x.ndim)) - correction, 0)
    return ((deviations**2).sum(dim, keepdim) / freedom).to(input.dtype)


@checks_arguments
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation: the square root of `var`."""
    variance = var(_wide("std", input), dim, unbiased, keepdim, correction=correction)
    return _root(variance, 0.5).to(input.dtype)


@checks_arguments
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The p-norm of the elements along some axes, or all. The default is the Euclidean length."""
    if isinstance(p, str) and p != "fro":
        raise RuntimeError(f"p={p!r} is not supported. Give a number, or 'fro'.")
    order = 2 if p is None or isinstance(p, str) else p
    input = input if dtype is None else input.to(dtype=dtype)
    x = _wide("norm", input)
    if order == 0:
        size = (x.sign().abs() + x.isnan()).sum(dim, keepdim)
    elif order < 0 and not count(x.shape, axes_of(dim, x.ndim)):
        raise empty_reduction(f"{order}-norm", x._array.shape)
    elif math.isinf(order):
        size = x.abs().amax(dim, keepdim) if order > 0 else x.abs().amin(dim, keepdim)
    elif order == 1:
        size = x.abs().sum(dim, keepdim)
    else:
        terms = x**2 if order == 2 else _root(x.abs(), order) if order > 0 else x.abs() ** order
        total = terms.sum(dim, keepdim)
        size = _root(total, 1 / order) if order > 0 else total ** (1 / order)
    return size.to(input.dtype)
