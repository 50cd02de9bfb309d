"""Memories with several axes, drawn as matrices with what a whole group reads and writes.

A tile shows here as a block. In a row for each work-item it would be scattered pieces.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from edutensor.recording.units import count
from edutensor.viz.captions.numerals import number
from edutensor.viz.scene import Scene, colors, measure, tint
from edutensor.workitems.memory import Access, Memory

READ, WRITE = colors.SERIES[3], colors.SERIES[2]
_MOST_SIDE, _CELL, _TOP, _GAP = 32, 12, 38, 16


def is_matrix(memory: Memory) -> bool:
    return len(memory.shape) > 1 and min(_sides(memory)) > 1


def _sides(memory: Memory) -> tuple[int, int]:
    """The matrices of a batch lie one below the other."""
    return math.prod(memory.shape[:-1]), memory.shape[-1]


def _window(used: Sequence[int], size: int) -> range:
    """All of a short axis, and of a long one the part where the accesses start."""
    start = max(0, min(min(used) - 2, size - _MOST_SIDE))
    return range(start, min(start + _MOST_SIDE, size))


def draw_mark(
    scene: Scene, frame: tuple[float, float, float, float], kind: str, hover: str
) -> None:
    """A write is the smaller, so that a read of the same element shows around it."""
    x, y, width, height = frame
    inset = 0 if kind == "reads" else min(2, width / 5)
    fill, edge = (tint(READ, 0.25), READ) if kind == "reads" else (WRITE, WRITE)
    mark = x + inset, y + inset, max(width - 2 * inset, 1), height - 2 * inset
    scene.box(*mark, fill=fill, edge=edge, thickness=1, hover=hover)


def draw_matrices(
    matrices: Sequence[Sequence[Access]], faulty: Sequence[Access], width: float
) -> Scene:
    """Side by side, in as many rows as they need. Each has accesses to one memory, inside it."""
    scene, x, y = Scene(width, 0), 4.0, 0.0
    for accesses in matrices:
        memory = accesses[0].memory
        height, length = _sides(memory)
        rows = _window([a.place // length for a in accesses], height)
        columns = _window([a.place % length for a in accesses], length)
        note = f"{memory.space}, {' × '.join(map(str, memory.shape))}"
        if len(rows) * len(columns) < height * length:
            note += f", part [{rows.start}:{rows.stop}, {columns.start}:{columns.stop}]"
        cell = min(_CELL, (width - 8) / len(columns))
        own = min(max(cell * len(columns), measure(note, 12) + 2), width - 8)
        if x + own > width - 4:
            x, y = 4, scene.height
        scene.text(x, y + 10, memory.name, bold=True, mono=True, width=own)
        scene.text(x, y + 26, note, size=12, color=colors.MUTED, width=own)
        _draw_cells(scene, accesses, faulty, (rows, columns), (x, y + _TOP, cell))
        x, scene.height = x + own + _GAP, max(scene.height, y + _TOP + cell * len(rows) + 8)
    return scene


def _draw_cells(
    scene: Scene,
    accesses: Sequence[Access],
    faulty: Sequence[Access],
    window: tuple[range, range],
    place: tuple[float, float, float],
) -> None:
    """`place` has the matrix's x and y, and the side of a cell."""
    (rows, columns), (x, y, cell), memory = window, place, accesses[0].memory
    right, bottom = x + cell * len(columns), y + cell * len(rows)
    for n in range(1, len(rows)):
        scene.line([(x, y + cell * n), (right, y + cell * n)], color=colors.FAINT, thickness=0.5)
    for n in range(1, len(columns)):
        scene.line([(x + cell * n, y), (x + cell * n, bottom)], color=colors.FAINT, thickness=0.5)
    is_local = memory.space == "local"
    scene.box(x, y, right - x, bottom - y, edge=colors.MUTED, thickness=1, dashed=is_local)
    cells: defaultdict[tuple[str, int], list[Access]] = defaultdict(list)
    for access in accesses:
        cells[access.kind, access.place].append(access)
    rings = []
    for (kind, index), own in sorted(cells.items()):
        row, column = divmod(index, memory.shape[-1])
        if row in rows and column in columns:
            left, top = x + cell * (column - columns.start), y + cell * (row - rows.start)
            others = len({a.item for a in own}) - 1
            value = "" if own[0].value is None else f" = {number(own[0].value)}"
            hover = (
                f"Row {row}, column {column}: {own[0].item} {kind} {memory.element(index)}{value}"
            )
            hover += f", as well as {count(others, 'other')}" if others else ""
            draw_mark(scene, (left, top, cell, cell), kind, hover)
            if any(a.memory is memory and a.place == index for a in faulty):
                rings.append((left - 2, top - 2, cell + 4, cell + 4))
    for ring in rings:
        scene.box(*ring, edge=colors.ERROR, thickness=3, radius=4)
