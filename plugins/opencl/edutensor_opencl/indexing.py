"""Launching `cl/indexing.cl`: gather, and the three ways to scatter."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from edutensor.plugin import View, is_half
from edutensor_opencl.elementwise import copied, elementwise
from edutensor_opencl.programs import Launcher
from edutensor_opencl.sources import ProgramSource, unsigned
from edutensor_opencl.walks import (
    MAX_RANK,
    PLANS_KEPT,
    Strides,
    Traversal,
    contiguous_strides,
    make_walk,
    merge_axes,
    slices,
    walk_over,
    work_items_for,
)

_SOURCE = ProgramSource(("indexing.cl",))


def gather(launcher: Launcher, out: View, source: View, index: View) -> None:
    walk = walk_over(launcher.gpu, out.shape, out.strides, index.strides, _row_starts(source))
    if walk is None:
        for part in slices(len(out.shape) - 1, out, source, index):
            gather(launcher, *part)
    else:
        _launch(launcher, "gather", walk, out, index, source)


def scatter(launcher: Launcher, out: View, index: View, values: View, add: bool) -> None:
    if add and out.dtype.itemsize < 4 and (launcher.gpu or is_half(out.dtype)):
        # Atomics need four bytes, and sums of halves must be rounded only once.
        wide = np.float32 if is_half(out.dtype) else np.int32
        with copied(launcher, out, wide) as totals, copied(launcher, values, wide) as terms:
            scatter(launcher, totals, index, terms, add)
            elementwise(launcher, "copy", out, totals)
        return

    length, strides = index.shape[-1], (values.strides, index.strides, _row_starts(out))
    atomic = (out.dtype.itemsize == 4 or launcher.has_atomics64) if add else length < 2**32
    if not (launcher.gpu and atomic):
        walk = _walk_over_rows(launcher.gpu, index.shape, *strides)
    else:
        numbering = None if add else contiguous_strides(index.shape)
        walk = walk_over(True, index.shape, *strides, numbering)

    if walk is None:
        for part_out, part_index, part_values in slices(len(out.shape) - 1, out, index, values):
            scatter(launcher, part_out, part_index, part_values, add)
    elif not (launcher.gpu and atomic):
        how = length, values.strides[-1], index.strides[-1], int(add)
        _launch(launcher, "scatter_rows", walk, values, index, out, *how)
    elif add:
        _launch(launcher, "scatter_add", walk, values, index, out)
    else:
        with launcher.scratch(np.dtype(np.int32), out.shape) as winners:
            elementwise(launcher, "copy", winners, np.int32(0))
            for contest in (1, 0):
                how = winners.buffer, length, out.shape[-1], contest
                _launch(launcher, "scatter_set", walk, values, index, out, *how)


def _row_starts(indexed: View) -> Strides:
    return (*indexed.strides[:-1], 0)


def _launch(
    launcher: Launcher,
    name: str,
    walk: Traversal,
    values: View,
    index: View,
    indexed: View,
    *rest: Any,
) -> None:
    views = values.buffer, values.offset, index.buffer, index.offset, indexed.buffer, indexed.offset
    arguments = walk.struct, *views, indexed.strides[-1], *rest
    launcher.launch(_SOURCE, name, unsigned(values.dtype), walk.work_items, *arguments)


@lru_cache(PLANS_KEPT)
def _walk_over_rows(gpu: bool, shape: tuple[int, ...], *strides: Strides) -> Traversal | None:
    axes = merge_axes(shape[:-1], [view[:-1] for view in strides])
    if len(axes) > MAX_RANK:
        return None
    # Rows that are interleaved in memory, as an embedding's are, advance side by side.
    interleaved = not gpu and abs(axes[0].strides[2]) == 1
    return make_walk(axes, 64 if interleaved else 1, work_items_for(gpu, math.prod(shape)))
