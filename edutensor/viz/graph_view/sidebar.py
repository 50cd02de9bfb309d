"""The panel beside the graph: the student's code with the running part marked, and the numbers.

Only lines that did something are listed, with short gaps filled in. If they are too many for the
panel, they are split into pages, and each step shows the page that has its line.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from edutensor.recording.log import Log, Source
from edutensor.viz.graph_view.steps import Step
from edutensor.viz.scene import Scene, colors, measure, tint, wrap

_ROW = 19
_PAGE = 12
_COLUMNS = 40
_DETAIL_ROWS = 6
_LEFT = 18


class Row(NamedTuple):
    """A line of code, or the part of one that fits across the panel. Line 0 is a file's name."""

    file: str
    line: int
    column: int
    text: str
    indent: int
    continued: bool


class Sidebar:
    def __init__(self, log: Log, steps: list[Step]) -> None:
        self.steps = steps
        self.pages = _pages(_lines(log, [step.source for step in steps if step.source]))
        self.steps_of_lines = defaultdict(list)
        for index, step in enumerate(steps):
            if source := step.source:
                for line in range(source.line, min(source.end_line, source.line + 5) + 1):
                    self.steps_of_lines[source.file, line].append(index)
        rows = [row for page in self.pages for row in page]
        self.gutter = measure(f"{max((row.line for row in rows), default=0)} ", 13, mono=True) + 4
        widest = max((_width(" " * row.indent + row.text) for row in rows), default=0)
        self.width = round(2 * _LEFT + min(max(self.gutter + widest, 240), 380))

    def draw(self, scene: Scene) -> float:
        """Returns the y of the panel's bottom."""
        bottom = self._draw_code(scene) if self.pages else 0
        room = self.width - 2 * _LEFT
        most = _DETAIL_ROWS + (_PAGE - max(map(len, self.pages), default=0)) // 2
        tallest = 0
        for index, step in enumerate(self.steps):
            color = (
                colors.ERROR if step.failed else colors.GRADIENT if step.backward else colors.INK
            )
            rows = [
                row for line in step.details[: most + 1] for row in wrap(line, room, 13, mono=True)
            ]
            if len(rows) > most:
                rows[most - 1 :] = ["…"]
            for at, row in enumerate(rows):
                hover = "\n".join(step.details[:60]) if row == "…" else None
                y = bottom + 18 + 17 * at
                scene.text(_LEFT, y, row, size=13, mono=True, color=color, steps=index, hover=hover)
            tallest = max(tallest, len(rows))
        return bottom + 12 + 17 * tallest

    def _draw_code(self, scene: Scene) -> float:
        height = 12 + _ROW * max(map(len, self.pages))
        scene.box(8, 8, self.width - 16, height, fill=colors.PANEL, radius=8)
        left, right = _LEFT + self.gutter, self.width - 12

        showing, page = defaultdict(list), 0
        for index, step in enumerate(self.steps):
            if source := step.source:
                marked = (
                    n for n, rows in enumerate(self.pages) if any(_span(r, source) for r in rows)
                )
                page = next(marked, page)
                color = tint(colors.GRADIENT, 0.33) if step.backward else colors.MARKER
                color = tint(colors.ERROR, 0.3) if step.failed else color
                for at, row in enumerate(self.pages[page]):
                    if span := _span(row, source):
                        start, end = (
                            min(right, left + _width(" " * row.indent + row.text[:n])) for n in span
                        )
                        y = 14.0 + _ROW * at
                        scene.box(
                            start - 2, y, end - start + 4, _ROW, fill=color, radius=3, steps=index
                        )
            showing[page].append(index)

        for page, steps in showing.items():
            rows = self.pages[page]
            for at, row in enumerate(rows):
                y = 14 + _ROW * (at + 0.5)
                above = rows[at - 1]
                if at and (above.file != row.file or row.line > above.line + 1 > 1):
                    ends = [(x, y - _ROW / 2) for x in (_LEFT, right - 6)]
                    scene.line(ends, color=colors.FAINT, thickness=1, dashed=True, steps=steps)
                if not row.continued:
                    scene.text(
                        left - 10,
                        y,
                        str(row.line),
                        size=13,
                        color=colors.MUTED,
                        mono=True,
                        align="right",
                        steps=steps,
                    )
                if not row.line:
                    where = _LEFT, y, row.text
                    scene.text(*where, size=13, bold=True, width=right - _LEFT, steps=steps)
                    continue
                if goes := self.steps_of_lines.get((row.file, row.line)):
                    frame = (10, y - _ROW / 2, self.width - 10, y + _ROW / 2)
                    scene.target(frame, f"line {row.line}: {row.text}", steps, steps=goes)
                x = left + _width(" " * row.indent)
                scene.text(x, y, row.text, mono=True, width=right - x, steps=steps)
        return 8 + height


def _width(text: str) -> float:
    return measure(text, mono=True)


def _span(row: Row, source: Source) -> tuple[int, int] | None:
    """Which characters of a row belong to a sub-expression."""
    if row.file != source.file or not source.line <= row.line <= source.end_line:
        return None
    start = max(0, source.column - row.column) if row.line == source.line else 0
    end = source.end_column - row.column if row.line == source.end_line else len(row.text)
    end = min(end, len(row.text))
    return (start, end) if start < end else None


def _lines(log: Log, sources: list[Source]) -> list[list[Row]]:
    """The rows of each line to list. Neighbouring lines lose the indentation that they share."""
    wanted: dict[str, set[int]] = defaultdict(set)
    for source in sources:
        wanted[source.file].update(range(source.line, min(source.end_line, source.line + 5) + 1))
    listings = {listing.file: listing.lines for listing in log.listings}
    lines = []
    for file, numbers in wanted.items():
        text = dict(
            enumerate((line.replace("\t", " ").rstrip() for line in listings.get(file, ())), 1)
        )
        runs: list[list[int]] = []
        for number in sorted(numbers & text.keys()):
            if runs and number - runs[-1][-1] <= 3:
                runs[-1] += range(runs[-1][-1] + 1, number + 1)
            else:
                runs.append([number])
        title = next(source.script for source in sources if source.file == file)
        heading = [Row(file, 0, 0, title, 0, True)] if title and len(wanted) > 1 else []
        for run in runs:
            indents = {n: len(text[n]) - len(text[n].lstrip()) for n in run if text[n]}
            least = min(indents.values(), default=0)
            for number, indent in indents.items():
                rows = _rows(file, number, text[number], indent, min(indent - least, 12) // 2)
                lines.append(heading + rows)
                heading = []
    return lines


def _rows(file: str, number: int, text: str, column: int, indent: int) -> list[Row]:
    rows: list[Row] = []
    while column < len(text) and len(rows) < _PAGE // 2:
        hanging = indent + 2 * bool(rows)
        piece = wrap(
            text[column : column + 2 * _COLUMNS], _width(" ") * (_COLUMNS - hanging), mono=True
        )[0]
        rows.append(Row(file, number, column, piece, hanging, bool(rows)))
        rest = text[column + max(1, len(piece)) :]
        column = len(text) - len(rest.lstrip())
    if column < len(text):
        rows[-1] = rows[-1]._replace(text=rows[-1].text[:-2] + " …")
    return rows


def _pages(lines: list[list[Row]]) -> list[list[Row]]:
    pages: list[list[Row]] = []
    for rows in lines:
        if not pages or len(pages[-1]) + len(rows) > _PAGE:
            pages.append([])
        pages[-1] += rows
    return pages
