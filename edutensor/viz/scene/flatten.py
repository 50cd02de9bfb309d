"""Lays blocks out at a fixed width and paints them into one scene, for the stills."""

from dataclasses import replace
from itertools import zip_longest

from edutensor.viz.scene import colors
from edutensor.viz.scene.blocks import (
    GAP,
    Block,
    Cell,
    Changing,
    Chart,
    Column,
    Deck,
    Lanes,
    Meter,
    Panels,
    Row,
    Span,
    Strip,
    Table,
    Text,
    When,
    as_text,
)
from edutensor.viz.scene.fonts import measure, shortened, wrap
from edutensor.viz.scene.marks import Bounds, Image, Label, Mark, Shown
from edutensor.viz.scene.scene import WIDTH, Point, Scene, shown_at

_MARGIN, _PADDING, _BETWEEN, _KEY_GAP = 16, 10, 6, 10
_LEAST_METER = 120


def flatten(block: Block) -> Scene:
    """A drawing stays as it is. Blocks get the usual width, or that of their widest drawing."""
    if isinstance(block, Scene):
        return block
    scene = Scene(max(WIDTH, _least_width(block) + 2 * _MARGIN))
    scene.height = round(_paint(scene, block, _MARGIN, 6, scene.width - 2 * _MARGIN) + 10)
    return scene


def _least_width(block: Block) -> float:
    match block:
        case Scene():
            return block.width
        case Column() | Deck():
            padding = 2 * _PADDING if isinstance(block, Column) and block.fill else 0
            return max(map(_least_width, block.blocks), default=0) + padding
        case Panels():
            return max(map(_least_width, block.columns), default=0)
    return 0


def _paint(scene: Scene, block: Block, x: float, y: float, width: float) -> float:
    """Paint a block with its top left corner at x and y. Returns the y of its bottom."""
    first = len(scene.marks)
    match block:
        case Text():
            bottom = _text(scene, block, x, y, width)
        case Table():
            bottom = _table(scene, block, x, y, width)
        case Strip():
            bottom = _strip(scene, block, x, y, width)
        case Scene() | Chart() | Lanes():
            drawing = block if isinstance(block, Scene) else block.draw(width)
            scene.marks += [_moved(mark, x, y) for mark in drawing.marks]
            bottom = y + drawing.height
        case Column():
            bottom = _columns(scene, [block], x, y, [width])
        case Panels():
            bottom = _panels(scene, block, x, y, width)
        case Deck():
            bottom = max((_paint(scene, each, x, y, width) for each in block.blocks), default=y)
    if isinstance(block, Text | Table | Chart | Panels):
        _restrict(scene.marks[first:], block.steps)
    return bottom


