"""A curve on labelled axes, which grows from step to step."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from edutensor.viz.scene import Point, Scene, colors, since
from edutensor.viz.scene.marks import Bounds


def _ticks(low: float, high: float, most: int, factors: Sequence[float]) -> list[float]:
    """Round numbers that cover a range in about `most` intervals."""
    least = max((high - low) / most, 1e-300)
    unit = 10.0 ** math.floor(math.log10(least))
    gap = next((unit * factor for factor in factors if unit * factor >= least), 10 * unit)
    first = math.floor(low / gap)
    return [gap * n for n in range(first, max(math.ceil(high / gap), first + 1) + 1)]


def draw_curve(
    scene: Scene,
    frame: Bounds,
    title: str,
    values: Sequence[float],
    stops: Sequence[int],
    color: str,
    unit: str = "",
) -> None:
    """At each step the curve reaches as far as that step's entry in `stops`. A value that is not
    finite leaves a gap."""
    left, top, right, bottom = frame
    ys = np.array(values, dtype=float).clip(-1e300, 1e300)
    known = np.isfinite(values)
    low, high = ys[known].min(initial=0), ys[known].max(initial=100 if unit == "%" else 0)
    ticks = _ticks(low, high if high > low else 1, 4, (1, 2, 2.5, 5, 10))
    last = max(len(values), 2)

    def place(point: int, value: float) -> Point:
        rise = (value - ticks[0]) / (ticks[-1] - ticks[0])
        return left + (right - left) * point / (last - 1), bottom - (bottom - top) * rise

    for tick in ticks:
        _, y = place(0, tick)
        scene.line([(left, y), (right, y)], color=colors.FAINT, thickness=1)
        scene.text(
            left - 8, y, f"{tick:.4g}{unit}", color=colors.MUTED, align="right", width=left - 8
        )
    counts = _ticks(0, max(last, 6), 6, (1, 2, 5, 10))
    for count in {1, *(int(count) for count in counts if 1 + last / 12 < count <= last)}:
        x, _ = place(count - 1, 0)
        scene.text(x, bottom + 16, str(count), color=colors.MUTED, align="center")

    end = left + 10 + scene.text(left, top - 22, title, size=17, bold=True)
    for step, (start, stop) in enumerate(pairwise([0, *stops])):
        for finite, points in groupby(range(start, stop + 1), key=lambda point: known[point]):
            if finite:
                line = [place(point, ys[point]) for point in points]
                scene.line(line, color=color, thickness=2.5, steps=since(step))
        reading = f"{values[stop]:.1f}%" if unit == "%" else f"{values[stop]:.3g}"
        if known[stop]:
            x, y = place(stop, ys[stop])
            scene.box(x - 5, y - 5, 10, 10, fill=color, radius=5, steps=step)
            hover = f"point {stop + 1}: {title} {reading}"
            scene.box(x - 7, y - 7, 14, 14, steps=since(step), hover=hover)
        if known[stop] or not unit:
            ink = color if known[stop] else colors.ERROR
            scene.text(end, top - 22, reading, size=17, bold=True, color=ink, steps=step)
