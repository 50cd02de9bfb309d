"""Real tensors as grids of cells, for the views that look at tensors and not at a recording."""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Sequence
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.core.array import Array
from edutensor.core.errors import describe, to_tensor
from edutensor.core.launch import download
from edutensor.ops import is_tensor
from edutensor.ops.errors import check_has_values
from edutensor.viz.scene import Point, Scene, colors, measure
from edutensor.viz.scene.scene import Steps

Index = tuple[int, ...]
_MARGIN = 2  # for a thick outline


def argument_names(count: int) -> list[str] | None:
    """How the caller's caller wrote its first arguments, such as `x.T`, if its text can be had."""
    frame = sys._getframe(2)
    first, last, start, end = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    lines = [line.encode() for line in linecache.getlines(frame.f_code.co_filename)]
    try:
        *above, final = lines[(first or 1) - 1 : last]
        text = b"".join([*above, final[:end]])[start:].decode()
        call = ast.parse(f"({text})", mode="eval").body
    except (SyntaxError, ValueError):
        return None
    if not isinstance(call, ast.Call) or len(call.args) != count:
        return None
    return (
        None
        if any(isinstance(a, ast.Starred) for a in call.args)
        else list(map(ast.unparse, call.args))
    )


def array_of(tensor: object, view: str) -> Array:
    if not is_tensor(tensor):
        fix = to_tensor(tensor)
        if isinstance(tensor, list | tuple) and any(map(is_tensor, tensor)):
            fix = f"Pass them one by one, as in viz.{view}(a, b)."
        raise TypeError(f"viz.{view} draws dense tensors, and was given {describe(tensor)}. {fix}")
    if tensor.layout.name != "strided":
        raise TypeError(
            f"viz.{view} draws dense tensors, and was given a {tensor.layout.name} tensor. "
            "Use .to_dense() first."
        )
    return tensor._array


def elements(array: Array) -> NDArray[Any]:
    """An array's values on the host. Read them at once, as they may be its own memory."""
    check_has_values(array)
    return np.asarray(download(array, "drawing it"))


def corner(shape: Index, rows: int, columns: int, whole: int) -> Index:
    """How much of each axis to draw: all of a small tensor, and the first corner of a large one."""
    if prod(shape) <= whole and prod(shape[:-2]) <= 4 and max(shape, default=0) <= 12:
        return shape
    limits = [*[1] * len(shape), 2, rows, columns][-len(shape) :]
    return tuple(map(min, shape, limits))


def subscript(index: Sequence[object]) -> str:
    return f"[{', '.join(map(str, index))}]" if index else ""


class Grid:
    """Where each drawn element of a tensor goes. Leading axes make one matrix after another."""

    def __init__(
        self, shape: Index, drawn: Index, texts: Sequence[str], height: float, room: float
    ) -> None:
        self.cell_width = max([36, *(measure(text) + 10 for text in texts)])
        self.cell_height = height
        self.cropped = drawn != shape
        self.corners: dict[Index, Point] = {}
        self.headings: dict[str, Point] = {}
        self.width = self.height = 0.0
        rows, columns = (1, 1, *drawn)[-2:]
        x = y = 0.0
        for leading in product(*map(range, drawn[:-2])):
            heading = subscript(leading)
            width = max(columns * self.cell_width, measure(heading, 12, mono=True))
            if x and x + width > room:
                x, y = 0, self.height + 4
            top = y + 18 * bool(leading)
            self.headings[heading] = (x, y + 8)
            for index in product(*map(range, drawn[-2:])):
                row, column = (0, 0, *index)[-2:]
                self.corners[leading + index] = (x + column * self.cell_width, top + row * height)
            self.width, self.height = max(self.width, x + width), top + rows * height
            x += width + 14
        self.note = f"the first {drawn}" if self.cropped else "" if self.corners else "no elements"
        self.width = max(self.width, measure(self.note, 12))
        self.height += 20 * bool(self.note)

    def scene(self, steps: Steps = None) -> Scene:
        """A drawing of the grid's size, with what is written around its cells."""
        scene = Scene(self.width + 2 * _MARGIN, self.height + 2 * _MARGIN)
        style: dict[str, Any] = {"size": 12, "color": colors.MUTED, "steps": steps}
        for heading, (left, middle) in self.headings.items():
            scene.text(_MARGIN + left, _MARGIN + middle, heading, mono=True, **style)
        scene.text(_MARGIN, _MARGIN + self.height - 9, self.note, **style)
        return scene

    def frame(self, index: Index) -> tuple[float, float, float, float]:
        """A cell's x, y, width and height."""
        x, y = self.corners[index]
        return _MARGIN + x, _MARGIN + y, self.cell_width, self.cell_height