def _restrict(marks: list[Mark], steps: When) -> None:
    """What is inside a block shows only while the block does."""
    if steps is None:
        return
    outer = shown_at(steps, None).runs
    for mark in marks:
        pairs = ((a, b) for a in mark.shown.runs for b in outer)
        both = (range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
        mark.shown = Shown(tuple(filter(None, both)), mark.shown.hover)


def _moved(mark: Mark, dx: float, dy: float) -> Mark:
    if isinstance(mark, Label):
        return replace(mark, x=mark.x + dx, y=mark.y + dy)
    if isinstance(mark, Image):
        left, top, right, bottom = mark.frame
        return replace(mark, frame=(left + dx, top + dy, right + dx, bottom + dy))
    outline = [(op, tuple([(x + dx, y + dy) for x, y in at])) for op, at in mark.outline]
    return replace(mark, outline=outline)


def _panels(scene: Scene, panels: Panels, x: float, y: float, width: float) -> float:
    rows: list[list[tuple[Column, float]]] = []
    for column in panels.columns:
        asked = min(max(column.width, _least_width(column)), width)
        if not rows or sum(taken + GAP for _, taken in rows[-1]) + asked > width:
            rows.append([])
        rows[-1].append((column, asked))
    for row in rows:
        spare = width + GAP - sum(asked + GAP for _, asked in row)
        share = spare / max(1, sum(column.grow for column, _ in row))
        widths = [asked + share * column.grow for column, asked in row]
        y = _columns(scene, [column for column, _ in row], x, y, widths) + GAP
    for step, color in panels.arrows.items():
        ends = {each.label: each.frame for each in scene.targets if each.shown.at(step)}
        scene.arrow(_route(ends["leaves"], ends["arrives"]), color=color, thickness=3, steps=step)
    return y - GAP if rows else y


def _route(start: Bounds, end: Bounds) -> list[Point]:
    """From one row to another, through the gaps between panels. `arrow.js` takes the same way."""
    if end[0] >= start[2]:
        x0, out, back, x1 = start[2], start[2] + 16, end[0] - 16, end[0]
    elif end[2] <= start[0]:
        x0, out, back, x1 = start[0], start[0] - 16, end[2] + 16, end[2]
    else:
        x0, x1 = start[2], end[2] - 2
        out = back = max(start[2], end[2]) + 8
    y0, y1 = (start[1] + start[3]) / 2, (end[1] + end[3]) / 2
    across = [(out, end[1]), (back, end[1])] if abs(out - back) > GAP else [(out, y1)]
    return [(x0, y0), (out, y0), *across, (back, y1), (x1, y1)]


def _strip(scene: Scene, strip: Strip, x: float, y: float, width: float) -> float:
    for bar in strip.meters:
        left, length, steps = x + width * bar.start, max(1, width * bar.share), bar.steps
        if bar.color or bar.edge:
            frame = left, y, length, strip.height
            scene.box(
                *frame, fill=bar.color, edge=bar.edge, thickness=1, steps=steps, hover=bar.hover
            )
        if bar.label and length > min(measure(bar.label, 13) + 4, 70):
            middle = left + length / 2, y + strip.height / 2
            scene.text(
                *middle, shortened(bar.label, length - 4, 13), size=13, align="center", steps=steps
            )
    return y + strip.height


def _columns(
    scene: Scene, columns: list[Column], x: float, top: float, widths: list[float]
) -> float:
    """Columns side by side. Their frames all reach the lowest bottom."""
    bottom, painted = top, []
    for column, width in zip(columns, widths, strict=True):
        inside, padding = Scene(), _PADDING if column.fill else 0
        y = top + 0.6 * padding
        for block in column.blocks:
            y = _paint(inside, block, x + padding, y, width - 2 * padding) + _BETWEEN
        bottom = max(bottom, y - _BETWEEN + 0.6 * padding)
        painted.append((column, x, width, inside.marks))
        scene.targets += inside.targets
        x += width + GAP
    for column, left, width, marks in painted:
        first = len(scene.marks)
        if column.fill:
            scene.box(left, top, width, bottom - top, fill=column.fill, edge=column.edge, radius=8)
        scene.marks += marks
        _restrict(scene.marks[first:], column.steps)
    return bottom


def _margins(span: Span) -> tuple[float, float]:
    """The room that a span takes before and after its words."""
    frame = 7 if span.fill or span.edge else 0
    return (20, _KEY_GAP) if span.key else (frame, frame)


def _width(span: Span, words: str, size: float) -> float:
    return measure(words, size, bold=span.bold, mono=span.mono) + sum(_margins(span))


def _indent(text: Text) -> float:
    return text.indent * measure(" ", text.size, mono=True)


def _text(scene: Scene, text: Text, x: float, y: float, width: float) -> float:
    size, space, indent = text.size, 0.4 * text.size, min(_indent(text), width / 2)
    x, width = x + indent, width - indent
    lines: list[list[tuple[Span, str, bool, float]]] = []
    for span, after in zip_longest(text.spans, text.spans[1:]):
        gap = _KEY_GAP if after and after.key and not span.key else 0
        room = width - sum(_margins(span)) + 0.01
        for order, words in enumerate(wrap(span.text, room, size, bold=span.bold, mono=span.mono)):
            needed = _width(span, words, size) + gap
            if order or not lines or sum(w + space for *_, w in lines[-1]) + needed > width + 0.01:
                lines.append([])
            # One key for a span, or each of its lines would read as an entry of its own.
            lines[-1].append((span, words, not order, needed))
    pitch = size * (1.8 if any(span.fill or span.edge for span in text.spans) else 1.4)
    for line in lines:
        spare = width + space - sum(needed + space for *_, needed in line)
        left, middle = x + spare * {"left": 0, "center": 0.5, "right": 1}[text.align], y + pitch / 2
        for span, words, is_first, needed in line:
            if span.key and is_first:
                scene.box(left, middle - 7, 14, 14, fill=span.key, radius=3)
            elif span.fill or span.edge:
                frame = left, middle - 0.8 * size, needed, 1.6 * size
                scene.box(*frame, fill=span.fill, edge=span.edge, thickness=1, radius=5)
                if span.stage:
                    scene.box(*frame, fill=colors.MARKER, radius=5, steps=span.stage)
            scene.text(
                left + _margins(span)[0],
                middle,
                words,
                size=size,
                color=span.color,
                bold=span.bold,
                mono=span.mono,
                hover=span.hover,
            )
            left += needed + space
        y += pitch
    return y


def framed_width(table: Table) -> float:
    """The width of a framed `Column` in which no cell of this table wraps."""
    return sum(_natural_widths(table)) + 2 * _PADDING


def _natural_widths(table: Table) -> list[float]:
    def natural(cell: Cell, column: str) -> float:
        if isinstance(cell, Meter | Strip):
            return _LEAST_METER
        if isinstance(cell, Changing):
            return max((natural(text, column) for text in cell.texts), default=0)
        text = as_text(cell, table.size, column)
        spans = (_width(span, span.text, text.size) + 0.4 * text.size for span in text.spans)
        return _indent(text) + sum(spans)

    rows = _all_rows(table)
    return [
        GAP + max((natural(row.cells[at], column) for row in rows), default=0)
        for at, column in enumerate(table.columns)
    ]


def _all_rows(table: Table) -> list[Row]:
    headings = [Span(heading, bold=True) for heading in table.headings]
    return [Row(headings), *table.rows] if headings else list(table.rows)


def _column_widths(table: Table, width: float) -> list[float]:
    """Each column gets the width of its longest cell. If that is too much, the widest give way."""
    widths = _natural_widths(table)
    for done, at in enumerate(sorted(range(len(widths)), key=widths.__getitem__)):
        widths[at] = min(widths[at], width / (len(widths) - done))
        width -= widths[at]
    wide = [at for at, column in enumerate(table.columns) if column == "w"] or range(len(widths))
    return [each + (width / len(wide) if at in wide else 0) for at, each in enumerate(widths)]


def _table(scene: Scene, table: Table, x: float, y: float, width: float) -> float:
    widths, padding = _column_widths(table, width), 0 if table.dense else 2
    for index, row in enumerate(_all_rows(table)):
        inside, left, top = Scene(), x + GAP / 2, y + padding
        bottom = top + 1.4 * table.size
        for cell, column, room in zip(row.cells, table.columns, widths, strict=True):
            room -= GAP
            if isinstance(cell, Meter | Strip):
                strip = cell if isinstance(cell, Strip) else Strip([cell])
                bottom = max(bottom, _strip(inside, strip, left, top + 2, room))
            elif isinstance(cell, Changing):
                bottom = max(bottom, _paint(inside, Deck(cell.texts), left, top, room))
            else:
                text = as_text(cell, table.size, column)
                bottom = max(bottom, _paint(inside, text, left, top, room))
            left += room + GAP
        for label, ends in (("leaves", row.leaves), ("arrives", row.arrives)):
            if ends:
                scene.target((x, y, x + width, bottom + padding), label, ends)
        for fill, steps in (
            (colors.PANEL, None if table.headings and not index else ()),
            (colors.MARKER, row.marked),
            (colors.tint(colors.ERROR, 0.25), row.wrong),
        ):
            if steps not in ((), []):
                scene.box(x, y, width, bottom + padding - y, fill=fill, radius=4, steps=steps)
        scene.marks += inside.marks
        y = bottom + padding
    return y
