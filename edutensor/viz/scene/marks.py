"""What a scene is made of. Marks are plain data, of three kinds: shapes, labels and images.

Lengths are in pixels, from the top left corner, with y pointing down.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from edutensor.viz.scene.fonts import measure

Align = Literal["left", "center", "right"]
Bounds = tuple[float, float, float, float]
"""Left, top, right, bottom."""
Segment = tuple[Literal["M", "L", "C", "Z"], tuple[tuple[float, float], ...]]
"""A piece of an outline, as SVG has it: move, line, cubic curve or close."""


@dataclass(slots=True)
class Shown:
    """When a mark shows, and what it says when the pointer rests on it."""

    runs: tuple[range, ...]
    hover: str | None

    def at(self, step: int) -> bool:
        return any(step in run for run in self.runs)


@dataclass(slots=True)
class Shape:
    shown: Shown
    outline: list[Segment]
    fill: str | None
    edge: str | None
    thickness: float
    dashed: bool

    @property
    def x(self) -> float:
        """The x of one point of it: enough to tell on which side of the sidebar it is."""
        return self.outline[0][1][0][0]

    def bounds(self) -> Bounds:
        xs, ys = zip(*(point for _, points in self.outline for point in points), strict=True)
        return min(xs), min(ys), max(xs), max(ys)


@dataclass(slots=True)
class Label:
    shown: Shown
    x: float
    y: float
    text: str
    size: float
    color: str
    bold: bool
    mono: bool
    align: Align

    @property
    def baseline(self) -> float:
        return self.y + 0.35 * self.size

    def bounds(self) -> Bounds:
        width = measure(self.text, self.size, bold=self.bold, mono=self.mono)
        left = self.x - width * {"left": 0, "center": 0.5, "right": 1}[self.align]
        return left, self.y - 0.5 * self.size, left + width, self.y + 0.55 * self.size


@dataclass(slots=True)
class Image:
    shown: Shown
    frame: Bounds
    pixels: NDArray[np.uint8]
    """Rows from the top, each pixel as red, green, blue and opacity."""

    @property
    def x(self) -> float:
        return self.frame[0]

    def bounds(self) -> Bounds:
        return self.frame


@dataclass(slots=True)
class Target:
    """A place that a reader of the page can click. Stills have none."""

    shown: Shown
    frame: Bounds
    label: str
    steps: Sequence[int] = ()
    """The inspector offers these. With nothing to inspect, a click goes to the next of them."""
    about: Sequence[str] = ()
    cards: Sequence[Mapping[str, Any]] = ()
    """What the inspector shows: see `Card` in `inspector.js`."""
    opens: Callable[[], Any] | None = None
    """Makes the view of what is inside."""
    findable: bool = False


Mark = Shape | Label | Image
DASH = (5.0, 4.0)
"""The lengths of a dash and of the gap after it."""
