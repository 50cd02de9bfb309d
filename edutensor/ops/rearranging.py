"""More ways to put the same elements in other places."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from edutensor.core import launch
from edutensor.core.array import Array, axis_of, may_overlap
from edutensor.core.events import state
from edutensor.ops import Tensor, errors, is_tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.gathering import GATHER
from edutensor.ops.host_room import room_for
from edutensor.ops.joining import cat
from edutensor.ops.movement import EMBED, SLICE, Part, sizes_of
from edutensor.ops.operands import uploaded_indices
from edutensor.ops.size import Size
from edutensor.ops.subclasses import overridable


def _listed(name: str, tensors: Sequence[Any]) -> Sequence[Tensor]:
    """Tensors that were given one by one, or together in a list."""
    together = len(tensors) == 1 and isinstance(tensors[0], list | tuple)
    errors.check_tensor_list(name, given := tensors[0] if together else tensors)
    return given


@checks_arguments
def ravel(input: Tensor) -> Tensor:
    """All the elements as one contiguous vector."""
    return input.contiguous().view(-1)


@checks_arguments
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape`, to the shape of another tensor."""
    return input.reshape(other.shape)


@checks_arguments
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one axis into several."""
    axis = axis_of(dim, input.ndim)
    return input.reshape(*input.shape[:axis], *sizes, *input.shape[axis + 1 :])


@checks_arguments
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, under numpy's name."""
    return input.transpose(axis0, axis1)


@checks_arguments
def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Move some axes to other places. The rest keep their order."""
    old, new = ([axis_of(d, input.ndim) for d in sizes_of([x])] for x in (source, destination))
    if not len(old) == len(set(old)) == len(set(new)) == len(new):
        raise RuntimeError(f"movedim needs one new place for each axis: {source} to {destination}.")
    order = [axis for axis in range(input.ndim) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        order.insert(place, axis)
    return input.permute(order[: input.ndim])


@checks_arguments
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """`expand`, under numpy's name."""
    return input.expand(size)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that an elementwise op on tensors of these shapes gives."""
    sizes = [sizes_of([shape]) for shape in shapes]
    try:
        return Size(np.broadcast_shapes(*sizes))
    except ValueError:
        raise RuntimeError(
            f"The shapes {sizes} do not broadcast. From the last axis on, sizes must be equal or 1."
        ) from None


@overridable
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all expanded to one shape."""
    given = _listed("broadcast_tensors", tensors)
    shape = broadcast_shapes(*(x.shape for x in given))
    return tuple(x if x.shape == shape else x.expand(shape) for x in given)


@overridable
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """For each vector, a view of the grid that all span. "xy" exchanges the first two axes."""
    vectors = _listed("meshgrid", tensors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"indexing is 'ij' or 'xy', not {indexing!r}.")
    if any(x.ndim > 1 for x in vectors) or len({(x.dtype, x.device) for x in vectors}) > 1:
        raise errors.cannot_join("meshgrid", vectors, "be vectors, of one dtype and on one device")
    shape = [x.numel() for x in vectors]
    grids = [
        x.reshape(-1, *[1] * (len(shape) - a - 1)).expand(shape) for a, x in enumerate(vectors)
    ]
    return tuple(x.transpose(0, 1) if indexing == "xy" and x.ndim > 1 else x for x in grids)


@overridable
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors end to end, or matrices side by side."""
    parts = [x if x.ndim else x.reshape(1) for x in _listed("hstack", [tensors])]
    return cat(parts, min(parts[0].ndim - 1, 1))


@overridable
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors as rows, or matrices one below the other."""
    return cat([x if x.ndim > 1 else x.reshape(1, -1) for x in _listed("vstack", [tensors])])


@overridable
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors as columns, or matrices side by side."""
    parts = _listed("column_stack", [tensors])
    return cat([x if x.ndim > 1 else x.reshape(-1, 1) for x in parts], 1)


@checks_arguments
def roll(input: Tensor, shifts: int | Sequence[int], dims: int | Sequence[int] = ()) -> Tensor:
    """Shift the elements along some axes, or in flattened order. What leaves comes round again."""
    steps, axes = sizes_of([shifts]), sizes_of([() if dims is None else dims])
    if len(steps) != (len(axes) or 1):
        raise RuntimeError(f"roll needs one shift for each axis, not {steps} for {axes}.")
    x = input if axes else input.reshape(-1)
    for step, axis in zip(steps, axes or (0,), strict=True):
        size = x.size(axis)
        moved = step % size if size else 0
        x = cat(x.split([size - moved, moved], axis)[::-1], axis)
    return x.reshape(input.shape)


@checks_arguments
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turn by `k` quarters, from the first of two axes toward the second."""
    axes = [axis_of(dim, input.ndim) for dim in dims]
    if len(axes) != 2 or axes[0] == axes[1]:
        raise RuntimeError(f"rot90 turns in the plane of two different axes, not {tuple(dims)}.")
    flipped = ([], axes[1:], axes, axes[:1])[k % 4]
    x = input.flip(flipped) if flipped else input.clone()
    return x.transpose(*axes) if k % 2 else x


