"""`viz.broadcast`: how two shapes are lined up and stretched, and the sum that undoes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edutensor.core.array import Array, broadcast_strides
from edutensor.core.dtypes import DType
from edutensor.core.errors import two_devices
from edutensor.core.op import result_type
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
from edutensor.viz.scene import Scene, colors, device_color, measure, since, tint
from edutensor.viz.scene.blocks import Block, Column, Deck, Panels, Span, Text

if TYPE_CHECKING:
    from edutensor.ops import Tensor

_CELL = 26
_COLUMN = 290
_LONGEST_NAME = 14


def broadcast(a: Tensor, b: Tensor) -> View:
    """Step through `a + b`: line the shapes up at the right, stretch the axes of size 1, and then
    sum a gradient back to each shape. If the shapes don't fit, show the axis at which they fail."""
    first, second = argument_names(2) or ("a", "b")
    if max(len(first), len(second)) > _LONGEST_NAME or first == second:
        first, second = "a", "b"
    arrays = [(first, array_of(a, "broadcast")), (second, array_of(b, "broadcast"))]
    if a.device is not b.device:
        raise two_devices("add", [a, b])
    return _Broadcast(arrays, result_type(a, b))


@dataclass
class _Operand:
    name: str
    device: str
    shape: Index
    strides: Index
    padded: Index
    """The shape with a 1 for each axis that it lacks."""
    values: NDArray[Any]
    """The corner that can be drawn, with the padded shape's axes."""

    def source(self, index: Index) -> Index:
        """The element that is read for an index of the stretched shape."""
        return tuple(i if n > 1 else 0 for i, n in zip(index, self.padded, strict=True))

    def read(self, index: Index) -> Any:
        return self.values[self.source(index)]

    def stretched(self, target: Index) -> list[int]:
        return [axis for axis, size in enumerate(self.padded) if size != target[axis]]

    def undoing(self, target: Index) -> str:
        """The code that turns the result's gradient into this operand's."""
        added = len(target) - len(self.shape)
        kept = tuple(axis - added for axis in self.stretched(target) if axis >= added)
        code = "grad" + (f".sum({_dims(tuple(range(added)))})" if added else "")
        return code + (f".sum({_dims(kept)}, keepdim=True)" if kept else "")


def _dims(axes: Index) -> str:
    return str(axes[0] if len(axes) == 1 else axes)


