"""A scene is a picture whose marks each know the steps at which they show.

Nothing in it moves or changes. A number that changes is several labels in one place, each shown
at its own steps, and that is why a browser can step through a scene by hiding and showing.
"""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edutensor.viz.scene.colors import INK, MUTED, tint
from edutensor.viz.scene.fonts import SIZE, fit, measure, printable, wrap
from edutensor.viz.scene.marks import (
    Align,
    Bounds,
    Image,
    Label,
    Mark,
    Segment,
    Shape,
    Shown,
    Target,
)

WIDTH = 960
"""The usual width of a scene. With a height of 480 it fits in JupyterLab at 1280×720."""

Point = tuple[float, float]
Steps = int | Iterable[int] | None
"""One step, any collection of steps, or None for all of them."""


def since(step: int) -> range:
    """This step and all that follow."""
    return range(step, sys.maxsize)


class Scene:
    """Marks in the order of painting. Every method takes `steps`, and `hover` for details."""

    def __init__(self, width: float = WIDTH, height: float = 480) -> None:
        self.width = width
        self.height = height
        self.marks: list[Mark] = []
        self.targets: list[Target] = []
        self.focus: dict[int, Point] = {}
        """Where each step happens. A large scene that says so scrolls, and follows the steps."""
        self.sidebar = 0.0
        """Marks left of this stay in sight while the rest scrolls."""
        self.pinned = 0
        """This many marks, the last ones, stay at the top while the rest scrolls down."""
        self.narrow: Callable[[], Scene] | None = None
        """Draws what lies right of the sidebar again, with the same targets, for a narrow frame."""

    def target(
        self, frame: Bounds, label: str, shown: Steps = None, hover: str | None = None, **more: Any
    ) -> None:
        """A place to click, at the steps `shown`. `more` are the fields of a `Target`."""
        self.targets.append(Target(shown_at(shown, hover), frame, label, **more))

    def shape(
        self,
        outline: list[Segment],
        *,
        fill: str | None = None,
        edge: str | None = None,
        thickness: float = 1.5,
        dashed: bool = False,
        steps: Steps = None,
        hover: str | None = None,
    ) -> None:
        """Any outline."""
        self.marks.append(Shape(shown_at(steps, hover), outline, fill, edge, thickness, dashed))

    def box(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        *,
        fill: str | None = None,
        edge: str | None = None,
        thickness: float = 1.5,
        radius: float = 0,
        dashed: bool = False,
        steps: Steps = None,
        hover: str | None = None,
    ) -> None:
        """A rectangle, from its top left corner. A large `radius` makes a pill or a dot."""
        outline = _rectangle(x, y, x + width, y + height, min(radius, width / 2, height / 2))
        self.marks.append(Shape(shown_at(steps, hover), outline, fill, edge, thickness, dashed))

    def polygon(
        self,
        points: Sequence[Point],
        *,
        fill: str | None = None,
        edge: str | None = None,
        steps: Steps = None,
        hover: str | None = None,
    ) -> None:
        """A closed shape with straight sides, such as the area under a curve."""
        outline: list[Segment] = [("M", (points[0],)), *(("L", (at,)) for at in points[1:])]
        self.shape([*outline, ("Z", ())], fill=fill, edge=edge, steps=steps, hover=hover)

    def line(
        self,
        points: Sequence[Point],
        *,
        color: str = MUTED,
        thickness: float = 1.5,
        dashed: bool = False,
        smooth: bool = False,
        steps: Steps = None,
        hover: str | None = None,
    ) -> None:
        """A line through the points. A `smooth` one passes each of them going up or down."""
        outline: list[Segment] = [("M", (points[0],))]
        for (x0, y0), (x1, y1) in pairwise(points):
            middle = (y0 + y1) / 2
            bend = smooth and x0 != x1
            outline.append(
                ("C", ((x0, middle), (x1, middle), (x1, y1))) if bend else ("L", ((x1, y1),))
            )
        self.marks.append(Shape(shown_at(steps, hover), outline, None, color, thickness, dashed))

    def arrow(
        self,
        points: Sequence[Point],
        *,
        color: str = MUTED,
        thickness: float = 1.5,
        dashed: bool = False,
        smooth: bool = False,
        steps: Steps = None,
        hover: str | None = None,
    ) -> None:
        """A line with a head, whose tip is the last point."""
        steps = _reusable(steps)
        (x0, y0), (x, y) = points[-2:]
        angle = math.atan2(y - y0, 0 if smooth else x - x0)
        length = 4.5 + 1.7 * thickness
        dx, dy = length * math.cos(angle), length * math.sin(angle)
        neck_x, neck_y = x - dx, y - dy
        self.line(
            [*points[:-1], (neck_x, neck_y)],
            color=color,
            thickness=thickness,
            dashed=dashed,
            smooth=smooth,
            steps=steps,
            hover=hover,
        )
        wings = [(neck_x + side * dy, neck_y - side * dx) for side in (0.55, -0.55)]
        self.polygon([(x, y), *wings], fill=color, steps=steps, hover=hover)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        *,
        size: float = SIZE,
        color: str = INK,
        bold: bool = False,
        mono: bool = False,
        align: Align = "left",
        width: float | None = None,
        steps: Steps = None,
        hover: str | None = None,
    ) -> float:
        """One line of text, with its middle at height `y`. Returns how wide it is.

        Text wider than `width` is cut short, and shows whole on hover.
        """
        text = printable(text)
        fitted = text if width is None else fit(text, width, size, bold=bold, mono=mono)
        shown = shown_at(steps, hover or (text if fitted != text else None))
        if fitted.strip():
            self.marks.append(Label(shown, x, y, fitted, size, color, bold, mono, align))
        return measure(fitted, size, bold=bold, mono=mono)

    def paragraph(
        self,
        x: float,
        y: float,
        width: float,
        text: str,
        *,
        size: float = SIZE,
        color: str = INK,
        mono: bool = False,
        lines: int | None = None,
        steps: Steps = None,
    ) -> float:
        """Text wrapped to a width, in at most `lines` lines, with its top at `y`. Returns the y
        of its bottom."""
        steps = _reusable(steps)
        rows = wrap(text, width, size, mono=mono)
        if lines is not None and len(rows) > lines:
            rows[lines - 1 :] = [" ".join(rows[lines - 1 :])]
        for row in rows:
            middle = y + 0.7 * size
            self.text(x, middle, row, size=size, color=color, mono=mono, width=width, steps=steps)
            y += 1.4 * size
        return y

    def badge(
        self,
        x: float,
        y: float,
        text: str,
        color: str,
        *,
        size: float = SIZE,
        width: float = 200,
        steps: Steps = None,
        hover: str | None = None,
    ) -> float:
        """A word in a coloured frame, such as a device's name, starting at `x` and with its
        middle at `y`. Returns how wide it is, which is `width` at most."""
        steps = _reusable(steps)
        inner = measure(fit(text, width - 16, size, bold=True), size, bold=True)
        self.box(
            x,
            y - 0.8 * size,
            inner + 16,
            1.6 * size,
            fill=tint(color, 0.3),
            edge=color,
            radius=6,
            steps=steps,
            hover=hover,
        )
        self.text(x + 8, y, text, size=size, bold=True, width=width - 16, steps=steps)
        return inner + 16

    def image(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        pixels: ArrayLike,
        *,
        steps: Steps = None,
        hover: str | None = None,
    ) -> None:
        """A grid of bytes of shape (rows, columns, 4): red, green, blue and opacity."""
        frame = (x, y, x + width, y + height)
        self.marks.append(Image(shown_at(steps, hover), frame, np.asarray(pixels, dtype=np.uint8)))


