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
    GPU_LANES,
    MAX_RANK,
    PLANS_KEPT,
    Axis,
    Strides,
    Traversal,
    contiguous_strides,
    divisor,
    longs,
    make_walk,
    merge_axes,
    work_items_for,
)

_SOURCE = ProgramSource(
    ("reduce.cl",), (("FOUR_LANES", 1),), alternatives=("reduce_across", "reduce_along")
)

_LOADS = 8  # by a member of a team: more would leave a GPU too few work-items
_SHORT = 16  # terms: so few are not worth sharing among work-items
_FILLS_A_UNIT = 1024  # work-items


class _Layout(NamedTuple):
    """How one form shares out a reduction. The `Sharing` of `cl/reduce.cl` explains the fields."""

    kernel: str
    kept: Traversal
    reduced: Traversal
    part_length: int
    team: int = 1
    abreast: int = 1


class _ReductionPlan(NamedTuple):
    kernel: str
    kept: bytes
    reduced: bytes
    sharing: bytes
    parts: int
    work_items: int


def reduce(launcher: Launcher, op: str, out: View, x: View, y: View | None = None) -> None:
    """With `y`, sum `x * y`. That is for float32 and float64, and up to `MAX_RANK` axes."""
    finding, y_strides = op in ("argmax", "argmin"), y.strides if y else None
    plan = _plan(_gpu(launcher, x), finding, len(out.shape), x.shape, x.strides, y_strides)
    if plan is None:
        with copied(launcher, x, x.dtype) as contiguous:
            reduce(launcher, op, out, contiguous)
        return

    def launch(target: View, part_stride: int) -> None:
        how = plan.kept, plan.reduced, plan.sharing, part_stride
        views = target.buffer, target.offset, x.buffer, x.offset
        factors = (y.buffer, y.offset) if y else (None, 0)
        arguments = *how, *views, *factors, OP_CODES[op], _identity(op, x.dtype)
        launcher.launch(_SOURCE, plan.kernel, x.dtype, plan.work_items, *arguments, op=op)

    if finding:
        _find(launcher, op, out, x, plan)
    elif plan.parts == 1:
        launch(out, 0)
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
            launch(partial, part_stride)
            turned = partial._replace(
                shape=(*out.shape, plan.parts), strides=(*strides, part_stride)
            )
            reduce(launcher, op, out, turned)


def _find(
    launcher: Launcher, op: str, out: View, x: View, plan: _ReductionPlan, among: View | None = None
) -> None:
    """argmax or argmin: of all places along the last axis, or of those that `among` lists."""

    def launch(target: View) -> None:
        how = plan.kept, plan.sharing, (among or x).shape[-1], x.strides[-1]
        views = target.buffer, target.offset, x.buffer, x.offset, among and among.buffer
        arguments = *how, *views, OP_CODES[op]
        launcher.launch(_SOURCE, plan.kernel, x.dtype, plan.work_items, *arguments, op=op)

    if plan.parts == 1:
        launch(out)
        return
    with launcher.scratch(out.dtype, (*out.shape, plan.parts)) as winners:
        launch(winners)
        final = _plan(_gpu(launcher, x), True, len(out.shape), winners.shape, x.strides, None)
        assert final is not None
        _find(launcher, op, out, x, final, winners)


def _gpu(launcher: Launcher, x: View) -> tuple[int, int] | None:
    """In the GPU form, the size of a work-group and the number of compute units."""
    return (launcher.program(_SOURCE, x.dtype).group, launcher.cores) if launcher.gpu else None


