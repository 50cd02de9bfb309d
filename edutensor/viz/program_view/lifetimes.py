"""Buffers as rectangles: as wide as they live, as high as they are large, and at their address."""

from functools import partial
from typing import NamedTuple

from edutensor.capturing.program import Program
from edutensor.recording.units import size_text
from edutensor.viz.panels.frames import legend
from edutensor.viz.program_view.listing import call_text, line_text
from edutensor.viz.scene import Scene, colors, tint
from edutensor.viz.scene.blocks import Block, Chart

_LEFT, _MOST = 80.0, 600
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


def chart(program: Program, planned: bool) -> list[Block]:
    found = allocations(program, planned)
    hovers = {}
    for x in sorted(found, key=lambda x: -x.nbytes)[:_MOST]:
        maker = program.launches[x.first]
        hovers[x] = f"b{x.buffer}, {size_text(x.nbytes)}\n{call_text(maker)}\n{line_text(maker)}"
    keys = legend((role, tint(color, 0.35)) for role, color in _COLORS.items())
    return [Chart(partial(_draw, program, height_of(found), hovers)), keys]


def _draw(program: Program, total: int, hovers: dict[Allocation, str], width: float) -> Scene:
    top, base, end = 2, min(370, 0.8 * width), width - 4
    scene, unit = Scene(width, base + 28), (end - _LEFT) / max(1, len(program.launches))
    scale = (base - top - 8) / max(1, total)
    scene.line([(_LEFT, top), (_LEFT, base), (end, base)])
    for y, text in ((top + 8, size_text(total)), (base, "0 B")):
        scene.text(_LEFT - 8, y, text, align="right", color=colors.MUTED)
    has_others = any(not x.is_kernel for x in program.launches)
    steps = "launches and host steps" if has_others else "launches"
    axis = f"{steps} 1 to {len(program.launches):,} →"
    scene.text(_LEFT, base + 18, axis, color=colors.MUTED)
    for x, hover in hovers.items():
        color = _COLORS[program.buffers[x.buffer].role]
        # A buffer is made late in its first launch, which may write over one that it has read.
        left, right = _LEFT + unit * (x.first + 0.5), _LEFT + unit * (x.last + 0.5)
        if x.first == x.last or program.buffers[x.buffer].role == "result":
            right += unit / 2
        height = max(1.0, x.nbytes * scale)
        y = base - x.start * scale - height
        frame = left, y, right - left, height
        scene.box(*frame, fill=tint(color, 0.35), edge=color, thickness=1, hover=hover)
        if height >= 15 and right - left >= 44:
            label = f"b{x.buffer}"
            scene.text(left + 5, y + height / 2, label, size=12, hover=hover)
    return scene
