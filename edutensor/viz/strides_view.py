"""`viz.strides`: each tensor's grid, over the flat storage that it is a way to read."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

from edutensor.core.array import Array, geometry_of
from edutensor.recording.units import count, size_text
from edutensor.viz.captions.numerals import listed, number
from edutensor.viz.panels.frames import device_badge
from edutensor.viz.panels.grids import (
    Grid,
    Index,
    argument_names,
    array_of,
    corner,
    elements,
    subscript,
)
from edutensor.viz.player import View
from edutensor.viz.scene import Scene, colors, device_color, measure, tint
from edutensor.viz.scene.blocks import NARROW, Block, Chart, Column, Deck, Panels, Span, Text

if TYPE_CHECKING:
    from edutensor.ops import Tensor

_MOST_TENSORS = 6
_WHOLE = 48
"""A tensor or a storage of up to so many elements is drawn whole."""


def strides(*tensors: Tensor, **named: Tensor) -> View:
    """Show where each element lies in storage, one element a step, with the formula filled in.

    Tensors that share a storage are drawn over one strip. Each is labelled with the code that you
    passed, or with its keyword: `viz.strides(x, x.T, column=x[:, 1])`.
    """
    if not 0 < len(tensors) + len(named) <= _MOST_TENSORS:
        raise ValueError(
            f"viz.strides draws 1 to {_MOST_TENSORS} tensors, as in viz.strides(x, x.T)."
        )
    names = argument_names(len(tensors)) or [f"t{n + 1}" for n in range(len(tensors))]
    pairs = [*zip(names, tensors, strict=True), *named.items()]
    return _Strides([(name, array_of(tensor, "strides")) for name, tensor in pairs])


@dataclass(eq=False)
class _Strip:
    """A storage, as plain data: the view must keep no memory alive."""

    name: str
    device: str
    summary: str
    length: int
    texts: dict[int, str]


@dataclass(eq=False)
class _StridedTensor:
    """One tensor's way to read a strip."""

    name: str
    strip: _Strip
    shape: Index
    drawn: Index
    strides: Index
    offset: int
    contiguous: bool
    color: str

    @property
    def positions(self) -> dict[Index, int]:
        return {
            index: self.offset + sum(i * s for i, s in zip(index, self.strides, strict=True))
            for index in product(*map(range, self.drawn))
        }

    def formula(self, index: Index) -> str:
        terms = (
            f"{i}×{s if s >= 0 else f'({s})'}" for i, s in zip(index, self.strides, strict=True)
        )
        return " + ".join([str(self.offset), *terms])

    def element(self, index: Index) -> str:
        return self.name + subscript(index)


