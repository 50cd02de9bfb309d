"""Buffers as rectangles: as wide as they live, as high as they are large, and at their address."""

from typing import NamedTuple

from edutensor.capturing.program import Program
from edutensor.recording.units import size_text
from edutensor.viz.program_view.listing import call_text, line_text
from edutensor.viz.scene import Scene, colors, tint

_LEFT, _RIGHT, _MOST = 100.0, 930.0, 600
_COLORS = {"temporary": colors.SERIES[3], "result": colors.SERIES[0]}


class Allocation(NamedTuple):
    buffer: int
    first: int
    last: int
    start: int
    nbytes: int


def allocations(program: Program, planned: bool) -> list[Allocation]:
    """Each buffer above the last, or as planned: in the arenas, or above them in a result."""
    starts: dict[object, int] = {}
    top, found = 0, []
    spans = {n: x for n, x in program.lifetimes().items() if program.buffers[n].role != "input"}
    own = {n: program.buffers[n].nbytes for n in spans if not planned or n not in program.places}
    for owner, nbytes in [*(program.arenas().items() if planned else ()), *own.items()]:
        starts[owner], top = top, top + nbytes
    for number, (first, last) in spans.items():
        device, nbytes, role = program.buffers[number]
        if number in own:
            start = starts[number]
        else:
            result, offset = program.places[number]
            start = starts[device if result is None else result] + offset
        end = len(program.launches) - 1 if role == "result" else last
        found.append(Allocation(number, first, end, start, nbytes))
    return found


def height_of(found: list[Allocation]) -> int:
    return max((x.start + x.nbytes for x in found), default=0)


def draw(
    scene: Scene, program: Program, planned: bool, top: float, bottom: float, step: int
) -> None:
    found, base = allocations(program, planned), bottom - 44
    total, unit = height_of(found), (_RIGHT - _LEFT) / max(1, len(program.launches))
    scale = (base - top - 8) / max(1, total)
    scene.line([(_LEFT, top), (_LEFT, base), (_RIGHT, base)], steps=step)
    for y, text in ((top + 8, size_text(total)), (base, "0 B")):
        scene.text(_LEFT - 8, y, text, align="right", color=colors.MUTED, steps=step)
    axis = f"launches 1 to {len(program.launches):,} →"
    scene.text(_LEFT, base + 18, axis, color=colors.MUTED, steps=step)
    for x in sorted(found, key=lambda x: -x.nbytes)[:_MOST]:
        color, maker = _COLORS[program.buffers[x.buffer].role], program.launches[x.first]
        # A buffer is made late in its first launch, which may write over one that it has read.
        left, right = _LEFT + unit * (x.first + 0.5), _LEFT + unit * (x.last + 0.5)
        if x.first == x.last or program.buffers[x.buffer].role == "result":
            right += unit / 2
        height = max(1.0, x.nbytes * scale)
        y = base - x.start * scale - height
        hover = f"b{x.buffer}, {size_text(x.nbytes)}\n{call_text(maker)}\n{line_text(maker)}"
        scene.box(
            left,
            y,
            right - left,
            height,
            fill=tint(color, 0.35),
            edge=color,
            thickness=1,
            steps=step,
            hover=hover,
        )
        if height >= 15 and right - left >= 44:
            label = f"b{x.buffer}"
            scene.text(left + 5, y + height / 2, label, size=12, steps=step, hover=hover)
    for x_at, (role, color) in zip((600, 730), _COLORS.items(), strict=True):
        scene.box(x_at, base + 11, 14, 14, fill=tint(color, 0.35), edge=color, steps=step)
        scene.text(x_at + 20, base + 18, role, steps=step)
