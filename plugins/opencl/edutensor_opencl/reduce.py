"""Launching `cl/reduce.cl`: choose which way the lanes lie, and cut long reductions into parts."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from edutensor.plugin import View, is_float, is_half
from edutensor_opencl.elementwise import copied, elementwise
from edutensor_opencl.programs import Launcher
from edutensor_opencl.sources import OP_CODES, ProgramSource, zero_of
from edutensor_opencl.walks import (
    MAX_GROUP,
    MAX_RANK,
    PLANS_KEPT,
    Strides,
    Traversal,
    contiguous_strides,
    make_walk,
    merge_axes,
    work_items_for,
)

_SOURCE = ProgramSource(("reduce.cl",), alternatives=("reduce_across", "reduce_along"))


class _ReductionPlan(NamedTuple):
    kernel: str
    kept: Traversal
    reduced: Traversal
    parts: int
    work_items: int


def reduce(launcher: Launcher, op: str, out: View, x: View, y: View | None = None) -> None:
    """With `y`, sum `x * y`. That is for float32 and float64, and up to `MAX_RANK` axes."""
    rank, finding = len(out.shape), op in ("argmax", "argmin")
    plan = _plan(launcher.gpu, finding, rank, x.shape, x.strides, y.strides if y else None)
    if plan is None:
        with copied(launcher, x, x.dtype) as contiguous:
            reduce(launcher, op, out, contiguous)
        return

    def launch(target: View, *how: Any) -> None:
        views = target.buffer, target.offset, x.buffer, x.offset
        factors = (y.buffer, y.offset) if y else (None, 0)
        last = (OP_CODES[op],) if finding else (*factors, OP_CODES[op], _identity(op, x.dtype))
        arguments = plan.kept.struct, *how, *views, *last
        launcher.launch(_SOURCE, plan.kernel, x.dtype, plan.work_items, *arguments, op=op)

    if finding:
        launch(out, x.shape[-1], x.strides[-1])
    elif plan.parts == 1:
        launch(out, plan.reduced.struct, 1, 0)
    elif op == "sum" and is_half(x.dtype):  # the parts' sums must not be rounded to half
        with (
            copied(launcher, x, np.float32) as wide,
            launcher.scratch(wide.dtype, out.shape) as sums,
        ):
            reduce(launcher, op, sums, wide)
            elementwise(launcher, "copy", out, sums)
    else:
        with launcher.scratch(x.dtype, (plan.parts, *out.shape)) as partial:
            part_stride, *strides = partial.strides
            launch(partial, plan.reduced.struct, plan.parts, part_stride)
            turned = partial._replace(
                shape=(*out.shape, plan.parts), strides=(*strides, part_stride)
            )
            reduce(launcher, op, out, turned)


@lru_cache(PLANS_KEPT)
def _plan(
    gpu: bool, finding: bool, rank: int, shape: tuple[int, ...], x: Strides, y: Strides | None
) -> _ReductionPlan | None:
    """How to reduce all but the first `rank` axes, or None if there are too many to walk."""
    kept = merge_axes(shape[:rank], [x[:rank], contiguous_strides(shape[:rank]), y and y[:rank]])
    reduced = merge_axes(shape[rank:], [x[rank:], None, y and y[rank:]])
    if max(len(kept), len(reduced)) > MAX_RANK:
        return None

    # Lanes should lie along whichever axis is closer together in memory, if it can fill them.
    lanes = 32 if gpu else 16
    closer = abs(reduced[0].strides[0]) <= abs(kept[0].strides[0])
    along = reduced[0].size > kept[0].size
    if min(reduced[0].size, kept[0].size) >= lanes:
        along = closer
    length = math.prod(shape[rank:])
    along = finding or (along and length >= lanes)

    if along:
        results, terms = make_walk(kept, 1), make_walk(reduced, 1 if gpu else 1024)
        runs_in_part = 32 * MAX_GROUP if gpu else 64
    else:
        results, terms = make_walk(kept, 1 if gpu else 16), make_walk(reduced, 32)
        runs_in_part = 16 if gpu else 64
    parts = 1 if finding else -(-terms.runs // runs_in_part)

    tasks = results.runs * parts
    if gpu:
        work_items = tasks * MAX_GROUP if along else tasks
    else:
        work_items = min(tasks, work_items_for(gpu, math.prod(shape)))
    kernel = "find_extreme" if finding else "reduce_along" if along else "reduce_across"
    return _ReductionPlan(kernel, results, terms, parts, work_items)


@lru_cache
def _identity(op: str, dtype: np.dtype[Any]) -> np.generic:
    """The number that changes nothing when `op` takes it in."""
    lowest: float
    highest: float
    if dtype.kind in "iu":
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        lowest, highest = (-math.inf, math.inf) if is_float(dtype) else (0, 1)
    identity: np.generic = zero_of(dtype).dtype.type({"sum": 0, "max": lowest, "min": highest}[op])
    return identity
