"""Blocks as HTML for the player. Each element lists the steps at which it shows."""

import json
import re
from functools import lru_cache
from html import escape
from typing import Any

from edutensor.viz.scene.blocks import (
    Block,
    Cell,
    Changing,
    Chart,
    Column,
    Deck,
    Lanes,
    Meter,
    Panels,
    Span,
    Strip,
    Table,
    Text,
    When,
    as_text,
)
from edutensor.viz.scene.colors import INK, darkened
from edutensor.viz.scene.fonts import printable
from edutensor.viz.scene.scene import Scene, shown_at
from edutensor.viz.scene.svg import least_scale, runs_text, to_svg

_LARGEST_SCALE = 1.25
_LONG_WORD = re.compile(r"\S{20,}")
_JOINT = re.compile(r"(?<=[A-Za-z)\]][._(])|(?<=\d\.)(?=[A-Za-z])")
_LAST_PART = re.compile(r"(?<=\.)(?=[A-Za-z]\w*$)")
_SHAPE = re.compile(r"\(\d+, [\d, ]{1,24}\)")  # reads better on one line


@lru_cache(maxsize=1024)
def themed(color: str) -> str:
    """The colour in CSS, for both themes."""
    return f"light-dark({color},{darkened(color)})"


class Markup:
    """Writes the blocks of a view that has so many steps, and collects what else they need."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.drawings: list[Scene] = []
        self.lanes: list[dict[str, Any]] = []

    def of(self, block: Block) -> str:
        match block:
            case Text():
                return self._text(block)
            case Table():
                return self._table(block)
            case Strip():
                style = f"height:{block.height}px;--least:{block.least}px"
                inner = "".join(map(self._meter, block.meters))
                return f'<div class="strip" style="{style}">{inner}</div>'
            case Scene():
                return _scrolling(self._svg(block, 1))
            case Chart():
                sizes = (
                    f'<div class="w{width}">{self._svg(block.draw(width), _LARGEST_SCALE)}</div>'
                    for width in block.widths
                )
                return f'<div class="chart"{self._when(block.steps)}>{_scrolling(*sizes)}</div>'
            case Lanes():
                self.lanes.append(block.data())
                return '<div class="lanes"></div>'
            case Column():
                style = f"--width:{block.width:g}px;--grow:{block.grow:g}"
                style += _paint("background", block.fill) + _paint("border-color", block.edge)
                kind = "column framed" if block.fill else "column"
                inner = "".join(map(self.of, block.blocks))
                return f'<div class="{kind}" style="{style}"{self._when(block.steps)}>{inner}</div>'
            case Panels():
                inner = "".join(map(self.of, block.columns))
                if block.arrows:
                    arrows = json.dumps({step: themed(x) for step, x in block.arrows.items()})
                    inner += f'<svg class="arrow" data-colors="{escape(arrows)}"><path/></svg>'
                return f'<div class="panels"{self._when(block.steps)}>{inner}</div>'
            case Deck():
                return f'<div class="deck">{"".join(map(self.of, block.blocks))}</div>'

    def _when(self, steps: When, name: str = "steps") -> str:
        if steps is None:
            return ""
        return f' data-{name}="{runs_text(shown_at(steps, None), self.steps)}"'

    def _svg(self, scene: Scene, most: float) -> str:
        self.drawings.append(scene)
        least = least_scale(scene.marks) * scene.width
        picture = to_svg(scene.marks, (0, 0, scene.width, scene.height), self.steps)
        style = f"min-width:{least:.1f}px;max-width:{most * scene.width:.1f}px"
        return f'<div class="drawing" style="{style}">{picture}</div>'

    def _text(self, text: Text) -> str:
        style = f"font-size:{text.size:g}px;text-align:{text.align}"
        if text.indent:
            style += f";padding-left:min({0.6 * text.indent:g}em,15vw)"
        inner = " ".join(map(self._span, text.spans))
        return f'<p style="{style}"{self._when(text.steps)}>{inner}</p>'

    def _span(self, span: Span) -> str:
        if not span.stage:
            return _words(span)
        marked = self._when(span.stage, "marked")
        return f'<button data-go="{span.stage[0]}"{marked}>{_words(Span(span.text))}</button>'

    def _meter(self, meter: Meter) -> str:
        style = f"left:{meter.start:.2%};width:{meter.share:.2%}"
        style += _paint("background", meter.color) + _paint("--edge", meter.edge)
        parts = _LAST_PART.split(printable(meter.label))  # the page cuts the first part first
        label = "".join([f"<span>{escape(part)}</span>" for part in parts if part])
        return f'<div style="{style}"{_title(meter.hover)}{self._when(meter.steps)}>{label}</div>'

    def _table(self, table: Table) -> str:
        headings = [escape(printable(heading)) for heading in table.headings]
        parts = [f'<table class="{"dense" if table.dense else ""}"{self._when(table.steps)}>']
        if headings:
            pairs = zip(table.columns, headings, strict=True)
            parts += ["<thead><tr>", *(f'<th class="{c}">{x}</th>' for c, x in pairs), "</thead>"]
        labels = [
            f' data-heading="{x}"' if x else "" for x in headings or [""] * len(table.columns)
        ]
        for row in table.rows:
            states = {"marked": row.marked, "wrong": row.wrong}
            states |= {"leaves": row.leaves, "arrives": row.arrives}
            lists = (self._when(x, name) for name, x in states.items() if x not in ((), []))
            parts.append(f"<tr{''.join(lists)}>")
            for column, label, cell in zip(table.columns, labels, row.cells, strict=True):
                parts.append(f'<td class="{column}"{label}>{self._cell(cell, table, column)}</td>')
        return "".join([*parts, "</table>"])

    def _cell(self, cell: Cell, table: Table, column: str) -> str:
        if isinstance(cell, Meter | Strip):
            return self.of(cell if isinstance(cell, Strip) else Strip([cell]))
        if isinstance(cell, Changing):
            return f'<div class="changing">{"".join(map(self._text, cell.texts))}</div>'
        return self._text(as_text(cell, table.size, column)) if cell else ""


def _scrolling(*parts: str) -> str:
    return f'<div class="window"><div class="scrolls">{"".join(parts)}</div></div>'


def _paint(name: str, color: str | None) -> str:
    return f";{name}:{themed(color)}" if color else ""


def _title(hover: str | None) -> str:
    lines = "\n".join(map(printable, hover.splitlines())) if hover else ""
    return f' title="{escape(lines)}"' if lines else ""


def _words(span: Span) -> str:
    # A long name may break after a dot or an underscore, and nowhere else while it has room.
    lines = "\n".join(map(printable, span.text.splitlines()))
    jointed = _LONG_WORD.sub(lambda word: _JOINT.sub("\0", word[0]), lines)
    words = escape(jointed).replace("\0", "<wbr>")
    if not span.mono:
        words = _SHAPE.sub(r'<span class="whole">\g<0></span>', words)
    flags = {"bold": span.bold, "mono": span.mono, "chip": span.fill or span.edge, "key": span.key}
    kinds = " ".join([name for name, is_set in flags.items() if is_set])
    style = _paint("color", None if span.color == INK else span.color) + _paint("--key", span.key)
    style += _paint("background", span.fill) + _paint("border-color", span.edge)
    attributes = (f' class="{kinds}"' if kinds else "") + (f' style="{style[1:]}"' if style else "")
    return f"<span{attributes}{_title(span.hover)}>{words}</span>"
