"""Curves on labelled axes, which grow from step to step."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edutensor.viz.scene import Point, Scene, colors, measure, since


class Curve(NamedTuple):
    """`name` is for the hover text."""

    name: str
    values: Sequence[float]
    color: str


def reading(value: float, unit: str) -> str:
    return f"{value:.1f}%" if unit == "%" else f"{value:.3g}"


def _ticks(low: float, high: float, most: int, factors: Sequence[float]) -> list[float]:
    """Round numbers that cover a range in about `most` intervals."""
    least = max((high - low) / most, 1e-300)
    unit = 10.0 ** math.floor(math.log10(least))
    gap = next((unit * factor for factor in factors if unit * factor >= least), 10 * unit)
    first = math.floor(low / gap)
    return [gap * n for n in range(first, max(math.ceil(high / gap), first + 1) + 1)]


def _heights(values: Sequence[float], log: bool) -> NDArray[np.float64]:
    """NaN stands for a value that has no place on the axis."""
    ys = np.array(values, dtype=float)
    ys[~np.isfinite(ys) | (log & (ys <= 0))] = np.nan
    return np.log10(ys) if log else ys.clip(-1e300, 1e300)


def _axis(known: NDArray[np.float64], unit: str, log: bool) -> dict[float, str]:
    """The heights of the grid lines, with their labels."""
    if not log:
        low, high = known.min(initial=0), known.max(initial=100 if unit == "%" else 0)
        ticks = _ticks(low, high if high > low else 1, 4, (1, 2, 2.5, 5, 10))
        return {tick: f"{tick:.4g}{unit}" for tick in ticks}
    low, high = (math.floor(known.min()), math.ceil(known.max())) if known.size else (0, 1)
    high = max(high, low + 1)
    powers = map(round, _ticks(low, max(high, low + 5), 5, (1, 2, 5, 10)))
    needed = [power for below, power in pairwise([-math.inf, *powers]) if below < high]
    between = [(factor, n) for n in needed[:-1] for factor in (2, 5) if high - low <= 2]
    return {
        n + math.log10(factor): f"{factor * 10.0**n:g}" if -3 <= n <= 4 else f"{factor}e{n}"
        for factor, n in [*((1, n) for n in needed), *between]
    }


def _outline(points: list[Point]) -> list[Point]:
    """Of many points within a pixel's width, the ends and the extremes give the same line."""
    kept = []
    for _, group in groupby(points, key=lambda point: round(point[0])):
        near = list(group)
        ends = {near[0], min(near, key=lambda p: p[1]), max(near, key=lambda p: p[1]), near[-1]}
        kept += sorted(ends)
    return kept


def draw_curves(
    width: float,
    *,
    height: float,
    curves: Sequence[Curve],
    stops: Sequence[int],
    unit: str,
    log: bool,
) -> Scene:
    """At each step the curves reach as far as that step's entry in `stops`. A value that is not
    finite, or not positive on a logarithmic axis, leaves a gap."""
    scene, heights = Scene(width, height), [_heights(curve.values, log) for curve in curves]
    every = np.concatenate([[], *heights])
    axis = _axis(every[~np.isnan(every)], unit, log)
    left = 10 + max(44, *map(measure, axis.values()))
    top, right, bottom = 9, width - 26, height - 26
    low, high, last = min(axis), max(axis), max([2, *map(len, heights)])

    def place(point: int, value: float) -> Point:
        rise = (value - low) / (high - low)
        return left + (right - left) * point / (last - 1), bottom - (bottom - top) * rise

    for tick, text in axis.items():
        _, y = place(0, tick)
        scene.line([(left, y), (right, y)], color=colors.FAINT, thickness=1)
        scene.text(left - 8, y, text, color=colors.MUTED, align="right")
    most = min(6, int((right - left) // (measure(str(last)) + 30)))
    counts = _ticks(0, max(last, most), most, (1, 2, 5, 10))
    for count in {1, *(int(count) for count in counts if 1 + last / 12 < count <= last)}:
        scene.text(
            place(count - 1, 0)[0], bottom + 16, str(count), color=colors.MUTED, align="center"
        )

    for curve, array in zip(curves, heights, strict=True):
        ys = array.tolist()
        reached = [min(stop, len(ys) - 1) for stop in stops if ys]
        for step, (start, stop) in enumerate(pairwise([0, *reached])):
            for is_gap, points in groupby(
                range(start, stop + 1), key=lambda at: math.isnan(ys[at])
            ):
                if not is_gap:
                    line = _outline([place(point, ys[point]) for point in points])
                    scene.line(line, color=curve.color, thickness=2.5, steps=since(step))
            if not math.isnan(ys[stop]):
                x, y = place(stop, ys[stop])
                scene.box(x - 5, y - 5, 10, 10, fill=curve.color, radius=5, steps=step)
                hover = f"point {stop + 1}: {curve.name} {reading(curve.values[stop], unit)}"
                scene.box(x - 7, y - 7, 14, 14, steps=since(step), hover=hover)
    return scene
