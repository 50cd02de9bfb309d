"""Ops that collapse axes."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias, overload

from edutensor import core
from edutensor.core import dtypes, errors, launch
from edutensor.core.array import Array, Shape, axes_of, axis_of, stretches_to
from edutensor.core.dtypes import DTypeLike, as_dtype
from edutensor.core.errors import not_a_tensor
from edutensor.core.op import SUM, Op, spread, sum_to
from edutensor.ops import Tensor, is_tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_floating, check_not_bool
from edutensor.ops.gathering import GATHER
from edutensor.ops.joining import cat
from edutensor.ops.movement import sizes_of
from edutensor.ops.selection import maximum, minimum, where

Dims: TypeAlias = int | Sequence[int] | None


class ValuesAndIndices(NamedTuple):
    """The chosen elements, and where they were."""

    values: Tensor
    indices: Tensor

    # `x.max(1) + 1` would get Python's words about tuples.
    def __sub__(self, other: Any) -> Any:
        raise not_a_tensor(self)

    def __rsub__(self, other: Any) -> Any:
        raise not_a_tensor(self)

    def __truediv__(self, other: Any) -> Any:
        raise not_a_tensor(self)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, tuple):
            raise not_a_tensor(self)
        return tuple(self) + other


def count(shape: Shape, axes: Shape) -> int:
    return math.prod(shape[axis] for axis in axes)


# The table replaces this method by the function below, which also takes `axis=`.
_core_sum = core.Tensor.sum


@checks_arguments
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum over some axes, or all. Integers and bools add up as int64."""
    return _core_sum(input, dim, keepdim, dtype=dtype)


@checks_arguments
def sum_to_size(input: Tensor, *size: Any) -> Tensor:
    """Undo broadcasting: sum over the axes that `size` lacks, or has as 1."""
    shape = sizes_of(size)
    if not stretches_to(shape, input._array.shape):
        raise errors.no_stretch(shape, input._array.shape)
    if (shape != input._array.shape or not shape) and not input.dtype.is_floating_point:
        input = input._convert(input.device, dtypes.int64, "promotion")
    return sum_to(input, shape)


@checks_arguments
def cumsum(input: Tensor, dim: int, *, dtype: DTypeLike | None = None) -> Tensor:
    """The running total along an axis. Each round doubles how far back the totals reach."""
    if dtype is None:
        dtype = input.dtype if input.dtype.is_floating_point else dtypes.int64
    x, axis = input.to(dtype=dtype, copy=True), axis_of(dim, input.ndim)
    length, reach = x.shape[axis] if x.ndim else 1, 1
    while reach < length:
        done, rest = x.split([reach, length - reach], axis)
        x = cat([done, rest + x.split(length - reach, axis)[0]], axis)
        reach *= 2
    return x


def _mean(x: Array, axes: Shape, keep: bool) -> Array:
    total = launch.reduce("sum", launch.cast(x, dtypes.working(x.dtype), "precision"), axes, keep)
    average = launch.elementwise("divide", total, count(x.shape, axes))
    return launch.cast(average, x.dtype, "precision")


MEAN = Op(
    "mean",
    _mean,
    x=lambda grad, axes, source: spread(grad / count(source.shape, axes), axes, source.shape),
)


@checks_arguments
def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The average over some axes, or all."""
    x = input if dtype is None else input.to(as_dtype(dtype))
    check_floating("mean", x)
    return MEAN(x, axes_of(dim, x.ndim), keepdim)


def _among_ties(grad: Tensor, x: Tensor, out: Tensor, axes: Shape) -> Tensor:
    """Elements that tie for the extreme share its gradient equally."""
    shape = x._array.shape
    winners = x.eq(spread(out, axes, shape))
    shares = grad.reshape(-1) / SUM(winners.to(dtypes.int64), axes, False).reshape(-1)
    return spread(shares, axes, shape) * winners


AMAX = Op("amax", lambda x, axes, keep: launch.reduce("max", x, axes, keep), x=_among_ties)
AMIN = Op("amin", lambda x, axes, keep: launch.reduce("min", x, axes, keep), x=_among_ties)


@checks_arguments
def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The largest value over some axes, or all. Ties share the gradient."""
    return AMAX(input, axes_of(dim, input.ndim), keepdim)