class _Broadcast(View):
    def __init__(self, arrays: list[tuple[str, Array]], dtype: DType) -> None:
        ndim = max(len(array.shape) for _, array in arrays)
        self._add = partial(np.add, dtype=dtype.numpy, casting="unsafe")
        self._operands = []
        for name, array in arrays:
            padded = (1,) * (ndim - len(array.shape)) + array.shape
            values = np.array(elements(array).reshape(padded)[tuple(slice(12) for _ in padded)])
            self._operands.append(
                _Operand(name, str(array.device), array.shape, array.strides, padded, values)
            )
        a, b = self._operands
        sentences = [
            f"Line the shapes {a.shape} and {b.shape} up at the right. A missing axis counts as 1."
        ]
        self._sizes: dict[int, int] = {}
        """The result's size along each axis, from the right, as far as the shapes agree."""
        self._clash: int | None = None
        for axis in reversed(range(ndim)):
            sizes = a.padded[axis], b.padded[axis]
            start = f"Axis {axis} has sizes {sizes[0]} and {sizes[1]}"
            if sizes[0] != sizes[1] and 1 not in sizes:
                sentences.append(
                    f"{start}. They differ and neither is 1, so the shapes don't broadcast."
                )
                self._clash = axis
                break
            short, self._sizes[axis] = (a, sizes[1]) if sizes[0] == 1 else (b, sizes[0])
            stretch = f"{short.name} stretches, with a stride of 0, so nothing is copied"
            sentences.append(f"{start}: {'they agree' if sizes[0] == sizes[1] else stretch}.")
        self._target = tuple(self._sizes[axis] for axis in sorted(self._sizes))
        self._added = len(sentences)
        """The step at which the result appears."""
        if self._clash is None:
            sentences.append(
                f"Now both have shape {self._target}, and are added element by element."
            )
            sentences += map(self._describe_backward, self._operands)
        super().__init__("broadcast", sentences)

    def _uses(self, operand: _Operand) -> int:
        return prod(self._target[axis] for axis in operand.stretched(self._target))

    def _describe_backward(self, operand: _Operand) -> str:
        if not (axes := operand.stretched(self._target)):
            if len(operand.shape) < len(self._target):
                return (
                    f"Backward: {operand.name} was not stretched, so its gradient only loses the "
                    "axes of size 1 that were added."
                )
            return f"Backward: {operand.name} was not stretched, so its gradient needs no sum."
        along = f"{'axes' if axes[1:] else 'axis'} {listed(list(map(str, axes)))}"
        return (
            f"Backward: each element of {operand.name} was used {self._uses(operand)} times, so "
            f"its gradient is the sum along {along}."
        )

    def _table(self, step: int) -> list[list[str]]:
        rows = [["tensor", "shape", "stride", "stretched stride", "gradient"]]
        for each in self._operands:
            rows.append([each.name, str(each.shape), str(each.strides)])
            if self._clash is None and step >= self._added:
                strides = broadcast_strides(each.shape, each.strides, self._target)
                rows[-1] += [str(strides), each.undoing(self._target)]
        return rows

    def _step_of(self, axis: int) -> int:
        return len(self._operands[0].padded) - axis

    def _draw(self) -> Block:
        forward = list(map(self._operand_panel, self._operands))
        if self._clash is not None:
            return Column([self._draw_shapes(), Panels(forward)])
        backward = Panels(list(map(self._gradient_panel, range(3))))
        return Column([self._draw_shapes(), Panels([*forward, self._result_panel()]), backward])

    def _draw_shapes(self) -> Scene:
        ndim = len(self._operands[0].padded)
        width = 12 + max(
            [40, *(measure(str(n), 16, bold=True) for o in self._operands for n in o.shape)]
        )
        names = [*(each.name for each in self._operands), "result"]
        left = 14 + max(measure(name, 16) for name in names)
        scene = Scene(left + ndim * width, 110)
        for row, name in enumerate(names):
            scene.text(left - 12, 40 + 26 * row, name, size=16, align="right")
        scene.line([(0, 79), (left + ndim * width, 79)], thickness=1)
        for axis in range(ndim):
            x, step = left + width * axis, self._step_of(axis)
            fill = tint(colors.ERROR, 0.25) if axis == self._clash else colors.MARKER
            if axis in self._sizes or axis == self._clash:
                scene.box(x + 2, 26, width - 4, 80, fill=fill, radius=6, steps=step)
                size, color = (
                    (str(self._sizes[axis]), colors.INK)
                    if axis in self._sizes
                    else ("✗", colors.ERROR)
                )
                scene.text(
                    x + width / 2,
                    93,
                    size,
                    size=16,
                    bold=True,
                    color=color,
                    align="center",
                    steps=since(step),
                )
            scene.text(
                x + width / 2, 15, f"axis {axis}", size=12, color=colors.MUTED, align="center"
            )
            for row, each in enumerate(self._operands):
                missing = axis < ndim - len(each.shape)
                text, color = (
                    ("(1)", colors.MUTED) if missing else (str(each.padded[axis]), colors.INK)
                )
                scene.text(
                    x + width / 2,
                    40 + 26 * row,
                    text,
                    size=16,
                    bold=not missing,
                    color=color,
                    align="center",
                )
        return scene

    def _grid(self, shape: Index, value: Callable[[Index], Any]) -> tuple[Grid, dict[Index, str]]:
        whole = self._target if self._clash is None else shape
        limits = corner(whole, 4 if len(whole) < 3 else 2, 4, 36)
        drawn = tuple(map(min, shape, limits[len(limits) - len(shape) :]))
        texts = {index: number(np.asarray(value(index)).item()) for index in np.ndindex(drawn)}
        return Grid(shape, drawn, list(texts.values()), _CELL, _COLUMN), texts

    def _operand_panel(self, operand: _Operand) -> Column:
        shape = self._target if self._clash is None else operand.padded
        grid, texts = self._grid(shape, operand.read)
        scene, color = grid.scene(), device_color(operand.device)
        for index, text in texts.items():
            source = operand.source(index)
            hover = operand.name + subscript(source[len(source) - len(operand.shape) :])
            stretched_axes = [axis for axis, i in enumerate(index) if i != source[axis]]
            steps = since(self._step_of(stretched_axes[0]) if stretched_axes else 0)
            _draw_cell(scene, grid, index, text, None if stretched_axes else color, steps, hover)
        title = Text(Span(operand.name, bold=True), device_badge(operand.device), size=15)
        return _panel(title, Deck(list(self._strides(operand))), scene)

    def _result_panel(self) -> Column:
        a, b = self._operands
        with np.errstate(all="ignore"):
            grid, texts = self._grid(self._target, lambda i: self._add(a.read(i), b.read(i)))
        steps = since(self._added)
        scene = grid.scene(steps)
        for index, text in texts.items():
            _draw_cell(scene, grid, index, text, colors.SERIES[-1], steps)
        name = Span(f"{a.name} + {b.name}", bold=True, fill=colors.BACKGROUND)
        shape = Text(Span(f"shape {self._target}", color=colors.MUTED), steps=steps)
        return _panel(Text(name, size=15, steps=steps), shape, scene)

    def _strides(self, operand: _Operand) -> Iterator[Text]:
        """The shape and strides, as they are after each axis has had its turn."""
        ndim = len(operand.padded)
        for step in range(self._added):
            known = ndim - step
            shape = tuple(
                self._sizes.get(axis, n) if axis >= known else n
                for axis, n in enumerate(operand.padded)
            )
            shape = shape[min(known, ndim - len(operand.shape)) :]
            text = (
                f"shape {shape}, stride {broadcast_strides(operand.shape, operand.strides, shape)}"
            )
            steps = since(step) if step == self._added - 1 else step
            yield Text(Span(text, color=colors.MUTED), steps=steps)

    def _gradient_panel(self, column: int) -> Column:
        """A gradient of `(a + b).sum()`: an operand's, or the result's, which is all ones."""
        first, is_operand = self._added + 1, column < 2
        title, code, shape, total = (
            "grad, as from .sum()",
            "arrives for the result",
            self._target,
            1,
        )
        if is_operand:
            operand = self._operands[column]
            title, code = f"gradient of {operand.name}", operand.undoing(self._target)
            shape, total = operand.shape, self._uses(operand)
        steps = since(first + column % 2)
        grid, texts = self._grid(shape, lambda _: total)
        scene = grid.scene(steps)
        for index, text in texts.items():
            # Mark the gradients that add up to an operand's first element, and that element.
            lit = [
                first + order
                for order, each in enumerate(self._operands)
                if (column == order and not any(index))
                or (not is_operand and not any(each.source(index)))
            ]
            _draw_cell(scene, grid, index, text, colors.GRADIENT, steps, lit=lit)
        return _panel(
            Text(Span(title, bold=True, color=colors.GRADIENT), size=15, steps=steps),
            Text(Span(code, mono=is_operand, color=colors.MUTED), steps=steps),
            scene,
        )


def _panel(title: Text, facts: Block, grid: Scene) -> Column:
    return Column([title, facts, grid], width=max(240, grid.width))


def _draw_cell(
    scene: Scene,
    grid: Grid,
    index: Index,
    text: str,
    color: str | None,
    steps: range,
    hover: str | None = None,
    lit: Sequence[int] = (),
) -> None:
    """A cell with no colour is a repeat: it reads the element of another cell."""
    x, y, width, height = frame = grid.frame(index)
    fill = tint(color, 0.22) if color else None
    scene.box(
        *frame,
        fill=fill,
        edge=colors.MUTED,
        thickness=1,
        dashed=not color,
        steps=steps,
        hover=hover,
    )
    if lit:
        scene.box(*frame, fill=colors.MARKER, edge=colors.MUTED, thickness=1, steps=lit)
    ink = colors.INK if color else colors.MUTED
    scene.text(x + width / 2, y + height / 2, text, color=ink, align="center", steps=steps)
