"""One device's bytes through a recording as a stacked chart, with the figures beside it."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from edutensor.recording.units import size_text
from edutensor.viz.captions.event_groups import runs, subsample
from edutensor.viz.captions.names import draw_name
from edutensor.viz.memory_view.footprint import SHARES, Footprint
from edutensor.viz.scene import Point, Scene, colors, device_color, tint

LEFT, _RIGHT = 92.0, 626.0  # of the chart
_PANEL, END = 650.0, 944.0  # of the figures beside it
SHARE_COLORS = list(SHARES.values())
_COLUMNS = 360


def draw_chart(
    scene: Scene, each: Footprint, moments: list[int], top: float, bottom: float
) -> None:
    """The stacked shares, with a cursor at each step's moment."""
    name, end, peak = each.device.name, len(each.allocated), each.allocated[each.peak]
    used = scene.badge(16, top + 13, name, device_color(name), size=15, width=170)
    # Memory that never changes, such as a data set, would flatten all that does.
    base = each.unchanging() if sum(each.unchanging().values()) > 0.7 * peak else {}
    floor = sum(base.values())
    fits = each.reserved.max() - floor <= 4 * (peak - floor)
    ceiling = max(peak, each.reserved.max() if fits else 0, floor + 1)
    note = f"peak {size_text(peak)}" + (f"; the axis starts at {size_text(floor)}" if floor else "")
    note += "" if fits else "; reserved is above it"
    scene.text(26 + used, top + 13, note, size=15, bold=True, width=_RIGHT - 26 - used)
    top += 34

    def x_of(moment: float) -> float:
        return LEFT + (_RIGHT - LEFT) * moment / end

    def y_of(nbytes: float) -> float:
        return bottom - (bottom - top) * min(max((nbytes - floor) / max(ceiling - floor, 1), 0), 1)

    edges = np.unique(np.linspace(0, end, _COLUMNS + 1).round().astype(int))
    picks = [a + int(each.allocated[a:b].argmax()) for a, b in pairwise(edges)]

    def stairs(values: NDArray[np.float64]) -> list[Point]:
        levels = runs(y_of(value) for value in values[picks])
        return [(x_of(edges[i]), y) for y, span in levels for i in (span.start, span.stop)]

    walks = subsample(each.log.passes, 60, lambda walk: False)
    for walk in walks:
        x, width = x_of(walk.start + 1), x_of(walk.stop + 1) - x_of(walk.start + 1)
        scene.box(
            x, top, width, bottom - top, fill=tint(colors.GRADIENT, 0.08), hover="the backward pass"
        )
    above = [series - base.get(share, 0) for share, series in enumerate(each.shares)]
    stack = np.cumsum([np.full(end, floor), *above], axis=0)
    for share, (title, color) in enumerate(SHARES.items()):
        if above[share].any():
            outline = stairs(stack[share + 1]) + stairs(stack[share])[::-1]
            scene.polygon(outline, fill=color, hover=title)
    if fits and (each.reserved != each.allocated).any():
        scene.line(stairs(each.reserved), color=colors.INK, dashed=True, hover="reserved")
    scene.line([(LEFT, top), (LEFT, bottom), (_RIGHT, bottom)])
    reached = 40 + scene.text(LEFT, bottom + 13, "time →", size=13, color=colors.MUTED) + LEFT
    for walk in walks:
        if reached < (x := x_of((walk.start + walk.stop) / 2 + 1)) < _RIGHT - 24:
            scene.text(x, bottom + 13, "backward", size=13, color=colors.GRADIENT, align="center")
            reached = x + 80
    for nbytes, y in ((ceiling, top + 4), (floor, bottom - 5)):
        scene.text(
            LEFT - 8, y, size_text(nbytes), size=13, color=colors.MUTED, align="right", width=80
        )
    x, y = x_of(each.peak + 0.5), y_of(peak)
    scene.polygon([(x, y), (x - 6, y - 9), (x + 6, y - 9)], fill=colors.ERROR, hover="the peak")
    for moment, steps in runs(moments):
        x = x_of(moment + 0.5)
        scene.line([(x, top), (x, bottom + 5)], color=colors.MARKER, thickness=6, steps=steps)
        scene.line([(x, top), (x, bottom + 5)], color=colors.INK, thickness=2, steps=steps)


def draw_figures(
    scene: Scene,
    each: Footprint,
    moments: list[int],
    top: float,
    largest: list[tuple[str, int, int]],
) -> None:
    """The chart's legend, with the bytes at each step. Each block is a name, share and size."""
    y = top + 13
    rows: list[tuple[str, str | None, NDArray[np.float64]]] = [("live", None, each.allocated)]
    rows += [
        (t, c, series)
        for (t, c), series in zip(SHARES.items(), each.shares, strict=True)
        if series.any()
    ][::-1]
    rows += [("reserved", None, each.reserved)]
    for title, color, series in rows:
        if color:
            scene.box(_PANEL, y - 7, 14, 14, fill=color, radius=3)
        elif title == "reserved":
            scene.line([(_PANEL, y), (_PANEL + 16, y)], color=colors.INK, dashed=True)
        scene.text(_PANEL + 22, y, title, bold=title == "live")
        for text, steps in runs(map(size_text, series[moments])):
            scene.text(END, y, text, bold=title == "live", align="right", width=100, steps=steps)
        y += 20
    if largest:
        scene.line([(_PANEL, y - 4), (END, y - 4)], color=colors.FAINT, thickness=1)
        scene.text(_PANEL, y + 10, "Largest blocks at the peak", bold=True)
    for name, share, nbytes in largest:
        y += 20
        scene.box(_PANEL, y + 3, 14, 14, fill=SHARE_COLORS[share], radius=3)
        used = scene.text(END, y + 10, size_text(nbytes), align="right", width=100)
        draw_name(scene, _PANEL + 22, y + 10, name, END - _PANEL - 32 - used)
