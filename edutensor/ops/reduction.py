"""Ops that collapse axes. Summing and broadcasting are each other's derivative."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, overload

from edutensor.arrays import dtypes, errors, launch
from edutensor.arrays.array import Array
from edutensor.arrays.dtypes import DTypeLike, as_dtype
from edutensor.arrays.strides import Shape, axes_of, stretches_to
from edutensor.autograd.op import Op
from edutensor.autograd.variable import is_tensor
from edutensor.ops.errors import check_floating
from edutensor.ops.gathering import GATHER
from edutensor.ops.movement import sizes_of
from edutensor.ops.selection import maximum, minimum

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor

Dims: TypeAlias = int | Sequence[int] | None


class ValuesAndIndices(NamedTuple):
    """The chosen elements, and where they were."""

    values: Tensor
    indices: Tensor


def spread(reduced: Tensor, axes: Shape, shape: Shape) -> Tensor:
    """Repeat a reduced tensor along the axes that were collapsed. This copies nothing."""
    return reduced.reshape([1 if a in axes else n for a, n in enumerate(shape)]).expand(shape)


def count(shape: Shape, axes: Shape) -> int:
    return math.prod(shape[axis] for axis in axes)


SUM = Op(
    "sum",
    lambda x, axes, keep: launch.reduce("sum", x, axes, keep),
    x=lambda grad, axes, source: spread(grad, axes, source.shape),
)


def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum over some axes, or all. Integers and bools add up as int64."""
    x = input if dtype is None else input.to(dtype=dtype)
    if not x.dtype.is_floating_point:
        x = x._convert(x.device, dtypes.int64, "promotion")
    total = SUM(x, axes_of(dim, x.ndim), keepdim)
    return total if dtype is None else total.to(dtype=dtype)


def sum_to_size(input: Tensor, *size: Any) -> Tensor:
    """Undo broadcasting: sum over the axes that `size` lacks, or has as 1."""
    shape, added = sizes_of(size), input.ndim - len(sizes_of(size))
    if not stretches_to(shape, input._array.shape):
        raise errors.no_stretch(shape, input._array.shape)
    axes = [a for a, n in enumerate(input._array.shape) if a < added or n != shape[a - added]]
    total = sum(input, axes, keepdim=not added) if axes else input
    return total if total._array.shape == shape else total.reshape(shape)


def _mean(x: Array, axes: Shape, keep: bool) -> Array:
    total = launch.reduce("sum", launch.cast(x, dtypes.working(x.dtype), "precision"), axes, keep)
    return launch.cast(
        launch.elementwise("divide", total, count(x.shape, axes)), x.dtype, "precision"
    )


MEAN = Op(
    "mean",
    _mean,
    x=lambda grad, axes, source: spread(grad / count(source.shape, axes), axes, source.shape),
)


def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The average over some axes, or all."""
    x = input if dtype is None else input.to(as_dtype(dtype))
    check_floating("mean", x)
    return MEAN(x, axes_of(dim, x.ndim), keepdim)


def _among_ties(grad: Tensor, x: Tensor, out: Tensor, axes: Shape) -> Tensor:
    """Elements that tie for the extreme share its gradient equally. A NaN is the extreme."""
    shape = x._array.shape
    winners = (x == spread(out, axes, shape)) | x.isnan()
    shares = grad.reshape(-1) / SUM(winners.to(dtypes.int64), axes, False).reshape(-1)
    return spread(shares, axes, shape).masked_fill(~winners, 0)


AMAX = Op("amax", lambda x, axes, keep: launch.reduce("max", x, axes, keep), x=_among_ties)
AMIN = Op("amin", lambda x, axes, keep: launch.reduce("min", x, axes, keep), x=_among_ties)


def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The largest value over some axes, or all. Ties share the gradient."""
    return AMAX(input, axes_of(dim, input.ndim), keepdim)


def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The smallest value over some axes, or all. Ties share the gradient."""
    return AMIN(input, axes_of(dim, input.ndim), keepdim)


def _position(op: str, x: Array, dim: int | None, keep: bool) -> Array:
    if x.dtype is dtypes.bool_:
        x = launch.cast(x, dtypes.int64, "promotion")
    if dim is None:
        place = launch.reduce(op, launch.reshape(x, (x.size,)), (0,))
        return launch.reshape(place, (1,) * len(x.shape) * keep)
    return launch.reduce(op, x, axes_of((dim,), len(x.shape)), keep)


ARGMAX = Op("argmax", lambda x, dim, keep: _position("argmax", x, dim, keep))
ARGMIN = Op("argmin", lambda x, dim, keep: _position("argmin", x, dim, keep))


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first largest value along an axis, or in the flattened tensor."""
    return ARGMAX(input, dim, keepdim)


def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first smallest value along an axis, or in the flattened tensor."""
    return ARGMIN(input, dim, keepdim)


def _picked(x: Tensor, indices: Tensor, dim: int, keep: bool) -> ValuesAndIndices:
    if not x.ndim:
        return ValuesAndIndices(x.clone(), indices)
    values = GATHER(x, indices, dim % x.ndim)
    return ValuesAndIndices(*(t if keep else t.squeeze(dim) for t in (values, indices)))


@overload
def max(input: Tensor, dim: Tensor | None = None) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
def max(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor | ValuesAndIndices:
    """The largest value; with a `dim`, the values and their indices; with a tensor, `maximum`."""
    if dim is None or is_tensor(dim):
        return amax(input, (), keepdim) if dim is None else maximum(input, dim)
    return _picked(input, argmax(input, dim, True), dim, keepdim)


@overload
def min(input: Tensor, dim: Tensor | None = None) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
def min(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor | ValuesAndIndices:
    """The smallest value; with a `dim`, the values and their indices; with a tensor, `minimum`."""
    if dim is None or is_tensor(dim):
        return amin(input, (), keepdim) if dim is None else minimum(input, dim)
    return _picked(input, argmin(input, dim, True), dim, keepdim)


def _logical(op: str, x: Array, dim: Dims, keep: bool) -> Array:
    axes = () if dim in ((), []) else axes_of(dim, len(x.shape))
    truth = launch.cast(x, dtypes.bool_, "promotion")
    if count(x.shape, axes) == 0:  # none of no elements is true, and all of them are
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
        truth = launch.full(shape, op == "min", dtypes.bool_, x.device)
    result = launch.reduce(op, truth, axes, keep)
    return launch.cast(result, x.dtype, "promotion") if x.dtype is dtypes.uint8 else result


ANY = Op("any", lambda x, dim, keep: _logical("max", x, dim, keep))
ALL = Op("all", lambda x, dim, keep: _logical("min", x, dim, keep))


def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether any element is not zero."""
    return ANY(input, dim, keepdim)


def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no element is zero."""
    return ALL(input, dim, keepdim)
