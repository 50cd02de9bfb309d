"""Copying, joining and splitting. A split gives views; the others make a new, contiguous tensor."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from edutensor.arrays import dtypes, launch
from edutensor.arrays.array import Array
from edutensor.arrays.strides import Shape, axes_of, axis_of
from edutensor.autograd.op import Op
from edutensor.ops import errors
from edutensor.ops.movement import SLICE, sizes_of

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor

CLONE = Op("clone", lambda x: launch.copy(x, "clone"), x=lambda grad: grad)


def clone(input: Tensor) -> Tensor:
    """A copy, which stays in the graph."""
    return CLONE(input)


CONTIGUOUS = Op("contiguous", lambda x: launch.copy(x, "contiguous"), x=lambda grad: grad)


def contiguous(input: Tensor) -> Tensor:
    """The tensor itself if its elements lie row after row, and otherwise a copy in which they do."""
    return input if input._array.is_contiguous else CONTIGUOUS(input)


def _flip(x: Array, axes: Shape) -> Array:
    for axis in axes:
        x = x.narrow(axis, x.shape[axis] - 1, x.shape[axis], -1)
    return launch.copy(x, "flip")


FLIP: Op = Op("flip", _flip, x=lambda grad, axes: FLIP(grad, axes))


def flip(input: Tensor, *dims: Any) -> Tensor:
    """A copy that is reversed along some axes. `x[::-1]` is the same as a view."""
    return FLIP(input, axes_of(sizes_of(dims), input.ndim) if sizes_of(dims) else ())


def repeat(input: Tensor, *repeats: Any) -> Tensor:
    """Tile the tensor, so many times along each axis. Unlike `expand`, this copies."""
    counts = sizes_of(repeats)
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise RuntimeError(
            f"repeat needs a count, not negative, for each axis of {tuple(input.shape)}: {counts}."
        )
    pairs = list(zip(counts, (1,) * (len(counts) - input.ndim) + input._array.shape, strict=True))
    tiles = input.reshape([n for _, size in pairs for n in (1, size)])
    tiles = tiles.expand([n for pair in pairs for n in pair])
    return tiles.clone().reshape([times * size for times, size in pairs])


def _piece(x: Tensor, axis: int, start: int, length: int) -> Tensor:
    return SLICE(x, lambda array: array.narrow(axis, start, length))


def _cat(axis: int, starts: Shape, *parts: Array) -> Array:
    shape = (*parts[0].shape[:axis], starts[-1], *parts[0].shape[axis + 1 :])
    out = Array.empty(shape, parts[0].dtype, parts[0].device)
    for start, part in zip(starts, parts, strict=False):
        launch.write(out.narrow(axis, start, part.shape[axis]), part)
    return out


def _by_part(grad: Tensor, axis: int, starts: Shape, position: int, source: Any) -> Tensor:
    return _piece(grad, axis, starts[position - 2], source.shape[axis])


CAT = Op("cat", _cat, parts=_by_part)


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an axis that they have."""
    errors.check_tensor_list("cat", tensors)
    dtype = dtypes.promoted([x.dtype for x in tensors])
    # As in PyTorch, tensor([]) joins with anything.
    parts = [x for x in tensors if x.shape != (0,)] or tensors
    axis = axis_of(dim, parts[0].ndim)
    rests = {(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}
    if len(rests) > 1 or not parts[0].ndim:
        raise errors.cannot_join("cat", parts, f"have an axis {dim} and agree in all the others")
    starts = tuple(accumulate((x.shape[axis] for x in parts), initial=0))
    return CAT(axis, starts, *[x._convert(x.device, dtype, "promotion") for x in parts])


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    errors.check_tensor_list("stack", tensors)
    if len({x.shape for x in tensors}) > 1:
        raise errors.cannot_join("stack", tensors, "be equal")
    return cat([x.unsqueeze(dim) for x in tensors], dim)


def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Cut an axis into pieces of one length, of which the last may be shorter, or of given lengths."""
    axis, lengths = axis_of(dim, tensor.ndim), split_size_or_sections
    total = errors.length_along("split", tensor, axis)
    if not isinstance(lengths, Sequence):
        size = lengths
        lengths = [min(size, total - n) for n in range(0, total or 1, size)] if size > 0 else [size]
    if sum(lengths) != total or min(lengths, default=0) < 0:
        raise RuntimeError(f"Pieces of {split_size_or_sections} do not make up an axis of {total}.")
    starts = accumulate(lengths, initial=0)
    return tuple(_piece(tensor, axis, at, n) for at, n in zip(starts, lengths, strict=False))


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut an axis into at most `chunks` pieces of one length, of which the last may be shorter."""
    if chunks < 1:
        raise RuntimeError(f"chunks must be positive, not {chunks}.")
    total = errors.length_along("chunk", input, axis_of(dim, input.ndim))
    return split(input, -(-total // chunks) if total else [0] * chunks, dim)