@checks_arguments
def tensor_split(
    input: Tensor,
    indices: Tensor | int | Sequence[int] | None = None,
    dim: int = 0,
    *,
    sections: int | None = None,
) -> tuple[Tensor, ...]:
    """Views of the parts between some indices, or given a count, of parts of nearly one size."""
    if (indices is None) == (sections is None):
        raise TypeError("tensor_split takes either indices or a number of sections.")
    cuts: Any = indices.tolist() if is_tensor(indices) else sections if indices is None else indices
    if not isinstance(cuts, Sequence):
        if cuts < 1:
            raise RuntimeError(f"tensor_split makes at least one part, not {cuts}.")
        each, extra = divmod(input.size(dim), cuts)
        cuts = [n * each + min(n, extra) for n in range(1, cuts)]
    before = (slice(None),) * axis_of(dim, input.ndim)
    return tuple(input[*before, a:b] for a, b in itertools.pairwise([0, *cuts, None]))


@checks_arguments
def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A view with any shape and strides, within the memory of a tensor that has no gaps."""
    shape, strides = sizes_of([size]), sizes_of([stride])
    if len(shape) != len(strides) or min((*shape, *strides), default=0) < 0:
        raise RuntimeError(
            f"as_strided needs a stride for each size, none below 0: {size}, {stride}."
        )
    shift = 0 if storage_offset is None else storage_offset - input.storage_offset()
    last = shift + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    dense = input.permute(sorted(range(input.ndim), key=lambda axis: -input.stride()[axis]))
    if not dense.is_contiguous() or (0 not in shape and (shift < 0 or last >= input.numel())):
        raise RuntimeError(
            f"as_strided reads only the tensor's own elements, which must have no gaps. It has "
            f"shape {tuple(input.shape)} and strides {input.stride()}. Call it on the whole tensor."
        )
    if may_overlap(shape, strides) and input.requires_grad and state.grad_enabled:
        raise NotImplementedError(
            "as_strided has no gradient where elements overlap. unfold and expand have one."
        )
    return SLICE(
        dense.view(-1),
        lambda x: x.restride(shape, tuple(n * x.strides[0] for n in strides), shift * x.strides[0]),
    )


@checks_arguments
def tile(input: Tensor, *dims: Any) -> Tensor:
    """`repeat`, where axes at the front that have no count are left as they are."""
    counts = sizes_of(dims)
    return input.repeat((1,) * (input.ndim - len(counts)) + counts)


@checks_arguments
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each element, or each slice along an axis, in its place: `[a, b]` to `[a, a, b, b]`.

    Given only counts, it repeats their indices.
    """
    if repeats is None:
        return _sources(input, input.numel(), input)
    x, axis = input.reshape(-1) if dim is None else input, axis_of(dim or 0, input.ndim)
    before, size, after = x.shape[:axis], x.size(axis), x.shape[axis + 1 :]
    if is_tensor(repeats):
        places = _sources(repeats, size, x).reshape(-1, *[1] * len(after))
        out = GATHER(x, places.expand(*before, -1, *after), axis)
    elif (times := operator.index(repeats)) < 0:
        raise RuntimeError(f"An element cannot be repeated {times} times.")
    else:
        copies = x.unsqueeze(axis + 1).expand(*before, size, times, *after).clone()
        out = copies.view(*before, size * times, *after)
    if output_size not in (None, out.shape[axis]):
        raise RuntimeError(f"The repeats add up to {out.shape[axis]}, not {output_size}.")
    return out


def _sources(repeats: Tensor, size: int, like: Tensor) -> Tensor:
    """The index that each element of the result comes from. The host needs its length."""
    if repeats.dtype.is_floating_point:
        raise NotImplementedError("repeats are whole numbers. Convert them with .long().")
    counts = launch.download(repeats._array, "repeats")
    if counts.ndim > 1 or counts.size not in (1, size) or (counts < 0).any():
        raise RuntimeError(
            f"repeats holds one count, or one for each of the {size} elements, and none below 0. "
            f"It has shape {counts.shape}."
        )
    with room_for(int(np.broadcast_to(counts, size).sum())):
        return uploaded_indices(np.arange(size).repeat(counts), like, "repeats")


def _diagonal_part(offset: int) -> Part:
    def part(x: Array) -> Array:
        row, column = max(-offset, 0), max(offset, 0)
        length = max(min(x.shape[-2] - row, x.shape[-1] - column), 0)
        down, across = x.strides[-2:]
        shift = row * down + column * across if length else 0
        return x.restride((*x.shape[:-2], length), (*x.strides[:-2], down + across), shift)

    return part


@checks_arguments
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of the diagonal of two axes, as a new last axis. A positive offset lies above it."""
    return SLICE(movedim(input, (dim1, dim2), (-2, -1)), _diagonal_part(operator.index(offset)))


@checks_arguments
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with this vector on its diagonal, or a copy of this matrix's diagonal."""
    part = _diagonal_part(operator.index(diagonal))
    if input.ndim == 2:
        return SLICE(input, part).clone()
    if input.ndim != 1:
        raise RuntimeError(f"diag takes a vector or a matrix, not shape {tuple(input.shape)}.")
    return EMBED(input, (len(input) + abs(diagonal),) * 2, part, None)


@checks_arguments
def diag_embed(input: Tensor, offset: int = 0) -> Tensor:
    """A batch of matrices, with the vectors of the last axis on their diagonals."""
    out = input._zeros((*input.shape[:-1], *(input.shape[-1] + abs(offset),) * 2))
    diagonal(out, offset, -2, -1).copy_(input)
    return out


def reversed_rows(x: Tensor) -> Tensor:
    """What Python's `reversed` gives."""
    return x.flip(0)
