"""What all views share: steps, a sentence for each, and every way to show or save them."""

from __future__ import annotations

import copy
import operator
import os
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from edutensor import moved
from edutensor.saving import replace_file
from edutensor.viz.player import output
from edutensor.viz.player.page import PLAY_MILLISECONDS, to_html
from edutensor.viz.scene.blocks import Block
from edutensor.viz.scene.colors import FAINT
from edutensor.viz.scene.flatten import flatten
from edutensor.viz.scene.fonts import printable, wrap
from edutensor.viz.scene.scene import Scene
from edutensor.viz.scene.svg import to_svg_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from edutensor.viz.analyses.findings import Finding

_FORMATS = (".html", ".svg", ".png", ".pdf", ".gif")
_CAPTION_SIZE = 16
# The pictures' signs that cp1252 lacks. Windows prints in that when output goes to a file.
_IN_WORDS = str.maketrans({"✓": "ready", "✂": "cut by", "→": "->", "−": "-"})


class Place(NamedTuple):
    """Where a view shows a finding: a step, and the mark to point at."""

    step: int
    target: int | None = None
    words: str = ""
    """The whole text of a label. The player outlines it, or the row or card that it is in."""
    is_bar: bool = False
    """Whether the mark is the step's bar in a timeline."""
    closer: tuple[int, Callable[[], View]] | None = None
    """A view that shows it better, after the target that opens it, or a negative key if none."""


