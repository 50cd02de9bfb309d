"""One device's bytes through a recording as a stacked chart, with the figures beside it."""

from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from edutensor.recording.units import size_text
from edutensor.viz.captions.event_groups import runs, subsample
from edutensor.viz.captions.names import name_span
from edutensor.viz.memory_view.footprint import SHARES, Footprint
from edutensor.viz.panels.frames import changing, device_badge
from edutensor.viz.scene import Point, Scene, colors, tint
from edutensor.viz.scene.blocks import MEDIUM, NARROW, Block, Chart, Column, Row, Span, Table, Text

SHARE_COLORS = list(SHARES.values())
_LEFT, _TOP = 76.0, 10.0
_COLUMN = 2  # pixels


def chart(each: Footprint, moments: list[int], height: int) -> Column:
    """The stacked shares, with a cursor at each step's moment."""
    peak = each.allocated[each.peak]
    # Memory that never changes, such as a data set, would flatten all that does.
    base = each.unchanging() if sum(each.unchanging().values()) > 0.7 * peak else {}
    floor = sum(base.values())
    fits = each.reserved.max() - floor <= 4 * (peak - floor)
    ceiling = max(peak, each.reserved.max() if fits else 0, floor + 1)
    note = f"peak {size_text(peak)}" + (f"; the axis starts at {size_text(floor)}" if floor else "")
    note += "" if fits else "; reserved is above it"
    title = Text(device_badge(each.device.name), Span(note, bold=True), size=15)
    draw = partial(_draw, each, moments, base, ceiling, fits, height)
    return Column([title, Chart(draw, (NARROW, MEDIUM))], width=MEDIUM - 40, grow=2)


def _draw(
    each: Footprint,
    moments: list[int],
    base: dict[int, float],
    ceiling: float,
    shows_reserved: bool,
    height: int,
    width: float,
) -> Scene:
    """`base` has the bytes of each share that lie below the axis."""
    end, floor, right = len(each.allocated), sum(base.values()), width - 8
    top, bottom = _TOP, _TOP + height
    scene = Scene(width, bottom + 22)

    def x_of(moment: float) -> float:
        return _LEFT + (right - _LEFT) * moment / end

    def y_of(nbytes: float) -> float:
        return bottom - (bottom - top) * min(max((nbytes - floor) / max(ceiling - floor, 1), 0), 1)

    edges = np.unique(np.linspace(0, end, int(right - _LEFT) // _COLUMN + 1).round().astype(int))
    picks = [a + int(each.allocated[a:b].argmax()) for a, b in pairwise(edges)]
    xs = list(map(x_of, edges.tolist()))

    def stairs(values: NDArray[np.float64]) -> list[Point]:
        levels = runs(values[picks].tolist())
        return [(xs[i], y_of(level)) for level, span in levels for i in (span.start, span.stop)]

    walks = subsample(each.log.passes, 60, lambda walk: False)
    for walk in walks:
        x, length = x_of(walk.start + 1), x_of(walk.stop + 1) - x_of(walk.start + 1)
        scene.box(
            x, top, length, height, fill=tint(colors.GRADIENT, 0.08), hover="the backward pass"
        )
    above = [series - base.get(share, 0) for share, series in enumerate(each.shares)]
    stack = np.cumsum([np.full(end, floor), *above], axis=0)
    for share, (title, color) in enumerate(SHARES.items()):
        if above[share].any():
            outline = stairs(stack[share + 1]) + stairs(stack[share])[::-1]
            scene.polygon(outline, fill=color, hover=title)
    if shows_reserved and (each.reserved != each.allocated).any():
        scene.line(stairs(each.reserved), color=colors.INK, dashed=True, hover="reserved")
    scene.line([(_LEFT, top), (_LEFT, bottom), (right, bottom)])
    reached = 40 + scene.text(_LEFT, bottom + 13, "time →", size=13, color=colors.MUTED) + _LEFT
    for walk in walks:
        if reached < (x := x_of((walk.start + walk.stop) / 2 + 1)) < right - 26:
            scene.text(x, bottom + 13, "backward", size=13, color=colors.GRADIENT, align="center")
            reached = x + 80
    for nbytes, y in ((ceiling, top + 4), (floor, bottom - 5)):
        scene.text(
            _LEFT - 8, y, size_text(nbytes), size=13, color=colors.MUTED, align="right", width=68
        )
    x, y = x_of(each.peak + 0.5), y_of(each.allocated[each.peak])
    scene.polygon([(x, y), (x - 6, y - 9), (x + 6, y - 9)], fill=colors.ERROR, hover="the peak")
    for moment, steps in runs(moments):
        x = x_of(moment + 0.5)
        scene.line([(x, top), (x, bottom + 5)], color=colors.MARKER, thickness=6, steps=steps)
        scene.line([(x, top), (x, bottom + 5)], color=colors.INK, thickness=2, steps=steps)
    return scene


def figures(each: Footprint, moments: list[int], largest: list[tuple[str, int, int]]) -> Column:
    """The chart's legend, with the bytes at each step. Each block is a name, share and size."""
    series = [(Span("live", bold=True), each.allocated)]
    shares = zip(SHARES.items(), each.shares, strict=True)
    series += [(Span(title, key=color), x) for (title, color), x in shares if x.any()][::-1]
    series += [(Span("- - reserved"), each.reserved)]
    rows = [
        Row([title, changing(map(size_text, x[moments].tolist()), bold=title.bold)])
        for title, x in series
    ]
    blocks: list[Block] = [Table("wr", rows, dense=True)]
    if largest:
        rows = [
            Row([name_span(name, 210, key=SHARE_COLORS[share]), size_text(nbytes)])
            for name, share, nbytes in largest
        ]
        blocks.append(Table("wr", rows, ["Largest blocks at the peak", ""], dense=True))
    return Column(blocks, width=290, grow=1)
