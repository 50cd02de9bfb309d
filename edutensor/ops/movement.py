"""Views: the same storage, read through another shape, other strides or another offset.

No kernel runs and nothing is allocated, unless `reshape` meets strides that cannot show the new
shape. The derivative of each view moves the gradient back to where the elements came from.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

from edutensor.autograd.handlers import capturing
from edutensor.core import launch
from edutensor.core.array import Array, Shape, axes_of, axis_of, geometry_of, reshaped_strides
from edutensor.core.dtypes import DType
from edutensor.core.errors import bad_reshape
from edutensor.core.op import EXPAND, PERMUTE, RESHAPE, Op
from edutensor.ops import Tensor, errors
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.pieces import Piece, PiecewiseOp

Part: TypeAlias = Callable[[Array], Array]
"""Picks a view out of any array of the right shape: out of an input, and out of its gradient."""


def sizes_of(arguments: Sequence[Any]) -> Shape:
    """Sizes that were given one by one, as in `f(2, 3)`, or together, as in `f((2, 3))`."""
    together = len(arguments) == 1 and isinstance(arguments[0], Sequence)
    try:
        sizes = tuple(map(operator.index, islice(arguments[0] if together else arguments, 65)))
    except TypeError:
        raise errors.not_sizes(arguments) from None
    if len(sizes) > 64:  # numpy's limit
        raise errors.too_many_axes()
    return sizes


def shape_of(arguments: Sequence[Any]) -> Shape:
    """The sizes of a new tensor."""
    if min(shape := sizes_of(arguments), default=0) < 0:
        raise RuntimeError(f"A size cannot be negative, but the shape is {shape}.")
    return shape


def _completed(x: Tensor, shape: Shape) -> Shape:
    """The shape with its -1, if it has one, worked out from the number of elements."""
    known, total = math.prod(n for n in shape if n != -1), x._array.size
    result = tuple(total // known if n == -1 and known else n for n in shape)
    if shape.count(-1) > 1 or min(result, default=0) < 0 or math.prod(result) != total:
        raise bad_reshape(x._array.shape, shape)
    return result


@checks_arguments
def reshape(input: Tensor, *shape: Any) -> Tensor:
    """The same elements in another shape: a view if that is possible, and otherwise a copy."""
    return RESHAPE(input, _completed(input, sizes_of(shape)))


@checks_arguments
def view(input: Tensor, *size: Any, dtype: DType | None = None) -> Tensor:
    """The same elements in another shape. This never copies: it raises if it would have to.

    Given a dtype, it is the same bytes read as that dtype, outside the graph.
    """
    if dtype is not None and not size:
        return _reinterpreted(input._array, dtype)
    if len(size) == 1 and isinstance(size[0], DType) and dtype is None:
        return _reinterpreted(input._array, size[0])
    if dtype is not None:
        raise TypeError("view takes a shape or a dtype, not both.")
    array, target = input._array, _completed(input, sizes_of(size))
    if reshaped_strides(array.shape, array.strides, target) is None:
        raise errors.no_view(array, target)
    return RESHAPE(input, target)


def _reinterpreted(x: Array, dtype: DType) -> Tensor:
    if tracer := capturing():
        tracer.reading("view as a dtype")
    old, new = x.dtype.itemsize, dtype.itemsize
    if old == new:
        return Tensor(Array(x.storage, geometry_of(dtype, x.shape, x.strides), x.offset))
    counts = [n * old for n in (x.offset, *x.shape[-1:], *x.strides[:-1])]
    if x.strides[-1:] != (1,) or any(n % new for n in counts):
        raise RuntimeError(
            f"{x.dtype.name} of shape {x.shape} and strides {x.strides} cannot be viewed as "
            f"{dtype.name}. Each row must lie without gaps, on whole elements of {new} bytes."
        )
    offset, length, *strides = (n // new for n in counts)
    geometry = geometry_of(dtype, (*x.shape[:-1], length), (*strides, 1))
    return Tensor(Array(x.storage, geometry, offset))


@checks_arguments
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view`, with the shape of another tensor."""
    return view(input, other.shape)


