"""The C on the left. On the right a row for each work-item, and a column for each element.

Neighbours that read neighbouring elements show as a diagonal, which is what coalescing looks like.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from edutensor.viz.captions.numerals import number
from edutensor.viz.scene import Scene, colors, measure, tint
from edutensor.workitems.memory import Access, Memory, WorkItem
from edutensor.workitems.running import KernelRun, Phase

_LINE, _TOP, _PANEL, _VALUES = 17, 96, 580, 8
_MOST_LINES, _MOST_BANDS, _MOST_MARKS, _MOST_GROUPS = 60, 5, 600, 16
_COLORS = {"reads": colors.SERIES[3], "writes": colors.SERIES[2], "updates": colors.SERIES[2]}


class KernelDrawing:
    """A scene, and what each memory holds as the phases go by."""

    def __init__(self, run: KernelRun, rows: int) -> None:
        self.run, self.row = run, 24 if rows <= 8 else 15
        numbered = [(n, x.expandtabs(4).rstrip()) for n, x in enumerate(run._source.split("\n"), 1)]
        self.lines = [(n, text) for n, text in numbered if text]
        last = next(
            (at for at, (n, _) in enumerate(self.lines) if run.fault and n == run.fault.line), 0
        )
        self.lines = self.lines[max(0, last + 5 - _MOST_LINES) :][:_MOST_LINES]
        longest = max(measure(text, 12, mono=True) for _, text in self.lines)
        self.left = min(max(longest + 66, 380), 620)
        self.bottom = _TOP + self.row * max(rows, 5)
        self.scene = Scene(self.left + _PANEL, 0)
        self.values: dict[Memory, list[Any]] = {
            x: list(x.first_values) for x, _ in run._buffers.values()
        }
        self.scene.height = max(self.bottom + 30, 24 + _LINE * len(self.lines))
        self.scene.box(
            8, 6, self.left - 20, 12 + _LINE * len(self.lines), fill=colors.PANEL, radius=6
        )

    def advance(self, phase: Phase) -> None:
        for access in phase.accesses:
            values = self.values.setdefault(access.memory, list(access.memory.first_values))
            values[access.place] = access.value

    def finished(self) -> Scene:
        for at, (line, text) in enumerate(self.lines):
            y, indent = 20 + _LINE * at, 7.2 * min(20, len(text) - len(text.lstrip()))
            self.scene.text(34, y, str(line), size=12, color=colors.MUTED, align="right")
            self.scene.text(
                42 + indent, y, text.strip(), size=12, mono=True, width=self.left - 58 - indent
            )
        return self.scene

    def draw_phase(self, phase: Phase, items: Sequence[WorkItem], step: int) -> None:
        scene, run = self.scene, self.run
        fault = run.fault if phase is run._phases[-1] else None
        faulty_access = run._state.faulty_access if fault else None
        active = {run._kernel.sites[a.site][0] for a in phase.accesses} | {phase.barrier}
        for at, (line, _) in enumerate(self.lines):
            if (is_wrong := fault and line == fault.line) or line in active:
                fill = tint(colors.ERROR, 0.25) if is_wrong else colors.MARKER
                scene.box(12, 12 + _LINE * at, self.left - 28, _LINE, fill=fill, steps=step)
        self._draw_groups(items[0].group.number, step)
        for n, item in enumerate(items):
            y = _TOP + self.row * n
            if n % 2 == 0:
                scene.box(self.left, y, _PANEL - 12, self.row, fill=colors.PANEL, steps=step)
            name = str(item).removeprefix("work-item ")
            scene.text(
                self.left + 62, y + self.row / 2, name, size=12, align="right", width=62, steps=step
            )
        scene.text(self.left, _TOP - 12, "work-item", size=12, color=colors.MUTED, steps=step)
        rows = {item: n for n, item in enumerate(items)}
        accesses = [a for a in (*phase.accesses, *filter(None, [faulty_access])) if a.item in rows]
        memories = list(
            dict.fromkeys(a.memory for a in (*filter(None, [faulty_access]), *accesses))
        )[:_MOST_BANDS]
        memories.sort(key=[a.memory for a in accesses].index)
        for n, memory in enumerate(memories):
            width = (_PANEL - 84) / len(memories)
            own = [a for a in accesses if a.memory is memory]
            self._draw_band(own, rows, faulty_access, self.left + 72 + n * width, width - 10, step)
            written = {a.place for a in own if a.kind != "reads"}
            self._draw_values(memory, min(a.place for a in own), written, n, step)

    def _draw_groups(self, current: int, step: int) -> None:
        scene, total = self.scene, math.prod(self.run._groups())
        scene.text(self.left, 20, "group", size=12, color=colors.MUTED, steps=step)
        first = max(0, min(current - _MOST_GROUPS // 2, total - _MOST_GROUPS))
        width = 24 if total <= 100 else 42
        for n, group in enumerate(range(first, total)[: 384 // width]):
            x, fill = (
                self.left + 44 + width * n,
                colors.MARKER if group == current else colors.PANEL,
            )
            scene.box(x, 9, width - 2, 22, fill=fill, radius=4, steps=step)
            scene.text(x + width / 2 - 1, 20, str(group), size=12, align="center", steps=step)
        for x, kind in ((448, "reads"), (512, "writes")):
            self._draw_mark(self.left + x, 15, 10, 10, kind, step, None)
            scene.text(self.left + x + 14, 20, kind[:-1], size=12, steps=step)

    def _draw_mark(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        kind: str,
        step: int,
        hover: str | None,
    ) -> None:
        color = _COLORS[kind]
        fill = tint(color, 0.25) if kind == "reads" else color
        self.scene.box(
            x, y, width, height, fill=fill, edge=color, thickness=1, steps=step, hover=hover
        )

    def _draw_band(
        self,
        accesses: list[Access],
        rows: dict[WorkItem, int],
        faulty_access: Access | None,
        x: float,
        width: float,
        step: int,
    ) -> None:
        scene, memory = self.scene, accesses[0].memory
        size, places = len(memory.values), [a.place for a in accesses]
        inside = [n for n in places if 0 <= n < size] or [0, size - 1]
        low, high = (0, size - 1) if size <= 32 else (min(inside), max(inside))
        low, high = (
            low - (min(places) < 0),
            high + (max(places) >= size),
        )  # a column for a stray one
        cell = min(width / max(1, high - low + 1), 24)
        scene.text(x, _TOP - 46, memory.name, bold=True, mono=True, width=width, steps=step)
        scene.text(x, _TOP - 29, memory.space, size=12, color=colors.MUTED, steps=step)
        ends = max(low, 0), min(high, size - 1)
        scene.text(
            x,
            _TOP - 12,
            f"{ends[0]} to {ends[1]}",
            size=12,
            color=colors.MUTED,
            width=width,
            steps=step,
        )
        frame = (
            x + cell * (ends[0] - low),
            _TOP,
            cell * max(1, ends[1] - ends[0] + 1),
            self.row * len(rows),
        )
        scene.box(
            *frame, edge=colors.MUTED, thickness=1, dashed=memory.space == "local", steps=step
        )
        distinct = list({(a.item, a.place, a.kind): a for a in accesses}.values())
        for a in sorted(distinct[-_MOST_MARKS:], key=lambda a: a.kind):
            left = x + cell * (min(max(a.place, low), high) - low)
            y, inset = (
                _TOP + self.row * rows[a.item] + 2,
                0 if a.kind == "reads" else min(2, cell / 5),
            )
            value = "" if a.value is None else f" = {number(a.value)}"
            hover = (
                f"{a.item} {a.kind} {memory.element(a.place)}{value}, line "
                f"{self.run._kernel.sites[a.site][0]}"
            )
            self._draw_mark(
                left + inset,
                y + inset,
                max(cell - 2 * inset, 1),
                self.row - 4 - 2 * inset,
                a.kind,
                step,
                hover,
            )
            if a is faulty_access:
                scene.box(
                    left - 4,
                    y - 4,
                    cell + 8,
                    self.row + 4,
                    edge=colors.ERROR,
                    thickness=3,
                    radius=4,
                    steps=step,
                    hover=hover,
                )

    def _draw_values(
        self, memory: Memory, first: int, written: set[int], row: int, step: int
    ) -> None:
        scene, values = self.scene, self.values.get(memory, memory.values)
        first, y = max(0, min(first, len(values) - _VALUES)), self.bottom + 22 + 26 * row
        scene.height = max(scene.height, y + 18)
        scene.text(
            self.left + 108,
            y,
            f"{memory.name}[{first}:]",
            size=12,
            mono=True,
            align="right",
            width=108,
            steps=step,
        )
        for n, value in enumerate(values[first : first + _VALUES]):
            x, text = self.left + 114 + 57 * n, "?" if value is None else number(value)
            fill = tint(_COLORS["writes"], 0.25) if first + n in written else None
            scene.box(x, y - 11, 57, 22, fill=fill, edge=colors.FAINT, thickness=1, steps=step)
            scene.text(x + 28, y, text, size=12, align="center", width=54, steps=step)

    def draw_counts(self, table: Sequence[Sequence[str]], step: int) -> None:
        for n, (name, *cells) in enumerate(table):
            y = 40 + 32 * n
            self.scene.text(self.left + 10, y, name, size=15, bold=True, steps=step)
            for column, cell in enumerate(cells):
                color = colors.INK if n else colors.MUTED
                self.scene.text(
                    self.left + 260 + 140 * column,
                    y,
                    cell,
                    size=15,
                    color=color,
                    align="right",
                    steps=step,
                )
        for row, (memory, _) in enumerate(list(self.run._buffers.values())[:_MOST_BANDS]):
            self._draw_values(memory, 0, set(memory.writes), row, step)
