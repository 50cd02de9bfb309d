"""Lays blocks out at a fixed width and paints them into one scene, for the stills."""

from dataclasses import replace

from edutensor.viz.scene import colors
from edutensor.viz.scene.blocks import (
    GAP,
    Block,
    Cell,
    Chart,
    Column,
    Deck,
    Lanes,
    Meter,
    Panels,
    Span,
    Table,
    Text,
    When,
    as_text,
)
from edutensor.viz.scene.fonts import measure, wrap
from edutensor.viz.scene.marks import Image, Label, Mark, Shown
from edutensor.viz.scene.scene import WIDTH, Scene, shown_at

_MARGIN, _PADDING, _BETWEEN = 16, 10, 6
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
    return y - GAP if rows else y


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
    return (20, 10) if span.key else (frame, frame)


def _width(span: Span, words: str, size: float) -> float:
    return measure(words, size, bold=span.bold, mono=span.mono) + sum(_margins(span))


def _indent(text: Text) -> float:
    return text.indent * measure(" ", text.size, mono=True)


def _text(scene: Scene, text: Text, x: float, y: float, width: float) -> float:
    size, space, indent = text.size, 0.4 * text.size, min(_indent(text), width / 2)
    x, width = x + indent, width - indent
    lines: list[list[tuple[Span, str, float]]] = []
    for span in text.spans:
        room = width - sum(_margins(span)) + 0.01
        for order, words in enumerate(wrap(span.text, room, size, bold=span.bold, mono=span.mono)):
            needed = _width(span, words, size)
            if order or not lines or sum(w + space for *_, w in lines[-1]) + needed > width + 0.01:
                lines.append([])
            lines[-1].append((span, words, needed))
    pitch = size * (1.8 if any(span.fill or span.edge for span in text.spans) else 1.4)
    for line in lines:
        spare = width + space - sum(needed + space for *_, needed in line)
        left, middle = x + spare * {"left": 0, "center": 0.5, "right": 1}[text.align], y + pitch / 2
        for span, words, needed in line:
            if span.key:
                scene.box(left, middle - 7, 14, 14, fill=span.key, radius=3)
            elif span.fill or span.edge:
                frame = left, middle - 0.8 * size, needed, 1.6 * size
                scene.box(*frame, fill=span.fill, edge=span.edge, thickness=1, radius=5)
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


def _column_widths(table: Table, rows: list[list[Cell]], width: float) -> list[float]:
    """Each column gets the width of its longest cell. If that is too much, the widest give way."""

    def natural(cell: Cell, column: str) -> float:
        if isinstance(cell, Meter):
            return _LEAST_METER
        text = as_text(cell, table.size, column)
        spans = (_width(span, span.text, text.size) + 0.4 * text.size for span in text.spans)
        return _indent(text) + sum(spans)

    widths = [
        GAP + max((natural(row[at], column) for row in rows), default=0)
        for at, column in enumerate(table.columns)
    ]
    for done, at in enumerate(sorted(range(len(widths)), key=widths.__getitem__)):
        widths[at] = min(widths[at], width / (len(widths) - done))
        width -= widths[at]
    wide = [at for at, column in enumerate(table.columns) if column == "w"] or range(len(widths))
    return [each + (width / len(wide) if at in wide else 0) for at, each in enumerate(widths)]


def _table(scene: Scene, table: Table, x: float, y: float, width: float) -> float:
    headings: list[Cell] = [Span(heading, bold=True) for heading in table.headings]
    widths = _column_widths(
        table, [*filter(None, [headings]), *(list(r.cells) for r in table.rows)], width
    )
    grounds: list[tuple[list[Cell], list[tuple[str, When]]]] = [
        (
            list(row.cells),
            [(colors.MARKER, row.marked), (colors.tint(colors.ERROR, 0.25), row.wrong)],
        )
        for row in table.rows
    ]
    if headings:
        grounds.insert(0, (headings, [(colors.PANEL, None)]))
    padding = 0 if table.dense else 2
    for cells, fills in grounds:
        inside, left, top = Scene(), x + GAP / 2, y + padding
        bottom = top + 1.4 * table.size
        for cell, column, room in zip(cells, table.columns, widths, strict=True):
            room -= GAP
            if isinstance(cell, Meter):
                start, length = left + room * cell.start, max(2, room * cell.share)
                inside.box(start, top + 2, length, 16, fill=cell.color, hover=cell.hover)
            else:
                text = as_text(cell, table.size, column)
                bottom = max(bottom, _paint(inside, text, left, top, room))
            left += room + GAP
        for fill, steps in fills:
            if steps != ():
                scene.box(x, y, width, bottom + padding - y, fill=fill, radius=4, steps=steps)
        scene.marks += inside.marks
        y = bottom + padding
    return y