@checks_arguments
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge a run of axes into one."""
    shape = input._array.shape
    start, end = axis_of(start_dim, len(shape)), axis_of(end_dim, len(shape))
    if start > end:
        raise RuntimeError(f"start_dim={start_dim} comes after end_dim={end_dim}. Swap them.")
    if start == end and shape:
        return input
    return RESHAPE(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


@checks_arguments
def squeeze(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """Drop the axes of size 1, or those of them that `dim` names."""
    axes = () if isinstance(dim, Sequence) and not dim else axes_of(dim, input.ndim)
    return RESHAPE(input, tuple(n for a, n in enumerate(input.shape) if n != 1 or a not in axes))


@checks_arguments
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Add an axis of size 1."""
    shape, axis = input._array.shape, axis_of(dim, input.ndim + 1)
    return RESHAPE(input, (*shape[:axis], 1, *shape[axis:]))


@checks_arguments
def permute(input: Tensor, *dims: Any) -> Tensor:
    """Put the axes in another order."""
    order = tuple(axis_of(dim, input.ndim) for dim in sizes_of(dims))
    if sorted(order) != list(range(input.ndim)):
        raise RuntimeError(f"permute must name each of the {input.ndim} axes once, not {order}.")
    return PERMUTE(input, order)


@checks_arguments
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Exchange two axes."""
    first, second = axis_of(dim0, input.ndim), axis_of(dim1, input.ndim)
    swap = {first: second, second: first}
    return PERMUTE(input, tuple(swap.get(axis, axis) for axis in range(input.ndim)))


@checks_arguments
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix."""
    if input.ndim > 2:
        raise RuntimeError(f"t() is for matrices, not shape {tuple(input.shape)}. Use transpose.")
    return transpose(input, 0, -1)


@checks_arguments
def expand(input: Tensor, *size: Any) -> Tensor:
    """Broadcast to a larger shape, with strides of 0. A size of -1 leaves an axis as it is."""
    wanted, own = sizes_of(size), input._array.shape
    shape = tuple(
        own[a] if n == -1 and -a <= len(own) else n for a, n in enumerate(wanted, -len(wanted))
    )
    if min(shape, default=0) < 0:
        raise RuntimeError(f"Cannot expand {own} to {wanted}: a new axis needs its size.")
    return EXPAND(input, shape)


@checks_arguments
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand`, to the shape of another tensor."""
    return expand(input, other.shape)


def _embed(values: Array, shape: Shape, part: Part, total: Array | None) -> Array:
    """Put values into a part of zeros, or add them to that part of a total, in place."""
    if total is None:
        total = launch.full(shape, 0, values.dtype, values.device)
        launch.write(part(total), values)
    else:
        launch.elementwise("add", part(total), values, out=part(total))
    return total


SLICE: Op = PiecewiseOp(
    "slice",
    lambda x, part: part(x),
    x=lambda grad, part, source: Piece(grad, partial(EMBED, grad, source.shape, part)),
)
EMBED: Op = Op(
    "embed", _embed, values=lambda grad, part: SLICE(grad, part), total=lambda grad: grad
)


def _windows(x: Array, axis: int, size: int, step: int) -> Array:
    starts = x.narrow(axis, 0, (x.shape[axis] - size) // step + 1, step)
    return starts.restride((*starts.shape, size), (*starts.strides, x.strides[axis]))


def _fold(windows: Array, shape: Shape, axis: int, step: int) -> Array:
    """Add windows back where they came from. They overlap, so it takes several kernels."""
    out = launch.full(shape, 0, windows.dtype, windows.device)
    target = _windows(out, axis, windows.shape[-1], step)
    along = min(axis, len(shape), key=windows.shape.__getitem__)  # the shorter loop
    for start in range(windows.shape[along]):
        part = target.narrow(along, start, 1)
        launch.elementwise("add", part, windows.narrow(along, start, 1), out=part)
    return out


UNFOLD: Op = Op(
    "unfold", _windows, x=lambda grad, axis, step, source: FOLD(grad, source.shape, axis, step)
)
FOLD: Op = Op(
    "fold",
    _fold,
    windows=lambda grad, axis, step, source: UNFOLD(grad, axis, source.shape[-1], step),
)


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Every window of `size` elements along an axis, `step` apart, in a new last axis."""
    x, axis = input if input.ndim else input.reshape(1), axis_of(dimension, input.ndim)
    size, step = operator.index(size), operator.index(step)
    if not 0 <= size <= x.shape[axis] or step < 1:
        raise RuntimeError(
            f"Windows of size {size} and step {step} do not fit an axis of {x.shape[axis]}. "
            "The size can be that at most, and the step must be positive."
        )
    windows = UNFOLD(x, axis, size, step)
    return windows if input.ndim else windows[0]