@lru_cache(PLANS_KEPT)
def _plan(
    gpu: tuple[int, int] | None,
    finding: bool,
    rank: int,
    shape: tuple[int, ...],
    x: Strides,
    y: Strides | None,
) -> _ReductionPlan | None:
    """How to reduce all but the first `rank` axes, or None if there are too many to walk."""
    kept = merge_axes(shape[:rank], [x[:rank], contiguous_strides(shape[:rank]), y and y[:rank]])
    reduced = merge_axes(shape[rank:], [x[rank:], None, y and y[rank:]])
    if max(len(kept), len(reduced)) > MAX_RANK:
        return None

    layout = _for_gpu(finding, kept, reduced, *gpu) if gpu else _for_cpu(finding, kept, reduced)
    kernel, results, terms, longest, team, abreast = layout
    parts = -(-terms.runs // longest)
    lengths = -(-terms.runs // parts), team.bit_length() - 1, abreast.bit_length() - 1
    sharing = longs(*divisor(parts), *divisor(results.runs), *lengths)
    work_items = results.runs * parts * team
    if not gpu:
        work_items = min(work_items, work_items_for(False, math.prod(shape)))
    return _ReductionPlan(kernel, results.struct, terms.struct, sharing, parts, work_items)


def _lie_along(result: Axis, term: Axis, lanes: int) -> bool:
    """Lanes should lie along whichever axis is closer together in memory, if it can fill them."""
    if min(term.size, result.size) >= lanes:
        return abs(term.strides[0]) <= abs(result.strides[0])
    return term.size > result.size


def _for_cpu(finding: bool, kept: list[Axis], reduced: list[Axis]) -> _Layout:
    length = math.prod(axis.size for axis in reduced)
    if finding:
        return _Layout("find_extreme", make_walk(kept, 1), make_walk(reduced, 1), length)
    if _lie_along(kept[0], reduced[0], 16) and length >= 16:
        return _Layout("reduce_along", make_walk(kept, 1), make_walk(reduced, 1024), 64)
    return _Layout("reduce_across", make_walk(kept, 16), make_walk(reduced, 32), 64)


def _for_gpu(
    finding: bool, kept: list[Axis], reduced: list[Axis], group: int, units: int
) -> _Layout:
    row, length = reduced[0], math.prod(axis.size for axis in reduced)
    to_fill = -(-units * _FILLS_A_UNIT // math.prod(axis.size for axis in kept))  # for each result
    # A team can be as small as a row is short, so neighbours in memory always suit it. So do few
    # values, however they lie: scattered reads from the cache cost less than a second launch.
    few = _SHORT < length <= to_fill * GPU_LANES
    along = _lie_along(kept[0], row, 32) or abs(row.strides[0]) == 1 or few
    if along and finding:
        team = _team(-(-length // GPU_LANES), group, to_fill)
        walks = make_walk(kept, 1), make_walk(reduced, 1)
        return _Layout("find_extreme", *walks, team * _LOADS * GPU_LANES, team)
    if along:
        loads_in_row = -(-row.size // GPU_LANES)
        team = _team(loads_in_row * (length // row.size), group, to_fill)
        abreast = min(team, _power_of_two(loads_in_row))
        loads_in_run = min(_LOADS, -(-loads_in_row // abreast))
        walks = make_walk(kept, 1), make_walk(reduced, abreast * _LOADS * GPU_LANES)
        runs = team // abreast * -(-_LOADS // loads_in_run)
        return _Layout("reduce_along", *walks, runs, team, abreast)

    results = make_walk(kept, 1 if finding else GPU_LANES)
    terms = make_walk(reduced, 1 if finding else _SHORT)
    wanted = to_fill if finding else to_fill * GPU_LANES
    parts = min(wanted, -(-length // _SHORT))
    longest = -(-terms.runs // parts)
    if finding:
        return _Layout("find_extreme", results, terms, longest)
    return _Layout("reduce_across", results, terms, min(longest, 32))  # or a sum would lose digits


def _team(loads: int, group: int, to_fill: int) -> int:
    """As few work-items as have `_LOADS` each, or more if the GPU would otherwise be idle."""
    return min(group, _power_of_two(max(min(loads, to_fill), -(-loads // _LOADS))))


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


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