def _reusable(steps: Steps) -> Steps:
    return steps if steps is None or isinstance(steps, int | range) else list(steps)


def shown_at(steps: Steps, hover: str | None) -> Shown:
    if steps is None:
        steps = since(0)
    elif isinstance(steps, int | np.integer):
        steps = range(steps, steps + 1)
    if isinstance(steps, range) and steps.step == 1:
        return Shown((steps,), hover)
    # Along a run of consecutive steps, a step's distance from its rank stays the same.
    groups = groupby(enumerate(sorted(set(steps))), key=lambda pair: pair[1] - pair[0])
    runs = [[step for _, step in group] for _, group in groups]
    return Shown(tuple(range(run[0], run[-1] + 1) for run in runs), hover)


def _rectangle(x0: float, y0: float, x1: float, y1: float, r: float) -> list[Segment]:
    """The outline of a rectangle, whose corners are rounded off to a radius."""
    if r <= 0:
        sides: list[Segment] = [("L", (at,)) for at in ((x1, y0), (x1, y1), (x0, y1))]
        return [("M", ((x0, y0),)), *sides, ("Z", ())]
    h = 0.448 * r  # Where a cubic curve's handles must lie to trace a quarter circle.
    return [
        ("M", ((x0, y0 + r),)),
        ("C", ((x0, y0 + h), (x0 + h, y0), (x0 + r, y0))),
        ("L", ((x1 - r, y0),)),
        ("C", ((x1 - h, y0), (x1, y0 + h), (x1, y0 + r))),
        ("L", ((x1, y1 - r),)),
        ("C", ((x1, y1 - h), (x1 - h, y1), (x1 - r, y1))),
        ("L", ((x0 + r, y1),)),
        ("C", ((x0 + h, y1), (x0, y1 - h), (x0, y1 - r))),
        ("Z", ()),
    ]
