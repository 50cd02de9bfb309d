"""Each module's cost as a table, and as a point under a roofline.

A module with few FLOPs for each byte lies under the slope, where memory is the limit. One with many
lies under the flat part, where arithmetic is. The roof is the best that any one kernel reached.
"""

import math
from collections.abc import Sequence
from typing import Any

from edutensor.recording.units import size_text, time_text
from edutensor.viz.captions.names import draw_name
from edutensor.viz.scene import Point, Scene, colors
from edutensor.viz.timeline_view.costs import Costs

_LEFT, _RIGHT, _HEIGHT = 600.0, 936.0, 200


def metric(number: float) -> str:
    """`1.5 G` for 1,500,000,000."""
    power = min(max(int(math.log10(number) // 3), 0), 5) if number > 0 else 0
    return f"{float(f'{number / 1000**power:.3g}'):g} {' kMGTP'[power]}".strip()


def draw_costs(scene: Scene, costs: Costs, events: Sequence[int], top: float) -> float:
    """`events` has each step's event, whose module is marked. Returns the y of the bottom."""
    scene.line([(16, top), (944, top)], color=colors.FAINT, thickness=1)
    scene.text(16, top + 18, f"By module, on {costs.device}", size=15, bold=True, width=250)
    for x, heading in ((330, "" if costs.is_meta else "time"), (420, "FLOPs"), (510, "bytes")):
        scene.text(x, top + 18, heading, bold=True, align="right")
    most = max(1, *(cost.flops for cost in costs.by_module.values()))
    for row, (name, cost) in enumerate(costs.by_module.items()):
        y = top + 42 + 21 * row
        if steps := [step for step, at in enumerate(events) if costs.row_of.get(at) == name]:
            scene.box(12, y - 10, 504, 20, fill=colors.MARKER, radius=4, steps=steps)
        scene.text(16, y, _letter(row), bold=True, color=colors.SERIES[3])
        draw_name(scene, 36, y, name, 206)
        time = "" if costs.is_meta else time_text(cost.seconds)
        figures = time, metric(cost.flops), size_text(cost.nbytes)
        for x, text in zip((330, 420, 510), figures, strict=True):
            scene.text(x, y, text, align="right", width=84)
        if costs.is_meta:
            width, hover = max(1, 400 * cost.flops / most), f"{cost.flops:,} FLOPs"
            scene.box(536, y - 8, width, 16, fill=colors.SERIES[3], hover=hover)
    bottom = top + 42 + 21 * len(costs.by_module)
    if costs.is_meta:
        scene.text(536, top + 18, "FLOPs, to scale", bold=True)
    if costs.is_meta or not costs.best_rate or not costs.best_bandwidth:
        return bottom
    _draw_roofline(scene, costs, top + 40)
    return max(bottom, top + 40 + _HEIGHT + 44)


def _letter(row: int) -> str:
    return chr(ord("A") + row)


def _draw_roofline(scene: Scene, costs: Costs, top: float) -> None:
    """Both axes are logarithmic, so all of this is in powers of ten."""
    points = {
        _letter(row): (math.log10(x.flops / x.nbytes), math.log10(x.flops / x.seconds))
        for row, x in enumerate(costs.by_module.values())
        if x.flops and x.nbytes and x.seconds > 0
    }
    flat, slope = math.log10(costs.best_rate), math.log10(costs.best_bandwidth)
    xs = [flat - slope, *(x for x, _ in points.values())]
    x0, x1 = math.floor(min(xs) - 0.1), math.ceil(max(xs) + 0.1)
    y0 = math.floor(min(slope + x0, *(y - 0.1 for _, y in points.values()), flat))
    y1, bottom = math.ceil(flat + 0.05), top + _HEIGHT

    def place(x: float, y: float) -> Point:
        across, up = (x - x0) / (x1 - x0), (y - y0) / (y1 - y0)
        return _LEFT + (_RIGHT - _LEFT) * across, bottom - _HEIGHT * up

    scene.text(_LEFT - 60, top - 22, "Roofline: FLOPs per second", size=15, bold=True)
    label: dict[str, Any] = {"size": 13, "color": colors.MUTED}
    for y in range(y0, y1 + 1, math.ceil((y1 - y0) / 6)):
        scene.line([place(x0, y), place(x1, y)], color=colors.FAINT, thickness=1)
        scene.text(_LEFT - 6, place(x0, y)[1], metric(10.0**y), align="right", width=60, **label)
    for x in range(x0, x1 + 1, math.ceil((x1 - x0) / 5)):
        scene.text(place(x, y0)[0], bottom + 14, f"{10.0**x:g}", align="center", **label)
    scene.text((_LEFT + _RIGHT) / 2, bottom + 32, "FLOPs per byte", align="center", **label)
    hover = (
        f"The best kernels here: {metric(costs.best_rate)} FLOPs a second, and "
        f"{size_text(costs.best_bandwidth)} a second."
    )
    roof = [place(x0, slope + x0), place(flat - slope, flat), place(x1, flat)]
    scene.line(roof, color=colors.INK, thickness=2.5, hover=hover)
    taken: list[Point] = []
    for letter, point in points.items():
        across, up = place(*point)
        scene.box(across - 4, up - 4, 8, 8, fill=colors.SERIES[3], radius=4, hover=letter)
        spots = [(across + dx, up + dy) for dy in (12, -12, 27) for dx in (0, 14, -14, 28, -28)]
        free = (
            a for a in spots if all(max(abs(a[0] - b[0]), abs(a[1] - b[1])) >= 14 for b in taken)
        )
        if spot := next(
            (a for a in free if _LEFT + 4 < a[0] < _RIGHT and top < a[1] < bottom - 4), None
        ):
            taken.append(spot)
            scene.text(*spot, letter, size=13, bold=True, color=colors.SERIES[3], align="center")