class View(ABC):
    """A picture in steps. As a cell's last expression it shows in a player.

    Steps are indexed like a list: 0 is the first and -1 the last. A view stands at its last step,
    unless `at` says otherwise.
    """

    def __init__(
        self, title: str, sentences: Sequence[str], events: Sequence[int] | None = None
    ) -> None:
        """`events` has, for each step, the index of the latest event that it shows, in rising
        order. Tabs use it to open at the same moment of the recording."""
        moments = list(range(len(sentences)) if events is None else events)
        if not sentences or len(moments) != len(sentences) or moments != sorted(moments):
            raise ValueError("a view needs a sentence for each step, and events in rising order")
        self._title = title
        self._sentences = list(map(printable, sentences))
        self._moments = moments
        self._step = len(sentences) - 1

    @abstractmethod
    def _draw(self) -> Block:
        """A drawing, or blocks around drawings, for all steps. It is made once."""

    def _table(self, step: int) -> Sequence[Sequence[str]]:
        """What the picture shows at a step, as rows of text with the headings first."""
        return []

    @property
    def steps(self) -> int:
        """How many steps there are."""
        return len(self._sentences)

    def at(self, step: int) -> Self:
        """The same view, standing at another step: `view.at(0)` opens at the beginning."""
        moved = copy.copy(self)
        moved._step = self._index(step)
        return moved

    def figure(self, step: int | None = None) -> Figure:
        """A step as a matplotlib figure, with its sentence underneath."""
        from edutensor.viz.scene.figures import to_figure

        return to_figure(self._still(self._index(step)))

    def text(self, step: int | None = None) -> str:
        """A step in words: its sentence, then a table of what the picture shows."""
        step = self._index(step)
        rows = [[printable(cell).translate(_IN_WORDS) for cell in row] for row in self._table(step)]
        widths: dict[int, int] = {}
        for row in rows:
            for column, cell in enumerate(row[:-1]):
                widths[column] = max(widths.get(column, 0), len(cell))
        lines = [
            "  ".join(cell.ljust(widths.get(column, 0)) for column, cell in enumerate(row))
            for row in rows
        ]
        caption = self._caption(step).translate(_IN_WORDS)
        return "\n".join(line.rstrip() for line in [caption, *lines])

    def save(self, path: str | os.PathLike[str], step: int | None = None) -> None:
        """Write the view to a file, whose ending gives the format.

        `.html` steps in any browser, offline, and `.gif` plays all the steps. `.svg`, `.png` and
        `.pdf` are stills of one step.
        """
        path, step = Path(path), self._index(step)
        ending = path.suffix.lower()
        if ending not in _FORMATS:
            raise ValueError(
                f"cannot save a view as {path.name!r}: the ending gives the format, so use one "
                f"of {', '.join(_FORMATS)}"
            )
        replace_file(path, self._encode(ending, step))

    def widget(self) -> Any:
        """The view as an ipywidget, to put into a layout of your own."""
        import ipywidgets

        return ipywidgets.HTML(output.iframe(self), layout={"width": "100%", "margin": "0"})

    def _encode(self, ending: str, step: int) -> bytes:
        if ending == ".html":
            return to_html(self, step).encode()
        if ending == ".svg":
            return to_svg_file(self._still(step))
        if ending == ".pdf":
            from edutensor.viz.scene.figures import to_pdf

            return to_pdf(self._still(step))

        from edutensor.viz.scene.bitmaps import to_gif, to_png

        if ending == ".gif":
            return to_gif([self._still(n, True) for n in range(self.steps)], PLAY_MILLISECONDS)
        return to_png(self._still(step))

    def __repr__(self) -> str:
        return self.text()

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        return self._bundle()

    def _bundle(self, series: str = "") -> Any:
        """A notebook takes the page, and a terminal or a notebook's test the text."""
        from IPython.core.getipython import get_ipython

        bundle: dict[str, Any] = {"text/plain": self.text()}
        if not hasattr(get_ipython(), "kernel"):
            return bundle
        if os.environ.get("EDUTENSOR_STILLS"):
            bundle["image/png"] = self._encode(".png", self._step)
            return bundle, {"image/png": {"width": round(self._scene.width)}}
        return bundle | {"text/html": output.cell_html(self, series)}

    def _pages(self) -> dict[str, Callable[[], View]]:
        """The player's tabs. One of them is this view."""
        return {self._title: lambda: self}

    def _links(self) -> Sequence[Finding]:
        """What the view's cards stand for, in order. Each leads to the tab that shows it."""
        return ()

    def _locate(self, finding: Finding) -> Place:
        """By default, the first step that shows the finding's event."""
        return Place(min(bisect_left(self._moments, finding.event), self.steps - 1))

    @cached_property
    def _content(self) -> Block:
        return self._draw()

    @cached_property
    def _scene(self) -> Scene:
        """The content as one drawing, for stills."""
        return flatten(self._content)

    @cached_property
    def _caption_lines(self) -> int:
        """Stills all leave room for the longest sentence, so that a GIF's frames agree in size."""
        longest = sorted(map(self._caption, range(self.steps)), key=len)[-5:]
        return max(len(wrap(each, self._scene.width - 32, _CAPTION_SIZE)) for each in longest)

    def _still(self, step: int, is_frame: bool = False) -> Scene:
        """Blocks end where the step's last one does, except in the frames of a GIF."""
        width, height, lines = self._scene.width, self._scene.height, self._caption_lines
        marks = [mark for mark in self._scene.marks if mark.shown.at(step)]
        if not is_frame and self._scene is not self._content:
            height = min(height, 14 + max((mark.bounds()[3] for mark in marks), default=0))
        still = Scene(width, round(height + 20 + 1.4 * _CAPTION_SIZE * lines))
        still.marks = marks
        still.line([(16, height), (width - 16, height)], color=FAINT, thickness=1)
        caption = self._caption(step)
        still.paragraph(16, height + 10, width - 32, caption, size=_CAPTION_SIZE, lines=lines)
        return still

    def _caption(self, step: int) -> str:
        count = f"Step {step + 1} of {self.steps}: " if self.steps > 1 else ""
        return count + self._sentences[step]

    def _index(self, step: int | None) -> int:
        step = self._step if step is None else operator.index(step)
        if not -self.steps <= step < self.steps:
            raise IndexError(
                f"there is no step {step}: this view has {self.steps}, so use 0 to "
                f"{self.steps - 1}, or -1 for the last"
            )
        return step % self.steps


__getattr__ = moved.earlier_names(__name__)
