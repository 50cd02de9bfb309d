"""Copying, joining and splitting. A split gives views; the others make a new, contiguous tensor."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from edutensor.core import dtypes, launch
from edutensor.core.array import Array, Shape, axes_of, axis_of
from edutensor.core.backward import Walk
from edutensor.core.op import Op
from edutensor.core.tensor import Node
from edutensor.ops import Tensor, errors
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.memory_formats import MemoryFormat, in_format
from edutensor.ops.memory_formats import contiguous as contiguous  # pickles name it here
from edutensor.ops.movement import SLICE, sizes_of


@checks_arguments
def clone(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """A copy, which stays in the graph."""
    return in_format(input.clone(), memory_format)


def _flip(x: Array, axes: Shape) -> Array:
    for axis in axes:
        x = x.narrow(axis, x.shape[axis] - 1, x.shape[axis], -1)
    return launch.copy(x, "flip")


FLIP: Op = Op("flip", _flip, x=lambda grad, axes: FLIP(grad, axes))


@checks_arguments
def flip(input: Tensor, *dims: Any) -> Tensor:
    """A copy that is reversed along some axes. `x[::-1]` is the same as a view."""
    return FLIP(input, axes_of(sizes_of(dims), input.ndim) if sizes_of(dims) else ())


@checks_arguments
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


def _by_parts(grad: Tensor, axis: int, starts: Shape) -> Callable[[int], Tensor]:
    return lambda n: _piece(grad, axis, starts[n], starts[n + 1] - starts[n])


class _Cat(Op):
    """Its forward takes any number of parts, and its one rule serves them all."""

    def save(self, node: Node, args: Sequence[Any], out: Array) -> None:
        node.saved = {"axis": args[0], "starts": args[1]}

    def backward(self, node: Node, grad: Any, walk: Walk) -> None:
        gradient_of_part = self.rules[2](grad, **node.saved)
        for position, source in node.inputs.items():
            if source in walk.sums:
                walk.add(source, gradient_of_part(position - 2))


CAT = _Cat("cat", _cat, parts=_by_parts)


@checks_arguments
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along an axis that they have."""
    errors.check_tensor_list("cat", tensors)
    dtype = dtypes.promoted([x.dtype for x in tensors])
    rule = f"have an axis {dim} and agree in all the others"
    if not all(x.ndim for x in tensors):
        raise errors.cannot_join("cat", tensors, rule)
    # As in PyTorch, tensor([]) joins with anything.
    shape = next((x.shape for x in tensors if x.shape != (0,)), (0,))
    axis = 0 if shape == (0,) else axis_of(dim, len(shape))
    empty = (*shape[:axis], 0, *shape[axis + 1 :])
    parts = [x.reshape(empty) if x.shape == (0,) != empty else x for x in tensors]
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        raise errors.cannot_join("cat", tensors, rule)
    starts = tuple(accumulate((x.shape[axis] for x in parts), initial=0))
    join: Callable[..., Tensor] = CAT
    return join(axis, starts, *[x._convert(x.device, dtype, "promotion") for x in parts])


@checks_arguments
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    errors.check_tensor_list("stack", tensors)
    if len({x.shape for x in tensors}) > 1:
        raise errors.cannot_join("stack", tensors, "be equal")
    return cat([x.unsqueeze(dim) for x in tensors], dim)


@checks_arguments
def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Cut an axis into pieces of given lengths, or of one length. The last may then be shorter."""
    total = errors.length_along("split", tensor, dim)
    axis, lengths = axis_of(dim, tensor.ndim), split_size_or_sections
    if isinstance(lengths, Sequence):
        lengths = [operator.index(n) for n in lengths]
    else:
        size = operator.index(lengths)
        lengths = [min(size, total - n) for n in range(0, total or 1, size)] if size > 0 else [size]
    if sum(lengths) != total or min(lengths, default=0) < 0:
        raise RuntimeError(f"Pieces of {split_size_or_sections} do not make up an axis of {total}.")
    starts = accumulate(lengths, initial=0)
    return tuple(_piece(tensor, axis, at, n) for at, n in zip(starts, lengths, strict=False))


@checks_arguments
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut an axis into at most `chunks` pieces of one length, of which the last may be shorter."""
    if (chunks := operator.index(chunks)) < 1:
        raise RuntimeError(f"chunks must be positive, not {chunks}.")
    total = errors.length_along("chunk", input, dim)
    return split(input, -(-total // chunks) if total else [0] * chunks, dim)


@checks_arguments
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """The slices along an axis, each without that axis. This undoes `stack`."""
    before = (slice(None),) * axis_of(dim, input.ndim)
    return tuple(input[(*before, n)] for n in range(input.size(dim)))


@checks_arguments
def split_method(x: Tensor, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut an axis into pieces of one length, or of given lengths. They are views."""
    return split(x, split_size, dim)