class _Strides(View):
    def __init__(self, arrays: list[tuple[str, Array]]) -> None:
        strips: dict[int, _Strip] = {}
        self._readings = []
        for order, (name, array) in enumerate(arrays):
            storage, dtype = array.storage, array.dtype
            length = storage.nbytes() // dtype.itemsize
            if id(storage) not in strips:
                summary = f"{length:,} × {dtype.name}, {size_text(storage.nbytes())}"
                label = f"storage {'ABCDEF'[len(strips)]}"
                strips[id(storage)] = _Strip(label, str(array.device), summary, length, {})
            strip, color = strips[id(storage)], colors.SERIES[order % len(colors.SERIES)]
            drawn = corner(array.shape, 3, 4, _WHOLE)
            reading = _StridedTensor(
                name,
                strip,
                array.shape,
                drawn,
                array.strides,
                array.offset,
                array.geometry.is_contiguous,
                color,
            )
            self._readings.append(reading)
            flat = elements(Array(storage, geometry_of(dtype, (length,))))
            wanted = range(length) if length <= _WHOLE else reading.positions.values()
            strip.texts |= {position: number(flat[position].item()) for position in wanted}
        self._strips = list(strips.values())
        self._visits = [(r, index, at) for r in self._readings for index, at in r.positions.items()]
        super().__init__(
            "strides", [*(self._describe(*visit) for visit in self._visits), self._sum_up()]
        )

    def _describe(self, reading: _StridedTensor, index: Index, position: int) -> str:
        sentence = (
            f"{reading.element(index)} is at {reading.formula(index)} = {position} in "
            f"{reading.strip.name}, which holds {reading.strip.texts[position]}."
        )
        aliases = [
            other.element(at)
            for other, at, place in self._visits
            if (other.strip, place) == (reading.strip, position) and (other, at) != (reading, index)
        ]
        return sentence + (f" That same place is also {listed(aliases, 3)}." if aliases else "")

    def _sum_up(self) -> str:
        clauses = []
        for strip in self._strips:
            names = [reading.name for reading in self._readings if reading.strip is strip]
            clauses.append(f"{listed(names, 6)} {'share' if names[1:] else 'reads'} {strip.name}")
        rule = "An element's position is the offset, plus each index times its stride."
        return f"{'; '.join(clauses)}. {rule}"

    def _table(self, step: int) -> list[list[str]]:
        rows = [["tensor", "storage", "shape", "stride", "offset", "contiguous"]]
        for r in self._readings:
            place = f"{r.strip.name[-1]} on {r.strip.device}"
            rows.append([r.name, place, *map(str, (r.shape, r.strides, r.offset, r.contiguous))])
        return rows

    def _draw(self) -> Block:
        self._lit: dict[tuple[_Strip, int], list[int]] = defaultdict(list)
        for step, (reading, _, position) in enumerate(self._visits):
            self._lit[reading.strip, position].append(step)
        blocks: list[Block] = [Panels(list(map(self._panel, self._readings))), self._formulas()]
        for strip in self._strips:
            summary = Span(strip.summary, color=colors.MUTED)
            blocks.append(Text(device_badge(strip.device), Span(strip.name, bold=True), summary))
            blocks.append(Chart(partial(self._draw_strip, strip)))
        return Column(blocks)

    def _draw_cell(
        self,
        scene: Scene,
        frame: tuple[float, float, float, float],
        strip: _Strip,
        position: int,
        hover: str,
    ) -> None:
        """Cells darken along the storage, so a grid's shading shows the order of its elements."""
        x, y, width, _ = frame
        depth = sorted(strip.texts).index(position) / max(1, len(strip.texts) - 1)
        fill = tint(device_color(strip.device), 0.04 + 0.32 * depth)
        scene.box(*frame, fill=fill, edge=colors.MUTED, thickness=1, hover=hover)
        steps = self._lit[strip, position]
        scene.box(*frame, fill=colors.MARKER, edge=colors.MUTED, thickness=1, steps=steps)
        scene.text(x + width / 2, y + 12, strip.texts[position], align="center")
        scene.text(
            x + width / 2, y + 28, f"@{position}", size=12, color=colors.MUTED, align="center"
        )

    def _panel(self, reading: _StridedTensor) -> Column:
        positions, strip = reading.positions, reading.strip
        texts = [text for at in positions.values() for text in (strip.texts[at], f"@{at}")]
        grid = Grid(reading.shape, reading.drawn, texts, 38, NARROW)
        scene = grid.scene()
        for index, position in positions.items():
            hover = f"{reading.element(index)} is at {reading.formula(index)} = {position}"
            self._draw_cell(scene, grid.frame(index), strip, position, hover)
        for step, (visited, index, _) in enumerate(self._visits):
            if visited is reading:
                scene.box(*grid.frame(index), edge=colors.INK, thickness=3, steps=step)
        facts = [
            f"shape {reading.shape}, stride {reading.strides}",
            f"offset {reading.offset}, {'' if reading.contiguous else 'not '}contiguous",
        ]
        name = Span(reading.name, bold=True, key=reading.color)
        title = Text(name, Span(f"in {strip.name[-1]}", color=colors.MUTED), size=16)
        blocks: list[Block] = [title, Text(Span("\n".join(facts), color=colors.MUTED)), scene]
        return Column(blocks, width=2 + max(scene.width, *map(measure, facts), 130), grow=0)

    def _formulas(self) -> Column:
        general = "position = offset + index[0]×stride[0] + index[1]×stride[1] + …"
        filled = [
            f"{r.element(index)} → {r.formula(index)} = {at}" for r, index, at in self._visits
        ]
        lines = [
            Text(Span(text, mono=True), size=17, align="center", steps=step)
            for step, text in enumerate([*filled, general])
        ]
        return Column([Deck(lines)], fill=colors.PANEL)

    def _draw_strip(self, strip: _Strip, room: float) -> Scene:
        """A storage, and under each cell a dot for each tensor that reads it."""
        scene = Scene(room)
        readers = {r: set(r.positions.values()) for r in self._readings if r.strip is strip}

        width = max([32, *(measure(text) + 6 for text in strip.texts.values())])
        width = max(width, measure(f"@{max(strip.texts, default=0)}", 12) + 6)
        left = 8 + min(room / 4, max(measure(reading.name, 12) for reading in readers))
        pitch = 38 + 16 * len(readers) + 16

        x, y, expected = left, 13, 0
        for position in [*sorted(strip.texts), strip.length]:
            if position > expected:
                skipped = f"{count(position - expected, 'element')} not drawn"
                scene.text(x + 11, y + 19, "…", align="center", hover=skipped)
                x += 22
            if position == strip.length:
                break
            if x + width > room - 23:
                x, y = left, y + pitch
            if x == left or not expected:
                for row, reading in enumerate(readers):
                    scene.text(0, y + 48 + 16 * row, reading.name, size=12, width=left - 6)
            self._draw_cell(
                scene, (x, y, width, 38), strip, position, f"position {position} of {strip.name}"
            )
            for row, (reading, positions) in enumerate(readers.items()):
                if position in positions:
                    scene.box(
                        x + width / 2 - 5, y + 43 + 16 * row, 10, 10, fill=reading.color, radius=5
                    )
            middle = x + width / 2
            pointer = [(middle - 7, y - 11), (middle + 7, y - 11), (middle, y - 2)]
            scene.polygon(pointer, fill=colors.INK, steps=self._lit[strip, position])
            x, expected = x + width, position + 1
        scene.height = y + pitch - 12
        return scene
