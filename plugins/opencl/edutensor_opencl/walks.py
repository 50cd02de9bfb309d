"""The host's side of `cl/walk.cl`: from shapes and strides to the struct that a kernel walks by.

Axes that follow on in memory are merged first. Most views come out with one or two, so that a
kernel seldom has to divide to find its place.
"""

import math
import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from edutensor.plugin import View

MAX_RANK = 6
MAX_GROUP = 256
PLANS_KEPT = 4096
GPU_LANES = 4
"""The elements that a work-item takes at a time, in a program built with FOUR_LANES."""

_LONGEST_RUN = 4096
_WORTH_A_CORE = 16384  # elements: for fewer, waking another core takes longer than the work

Strides = tuple[int, ...]


class Axis(NamedTuple):
    size: int
    strides: Strides
    """One for each of a walk's four views."""


class Traversal(NamedTuple):
    struct: bytes
    runs: int
    work_items: int


def contiguous_strides(shape: Sequence[int]) -> Strides:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def transposed(x: View) -> View:
    shape, strides = ((*axes[:-2], axes[-1], axes[-2]) for axes in (x.shape, x.strides))
    return View(x.buffer, x.dtype, shape, strides, x.offset)


def merge_axes(shape: Sequence[int], strides: Sequence[Strides | None]) -> list[Axis]:
    """The fewest axes that reach the same elements: innermost first, going by the first view.

    A view whose strides are None stays in one place.
    """
    views = [*strides, *[None] * (4 - len(strides))]
    axes = [
        Axis(size, tuple(view[axis] if view else 0 for view in views))
        for axis, size in reversed(list(enumerate(shape)))
        if size > 1
    ]
    merged: list[Axis] = []
    for axis in sorted(axes, key=lambda axis: abs(axis.strides[0]) or math.inf):
        if merged and axis.strides == tuple(merged[-1].size * s for s in merged[-1].strides):
            merged[-1] = Axis(merged[-1].size * axis.size, merged[-1].strides)
        else:
            merged.append(axis)
    return merged or [Axis(1, (0,) * len(views))]


def make_walk(
    axes: Sequence[Axis], run_length: int, work_items: int = 1, flat: bool = False
) -> Traversal:
    """A walk along `axes[0]`, in runs of up to `run_length`, for at most `work_items`."""
    row, *outer = axes
    in_row = Axis(-(-row.size // run_length), tuple(run_length * s for s in row.strides))
    padded = [in_row, *outer, *[Axis(1, (0, 0, 0, 0))] * (MAX_RANK - len(axes))]
    runs = math.prod(axis.size for axis in padded)
    fields = [runs, row.size // run_length if flat else 0, run_length, row.size, *row.strides]
    fields += [field for axis in padded for field in divisor(axis.size)]
    fields += [stride for axis in padded for stride in axis.strides]
    return Traversal(longs(*fields), runs, min(runs, work_items))


def longs(*fields: int) -> bytes:
    """A C struct of these `long`s."""
    return struct.pack(f"{len(fields)}q", *fields)


def divisor(size: int) -> tuple[int, int, int]:
    """The fields of a `Divisor`, by the method of Granlund and Montgomery."""
    shift = (size - 1).bit_length()
    reciprocal = 2 ** (64 + shift) // size + 1  # the kernel supplies the leading bit
    return size, (reciprocal + 2**63) % 2**64 - 2**63, shift


def work_items_for(gpu: bool, elements: int) -> int:
    return elements if gpu else -(-elements // _WORTH_A_CORE)


@lru_cache(PLANS_KEPT)
def walk_over(
    gpu: bool, shape: tuple[int, ...], *strides: Strides | None, lanes: int = 1
) -> Traversal | None:
    """A walk over every element of some views, or None if they have too many axes.

    `lanes` is the length of a run on a GPU.
    """
    axes = merge_axes(shape, strides)
    if len(axes) > MAX_RANK:
        return None
    if not gpu and len(axes) > 1 and axes[0].size < 8 <= axes[1].size:
        axes[:2] = axes[1], axes[0]  # a run of so few is not worth finding
    steps = {step for step, view in zip(axes[0].strides, strides, strict=False) if view}
    work_items, flat = work_items_for(gpu, math.prod(shape)), len(axes) == 1 and steps == {1}
    return make_walk(axes, lanes if gpu else _LONGEST_RUN, work_items, flat)


def slices(leading: int, first: View, *others: Any) -> Iterator[list[Any]]:
    """Cut views that have too many axes along the shortest of their `leading` ones."""
    size, axis = min((size, axis) for axis, size in enumerate(first.shape[:leading]) if size > 1)

    def cut(view: View, index: int) -> View:
        shape = (*view.shape[:axis], 1, *view.shape[axis + 1 :])
        return view._replace(shape=shape, offset=view.offset + index * view.strides[axis])

    for index in range(size):
        yield [cut(x, index) if isinstance(x, View) else x for x in (first, *others)]
