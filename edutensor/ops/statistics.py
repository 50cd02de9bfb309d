"""Reductions and scans that are formulas in other ops, so autograd works out their derivatives."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from edutensor.core import dtypes
from edutensor.core.array import axes_of, axis_of
from edutensor.core.dtypes import DTypeLike
from edutensor.core.errors import empty_reduction
from edutensor.ops import Tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.elementwise import rounded_like, widened
from edutensor.ops.errors import check_floating, length_along
from edutensor.ops.joining import cat
from edutensor.ops.picking import narrow
from edutensor.ops.rearranging import diagonal
from edutensor.ops.reduction import Dims, ValuesAndIndices, count
from edutensor.ops.selection import where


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
def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean`."""
    variance = var(input, dim, unbiased, keepdim, correction=correction)
    return variance, input.mean(None if isinstance(dim, bool) else dim, keepdim)


@checks_arguments
def std_mean(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """`std` and `mean`, with the arguments of `var_mean`."""
    variance, mean = var_mean(_wide("std_mean", input), *args, **kwargs)
    return _root(variance, 0.5).to(input.dtype), mean.to(input.dtype)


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


def _factors(x: Tensor, dtype: DTypeLike | None) -> Tensor:
    """A copy in the result's dtype. Integers and bools multiply as int64."""
    usual = x.dtype if x.dtype.is_floating_point else dtypes.int64
    return x.to(dtype=usual if dtype is None else dtype, copy=True)


@checks_arguments
def prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The product along an axis, or of all elements.

    Each round multiplies one half by the other. Nothing is divided, so a 0 gets its true gradient.
    """
    factors, axis = _factors(input, dtype), axis_of(dim or 0, input.ndim)
    is_whole = dim is None or not input.ndim
    x = widened(factors.reshape(-1) if is_whole else factors)
    if not x.shape[axis]:
        x = x.sum(axis, keepdim=True) + 1
    while (length := x.shape[axis]) > 1:
        first, second, odd = x.split([length // 2, length // 2, length % 2], axis)
        x = cat([first * second, odd], axis) if length % 2 else first * second
    return rounded_like(x if keepdim and not is_whole else x.squeeze(axis), factors)


@checks_arguments
def cumprod(input: Tensor, dim: int, *, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along an axis. Each round doubles how far back the products reach."""
    factors, axis = _factors(input, dtype), axis_of(dim, input.ndim)
    x, length, reach = widened(factors), input.shape[axis] if input.ndim else 1, 1
    while reach < length:
        done, rest = x.split([reach, length - reach], axis)
        x = cat([done, rest * narrow(x, axis, 0, length - reach)], axis)
        reach *= 2
    return rounded_like(x, factors)


@checks_arguments
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not zero."""
    return input.bool().sum(dim)


@checks_arguments
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle value, or the lower of the two. With a `dim`, the values and their indices."""
    x, axis = input.reshape(-1) if dim is None else input, axis_of(dim or 0, input.ndim)
    if not (length := length_along("median", x, axis)):
        raise IndexError("An axis with no elements has no median.")
    values, indices = x.sort(axis)
    middle = narrow(indices, axis, (length - 1) // 2, 1)
    has_nan = narrow(values, axis, -1, 1).isnan()  # which sorts last
    place = where(has_nan, narrow(indices, axis, -1, 1), middle)
    found = [t if keepdim else t.squeeze(axis) for t in (x.gather(axis, place), place)]
    return found[0] if dim is None else ValuesAndIndices(*found)


@checks_arguments
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """The difference between each element and the one before it, taken `n` times."""
    if n < 0:
        raise RuntimeError(f"n counts how often to take differences, so it cannot be {n}.")
    parts = (prepend, input, append) if n else (input,)
    x = cat([part for part in parts if part is not None], dim)
    for _ in range(min(n, x.shape[dim])):
        later, earlier = (narrow(x, dim, start, x.shape[dim] - 1) for start in (1, 0))
        x = later != earlier if x.dtype is dtypes.bool_ else later - earlier
    return x


@checks_arguments
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise RuntimeError(f"trace takes a matrix, not shape {tuple(input.shape)}.")
    return diagonal(input).sum()


@checks_arguments
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    """The distance from every row of `x1` to every row of `x2`."""
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise RuntimeError(
            f"cdist takes two matrices with rows of one length, not shapes {tuple(x1.shape)} and "
            f"{tuple(x2.shape)}."
        )
    return (x1.unsqueeze(-2) - x2.unsqueeze(-3)).norm(p, -1)


class MinAndMax(NamedTuple):
    """The smallest and the largest values."""

    min: Tensor
    max: Tensor


@checks_arguments
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
    """`amin` and `amax` together."""
    axes = () if dim is None else dim
    return MinAndMax(input.amin(axes, keepdim), input.amax(axes, keepdim))


@checks_arguments
def nansum(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The sum, in which NaN counts as 0."""
    return input.masked_fill(input.isnan(), 0).sum(dim, keepdim)
