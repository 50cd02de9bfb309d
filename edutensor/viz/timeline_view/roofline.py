"""Each module's cost as a table, and as a point under a roofline.

A module with few FLOPs for each byte lies under the slope, where memory is the limit. One with many
lies under the flat part, where arithmetic is. The roof is the best that any one kernel reached.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from edutensor.recording.units import size_text, time_text
from edutensor.viz.panels.frames import heading
from edutensor.viz.scene import Point, Scene, colors
from edutensor.viz.scene.blocks import (
    NARROW,
    Block,
    Cell,
    Column,
    Meter,
    Panels,
    Row,
    Span,
    Table,
    Text,
)
from edutensor.viz.timeline_view.costs import Costs

_LEFT, _RIGHT, _TOP, _HEIGHT = 54.0, NARROW - 24.0, 8, 200


def metric(number: float) -> str:
    """`1.5 G` for 1,500,000,000."""
    power = min(max(int(math.log10(number) // 3), 0), 5) if number > 0 else 0
    return f"{float(f'{number / 1000**power:.3g}'):g} {' kMGTP'[power]}".strip()


def cost_panels(costs: Costs, events: Sequence[int]) -> Panels:
    """`events` has each step's event, whose module is marked."""
    most, rows = max(1, *(cost.flops for cost in costs.by_module.values())), []
    for row, (name, cost) in enumerate(costs.by_module.items()):
        title = Text(Span(_letter(row), bold=True, color=colors.SERIES[3]), name)
        figures = metric(cost.flops), size_text(cost.nbytes)
        cells: list[Cell] = [title, time_text(cost.seconds), *figures]
        if costs.is_meta:
            meter = Meter(cost.flops / most, colors.SERIES[3], hover=f"{cost.flops:,} FLOPs")
            cells = [name, *figures, meter]
        rows.append(Row(cells, [at for at, x in enumerate(events) if costs.row_of.get(x) == name]))
    first = f"By module, on {costs.device}"
    if costs.is_meta:
        return Panels([Column([Table("lrrw", rows, [first, "FLOPs", "bytes", "FLOPs, to scale"])])])
    columns = [Column([Table("wrrr", rows, [first, "time", "FLOPs", "bytes"])], width=400)]
    if costs.best_rate and costs.best_bandwidth:
        roofline: list[Block] = [heading("Roofline: FLOPs per second"), _roofline(costs)]
        columns.append(Column(roofline, width=NARROW, grow=0))
    return Panels(columns)


def _letter(row: int) -> str:
    return chr(ord("A") + row)


def _roofline(costs: Costs) -> Scene:
    """Both axes are logarithmic, so all of this is in powers of ten."""
    scene = Scene(NARROW, _TOP + _HEIGHT + 42)
    points = {
        _letter(row): (math.log10(x.flops / x.nbytes), math.log10(x.flops / x.seconds))
        for row, x in enumerate(costs.by_module.values())
        if x.flops and x.nbytes and x.seconds > 0
    }
    flat, slope = math.log10(costs.best_rate), math.log10(costs.best_bandwidth)
    xs = [flat - slope, *(x for x, _ in points.values())]
    x0, x1 = math.floor(min(xs) - 0.1), math.ceil(max(xs) + 0.1)
    y0 = math.floor(min(slope + x0, *(y - 0.1 for _, y in points.values()), flat))
    y1, bottom = math.ceil(flat + 0.05), _TOP + _HEIGHT

    def place(x: float, y: float) -> Point:
        across, up = (x - x0) / (x1 - x0), (y - y0) / (y1 - y0)
        return _LEFT + (_RIGHT - _LEFT) * across, bottom - _HEIGHT * up

    label: dict[str, Any] = {"size": 13, "color": colors.MUTED}
    for y in range(y0, y1 + 1, math.ceil((y1 - y0) / 6)):
        scene.line([place(x0, y), place(x1, y)], color=colors.FAINT, thickness=1)
        scene.text(_LEFT - 6, place(x0, y)[1], metric(10.0**y), align="right", width=48, **label)
    for x in range(x0, x1 + 1, math.ceil((x1 - x0) / 5)):
        scene.text(place(x, y0)[0], bottom + 14, f"{10.0**x:g}", align="center", **label)
    scene.text((_LEFT + _RIGHT) / 2, bottom + 32, "FLOPs per byte", align="center", **label)
    hover = (
        f"The best kernels here: {metric(costs.best_rate)} FLOPs a second, and "
        f"{size_text(costs.best_bandwidth)} a second."
    )
    roof = [place(x0, slope + x0), place(flat - slope, flat), place(x1, flat)]
    scene.line(roof, color=colors.INK, thickness=2.5, hover=hover)
    _draw_dots(scene, {letter: place(*point) for letter, point in points.items()}, roof)
    return scene


def _draw_dots(scene: Scene, dots: dict[str, Point], roof: list[Point]) -> None:
    """Each letter takes the nearest free place under the roof, on its own side of a cluster. In a
    cluster, a line joins it to its dot."""
    color, taken = colors.SERIES[3], list(dots.values())
    xs, ys = zip(*roof, strict=True)
    for letter, dot in dots.items():
        scene.box(dot[0] - 4, dot[1] - 4, 8, 8, fill=color, radius=4, hover=letter)
        others = [other for other in dots.values() if other is not dot]
        spots = [
            (dot[0] + reach * math.sin(angle), dot[1] + reach * math.cos(angle))
            for reach in range(14, 70, 7)
            for angle in (turn * math.pi / 8 for turn in range(16))
        ]
        lead = {
            (x, y): min((math.dist(other, (x, y)) for other in others), default=math.inf)
            - math.dist(dot, (x, y))
            for x, y in spots
            if _LEFT + 4 < x < _RIGHT
            and np.interp(x, xs, ys) + 12 < y < _TOP + _HEIGHT - 4
            and all(abs(x - a) >= 12 or abs(y - b) >= 14 for a, b in taken)
        }
        if not lead:
            continue
        x, y = spot = max(lead, key=lambda spot: min(lead[spot], 0))
        taken.append(spot)
        scene.text(x, y, letter, size=13, bold=True, color=color, align="center")
        if lead[spot] < 5:
            share = 7 / math.dist(dot, spot)
            end = x + (dot[0] - x) * share, y + (dot[1] - y) * share
            scene.line([dot, end], color=colors.MUTED, thickness=1)
