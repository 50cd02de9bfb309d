"""`viz.strides`: each tensor's grid, over the flat storage that it is a way to read."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

from edutensor.core.array import Array, geometry_of
from edutensor.recording.units import count, size_text
from edutensor.viz.captions.numerals import listed, number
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
from edutensor.viz.scene import WIDTH, Point, Scene, colors, device_color, measure, tint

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

    def _draw(self) -> Scene:
        scene = Scene()
        self._lit: dict[tuple[_Strip, int], list[int]] = defaultdict(list)
        for step, (reading, _, position) in enumerate(self._visits):
            self._lit[reading.strip, position].append(step)
        grids = self._draw_grids(scene)
        y = max(grid.origin[1] + grid.height for grid in grids.values()) + 30
        self._draw_formulas(scene, y)
        y += 30
        cells: dict[tuple[_Strip, int], Point] = {}
        for strip in self._strips:
            y = self._draw_strip(scene, strip, y, cells) + 10
        scene.height = round(y)
        for step, (reading, index, position) in enumerate(self._visits):
            scene.box(*grids[reading].frame(index), edge=colors.INK, thickness=3, steps=step)
            x, top = cells[reading.strip, position]
            scene.polygon(
                [(x - 7, top - 11), (x + 7, top - 11), (x, top - 2)], fill=colors.INK, steps=step
            )
        return scene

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

    def _draw_grids(self, scene: Scene) -> dict[_StridedTensor, Grid]:
        grids: dict[_StridedTensor, Grid] = {}
        x, y = 16.0, 8.0
        for reading in self._readings:
            positions, strip = reading.positions, reading.strip
            texts = [text for at in positions.values() for text in (strip.texts[at], f"@{at}")]
            grid = Grid(reading.shape, reading.drawn, texts, 38, WIDTH - 32)
            facts = [
                f"shape {reading.shape}, stride {reading.strides}",
                f"offset {reading.offset}, {'' if reading.contiguous else 'not '}contiguous",
            ]
            width = max(grid.width, *map(measure, facts), 130)
            if x > 16 and x + width > WIDTH - 16:
                x, y = 16, max(each.origin[1] + each.height for each in grids.values()) + 14
            scene.width = max(scene.width, x + width + 16)
            scene.box(x, y + 6, 12, 12, fill=reading.color, radius=6)
            end = (
                x
                + 18
                + scene.text(x + 18, y + 12, reading.name, size=16, bold=True, width=width - 60)
            )
            scene.text(end + 8, y + 12, f"in {strip.name[-1]}", color=colors.MUTED)
            for row, fact in enumerate(facts):
                scene.text(x, y + 33 + 18 * row, fact, color=colors.MUTED)
            grid.place(scene, x, y + 66)
            for index, position in positions.items():
                hover = f"{reading.element(index)} is at {reading.formula(index)} = {position}"
                self._draw_cell(scene, grid.frame(index), strip, position, hover)
            grids[reading] = grid
            x += width + 28
        return grids

    def _draw_formulas(self, scene: Scene, y: float) -> None:
        general = "position = offset + index[0]×stride[0] + index[1]×stride[1] + …"
        filled = [
            f"{r.element(index)} → {r.formula(index)} = {at}" for r, index, at in self._visits
        ]
        scene.box(16, y - 17, scene.width - 32, 34, fill=colors.PANEL, radius=8)
        for step, text in enumerate([*filled, general]):
            scene.text(
                scene.width / 2,
                y,
                text,
                size=18,
                mono=True,
                align="center",
                width=scene.width - 48,
                steps=step,
            )

    def _draw_strip(
        self, scene: Scene, strip: _Strip, y: float, cells: dict[tuple[_Strip, int], Point]
    ) -> float:
        """Draws a storage with its top at `y`, and under each cell a dot for each tensor that
        reads it. Returns the y of the bottom."""
        x = 24 + scene.badge(16, y + 12, strip.device, device_color(strip.device))
        x += 8 + scene.text(x, y + 12, strip.name, bold=True)
        scene.text(x, y + 12, strip.summary, color=colors.MUTED)
        readers = {r: set(r.positions.values()) for r in self._readings if r.strip is strip}

        width = max([32, *(measure(text) + 6 for text in strip.texts.values())])
        width = max(width, measure(f"@{max(strip.texts, default=0)}", 12) + 6)
        left = 24 + min(130, max(measure(reading.name, 12) for reading in readers))
        pitch = 38 + 16 * len(readers) + 16

        x, y, expected = left, y + 38, 0
        for position in [*sorted(strip.texts), strip.length]:
            if position > expected:
                skipped = f"{count(position - expected, 'element')} not drawn"
                scene.text(x + 11, y + 19, "…", align="center", hover=skipped)
                x += 22
            if position == strip.length:
                break
            if x + width > scene.width - 26:
                x, y = left, y + pitch
            if x == left or not expected:
                for row, reading in enumerate(readers):
                    scene.text(16, y + 48 + 16 * row, reading.name, size=12, width=left - 22)
            self._draw_cell(
                scene, (x, y, width, 38), strip, position, f"position {position} of {strip.name}"
            )
            for row, (reading, positions) in enumerate(readers.items()):
                if position in positions:
                    scene.box(
                        x + width / 2 - 5, y + 43 + 16 * row, 10, 10, fill=reading.color, radius=5
                    )
            cells[strip, position] = (x + width / 2, y)
            x, expected = x + width, position + 1
        return y + pitch - 12
