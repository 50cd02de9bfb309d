"""Plans for `wgsl/reduce.wgsl`. A long row is cut into parts, whose results are reduced in turn."""

from collections.abc import Iterator

import numpy as np

from edutensor.plugin import View
from edutensor_webgpu.launches import (
    GROUP,
    Launch,
    Walk,
    divided_up,
    launch,
    leading,
    scratch,
    size_of,
    walk,
    working_dtype,
)

_MOST_PER_LANE = 32
_COALESCED = 32  # so many neighbouring work-items read in one go


def reduce(op: str, out: View, x: View, candidates: View | None = None) -> Iterator[Launch]:
    """`candidates` holds, for a later round of argmax or argmin, the positions that are left."""
    kept, gives_position = len(out.shape), op.startswith("arg")
    along = walk(x._replace(shape=x.shape[kept:], strides=x.strides[kept:], offset=0))
    count, length = size_of(out.shape), size_of((candidates or x).shape[kept:])

    rows, across = walk(leading(x, kept)).axes[0]
    runs_across = 0 < abs(across[0]) < abs(along.axes[0][1][0])
    most_lanes = GROUP // min(_COALESCED, _power_of_two(rows)) if runs_across else GROUP
    lanes = min(most_lanes, _power_of_two(divided_up(length, 4)))
    parts = divided_up(length, lanes * _MOST_PER_LANE)
    target = out
    if parts > 1:
        target = scratch(np.int32 if gives_position else working_dtype(x), (*out.shape, parts))

    inputs = {"x": x, "candidates": candidates} if candidates else {"x": x}
    arguments: dict[str, Walk | int] = {
        "rows": walk(*(leading(view, kept) for view in (x, target, candidates or x))),
        "along": along,
        "count": count,
        "row_length": length,
        "lanes": lanes,
        "gap": GROUP // lanes if runs_across else 1,
        "parts": parts,
        "part_length": lanes * _MOST_PER_LANE,
    }
    position = "load_candidates(start + j)" if candidates else "j"
    kind, result = ("Long", "Long(x.position, 0u)") if gives_position else ("Number", "x.value")
    code = (
        f"fn combine(a: Partial, b: Partial) -> Partial {{ return {op[-3:]}_of(a, b); }}\n"
        f"fn position_of(start: u32, j: u32) -> u32 {{ return {position}; }}\n"
        f"fn result(x: Partial) -> {kind} {{ return {result}; }}\n"
    )
    types = {"out": "Long", "candidates": "u32"} if gives_position else {}
    groups = divided_up(count, GROUP // lanes) * parts
    yield launch(
        op, ("reduce",), {"out": target}, inputs, arguments, groups, code=code, types=types
    )
    if parts > 1:
        yield from reduce(op, out, x, target) if gives_position else reduce(op, out, target)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
