"""Blocks: the parts of a view that take the width they are given.

A page shows text and tables as HTML, which wraps, and drawings as SVG. A still paints the same
blocks into one scene. A block with `steps` shows at those steps alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from edutensor.viz.scene.colors import INK
from edutensor.viz.scene.fonts import SIZE
from edutensor.viz.scene.marks import Align
from edutensor.viz.scene.scene import Scene

When = int | Sequence[int] | None
"""One step, several, or None for all of them."""

NARROW, MEDIUM, WIDE = 340, 520, 860
"""The widths at which a `Chart` is drawn for a page. `page.css` shows the widest that fits."""
GAP = 12


@dataclass(slots=True)
class Span:
    """Some words in one style. `fill` and `edge` frame them, and `key` is a legend's colour."""

    text: str
    _: KW_ONLY
    color: str = INK
    bold: bool = False
    mono: bool = False
    fill: str | None = None
    edge: str | None = None
    key: str | None = None
    hover: str | None = None
    stage: range | None = None
    """The steps at which it is highlighted. In a page, a click goes to the first of them."""


class Text:
    """A paragraph, with a space between its spans. An `indent` counts characters of code."""

    def __init__(
        self,
        *spans: Span | str,
        size: float = SIZE,
        align: Align = "left",
        indent: int = 0,
        steps: When = None,
    ) -> None:
        every = (Span(each) if isinstance(each, str) else each for each in spans)
        self.spans = [span for span in every if span.text]
        self.size, self.align, self.indent, self.steps = size, align, indent, steps


@dataclass(slots=True)
class Meter:
    """A bar. `share` and `start` are fractions of the width that there is."""

    share: float
    color: str | None
    start: float = 0
    hover: str | None = None
    _: KW_ONLY
    edge: str | None = None
    label: str = ""
    """Written on the bar where there is room."""
    steps: When = None


@dataclass(slots=True)
class Strip:
    """Bars on one line, each painted over the last. In a table it needs the width `least`."""

    meters: Sequence[Meter]
    height: int = 16
    least: int = 60


@dataclass(slots=True)
class Changing:
    """A cell whose texts show at different steps. It keeps the size of the largest."""

    texts: Sequence[Text]


Cell = Text | Span | str | Meter | Strip | Changing


@dataclass(slots=True)
class Row:
    """A row of a table, highlighted at the steps `marked`, and in red at the steps `wrong`."""

    cells: Sequence[Cell]
    marked: When = ()
    wrong: When = ()
    _: KW_ONLY
    leaves: Sequence[int] = ()
    arrives: Sequence[int] = ()
    """The steps at which the arrow of the `Panels` around it starts here, and ends here."""


@dataclass(slots=True)
class Table:
    """`columns` has a letter for each: l or r aligns it, and w takes the width that is left.

    Where the columns cannot all fit, a page wraps each row, and puts the headings by the cells.
    """

    columns: str
    rows: Sequence[Row]
    headings: Sequence[str] = ()
    _: KW_ONLY
    size: float = SIZE
    dense: bool = False
    steps: When = None


@dataclass(slots=True)
class Chart:
    """A drawing that can be made at any width. A page has it at each of `widths`."""

    draw: Callable[[float], Scene]
    widths: Sequence[int] = (NARROW, MEDIUM, WIDE)
    steps: When = None


@dataclass(slots=True)
class Lanes:
    """Bars along a time axis. The player draws `data` at any zoom: see `lane_picture.js`."""

    data: Callable[[], dict[str, Any]]
    draw: Callable[[float], Scene]
    """The same bars, for a still."""


@dataclass(slots=True)
class Column:
    """Blocks from top to bottom, in a frame if there is a `fill`. Among `Panels` it asks for
    `width`, and `grow` is its share of the width that is left."""

    blocks: Sequence[Block]
    _: KW_ONLY
    fill: str | None = None
    edge: str | None = None
    width: float = 300
    grow: float = 1
    steps: When = None


@dataclass(slots=True)
class Panels:
    """Columns side by side, in as many rows as the width requires."""

    columns: Sequence[Column]
    steps: When = None
    arrows: Mapping[int, str] = field(default_factory=dict)
    """The colour of the arrow from one row to another, at each step that has one."""


@dataclass(slots=True)
class Deck:
    """Blocks that show at different steps, in one place, so that what follows stays put."""

    blocks: Sequence[Block]


Block = Text | Table | Strip | Scene | Chart | Lanes | Column | Panels | Deck


def as_text(cell: Text | Span | str, size: float, column: str) -> Text:
    """A table's cell as a paragraph."""
    if isinstance(cell, Text):
        return cell
    return Text(cell, size=size, align="right" if column == "r" else "left")


def stacked(parts: Iterable[tuple[float, str, str]], steps: When = None) -> list[Meter]:
    """Bars end to end. Each part is a share, a colour and its hover text."""
    meters, start = [], 0.0
    for share, color, hover in parts:
        if share > 0:
            meters.append(Meter(share, color, start, hover, steps=steps))
            start += share
    return meters