@checks_arguments
def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The smallest value over some axes, or all. Ties share the gradient."""
    return AMIN(input, axes_of(dim, input.ndim), keepdim)


def _plain(dim: Any) -> Any:
    """An axis that was given as a tensor, which an op would take for one of its inputs."""
    return operator.index(dim) if is_tensor(dim) else dim


def _position(op: str, x: Array, dim: int | None, keep: bool) -> Array:
    if x.dtype is dtypes.bool_:
        x = launch.cast(x, dtypes.int64, "promotion")
    if dim is None:
        place = launch.reduce(op, launch.reshape(x, (x.size,)), (0,))
        return launch.reshape(place, (1,) * len(x.shape) * keep)
    return launch.reduce(op, x, axes_of((dim,), len(x.shape)), keep)


ARGMAX = Op("argmax", lambda x, dim, keep: _position("argmax", x, dim, keep))
ARGMIN = Op("argmin", lambda x, dim, keep: _position("argmin", x, dim, keep))


@checks_arguments
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first largest value along an axis, or in the flattened tensor."""
    check_not_bool("argmax", input)
    return ARGMAX(input, _plain(dim), keepdim)


@checks_arguments
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first smallest value along an axis, or in the flattened tensor."""
    check_not_bool("argmin", input)
    return ARGMIN(input, _plain(dim), keepdim)


def _to_winners(grad: Tensor, x: Tensor, out: Tensor) -> Tensor:
    """As `_among_ties`, except that a NaN wins."""
    winners = (x == out) | x.isnan()
    return where(winners, grad / winners.sum(), 0)


MAX = Op("max", lambda x: launch.reduce("max", x, axes_of(None, len(x.shape))), x=_to_winners)
MIN = Op("min", lambda x: launch.reduce("min", x, axes_of(None, len(x.shape))), x=_to_winners)
_EXTREMES = {"max": (MAX, ARGMAX, maximum), "min": (MIN, ARGMIN, minimum)}


def _extreme(name: str, x: Tensor, dim: Any, keep: bool, other: Any) -> Tensor | ValuesAndIndices:
    """PyTorch's `max` and `min` are each three ops under one name."""
    of_all, position, of_pairs = _EXTREMES[name]
    if is_tensor(dim) and other is None:
        dim, other = None, dim
    if (dim is None and keep) or (dim is not None and other is not None):
        raise TypeError(f"Use {name}(x), {name}(x, dim, keepdim) or {name}(x, other), not a mix.")
    if dim is None:
        return of_all(x) if other is None else of_pairs(x, other)
    indices = position(x, dim, True)
    if not x.ndim:
        return ValuesAndIndices(x.clone(), indices)
    values = GATHER(x, indices, dim % x.ndim)
    return ValuesAndIndices(*(t if keep else t.squeeze(dim) for t in (values, indices)))


@overload
def max(input: Tensor, dim: Tensor | None = None, *, other: Tensor | None = None) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@checks_arguments
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The largest value; with a `dim`, the values and their indices; with a tensor, `maximum`."""
    return _extreme("max", input, dim, keepdim, other)


@overload
def min(input: Tensor, dim: Tensor | None = None, *, other: Tensor | None = None) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@checks_arguments
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The smallest value; with a `dim`, the values and their indices; with a tensor, `minimum`."""
    return _extreme("min", input, dim, keepdim, other)


def _logical(op: str, x: Array, dim: Dims, keep: bool) -> Array:
    axes = () if isinstance(dim, Sequence) and not dim else axes_of(dim, len(x.shape))
    truth = launch.cast(x, dtypes.bool_, "promotion")
    if count(x.shape, axes) == 0:  # none of no elements is true, and all of them are
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
        truth = launch.full(shape, op == "min", dtypes.bool_, x.device)
    result = launch.reduce(op, truth, axes, keep)
    return launch.cast(result, x.dtype, "promotion") if x.dtype is dtypes.uint8 else result


ANY = Op("any", lambda x, dim, keep: _logical("max", x, dim, keep))
ALL = Op("all", lambda x, dim, keep: _logical("min", x, dim, keep))


@checks_arguments
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether any element is not zero."""
    return ANY(input, _plain(dim), keepdim)


@checks_arguments
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no element is zero."""
    return ALL(input, _plain(dim), keepdim)
