"""A row for each work-item and a column for each element, beside the C.

Neighbours that read neighbouring elements show as a diagonal, which is what coalescing looks like.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from edutensor.viz.captions.numerals import listed, number
from edutensor.viz.kernel_view.matrices import READ, WRITE, draw_mark, draw_matrices, is_matrix
from edutensor.viz.panels.frames import code_line
from edutensor.viz.scene import Scene, colors, measure, tint
from edutensor.viz.scene.blocks import MEDIUM, NARROW, Block, Chart, Column, Row, Span, Table, Text
from edutensor.workitems.memory import Access, Memory, WorkItem
from edutensor.workitems.running import KernelRun, Phase

_TOP, _VALUES = 58, 8
_MOST_LINES, _MOST_BANDS, _MOST_MARKS, _MOST_GROUPS = 60, 5, 600, 8


class KernelDrawing:
    """The panels of a run, and what each memory holds as the phases go by."""

    def __init__(self, run: KernelRun) -> None:
        self.run = run
        self.values: dict[Memory, list[Any]] = {
            x: list(x.first_values) for x, _ in run._buffers.values()
        }

    def advance(self, phase: Phase) -> None:
        for access in phase.accesses:
            values = self.values.setdefault(access.memory, list(access.memory.first_values))
            values[access.place] = access.value

    def code(self, phases: Sequence[Phase]) -> Column:
        """The source, with the lines of each step's phase marked."""
        run, fault = self.run, self.run.fault
        numbered = [(n, x.expandtabs(4).rstrip()) for n, x in enumerate(run._source.split("\n"), 1)]
        lines = [(n, text) for n, text in numbered if text]
        last = next((at for at, (n, _) in enumerate(lines) if fault and n == fault.line), 0)
        shown = lines[max(0, last + 5 - _MOST_LINES) :][:_MOST_LINES]
        active = [{run._kernel.sites[a.site][0] for a in x.accesses} | {x.barrier} for x in phases]
        rows = [
            Row(
                [Span(str(line), color=colors.MUTED), code_line(text, 12)],
                [step for step, each in enumerate(active) if line in each],
                len(phases) - 1 if fault and line == fault.line else (),
            )
            for line, text in shown
        ]
        blocks: list[Block] = [Table("rw", rows, size=12, dense=True)]
        if len(shown) < len(lines):
            part = f"These are lines {shown[0][0]} to {shown[-1][0]} of {lines[-1][0]}."
            blocks.append(Text(Span(part, color=colors.MUTED), size=12))
        return Column(blocks, fill=colors.PANEL, width=280)

    def phase(self, phase: Phase, items: Sequence[WorkItem], step: int) -> Column:
        is_faulty = self.run.fault and phase is self.run._phases[-1]
        faulty = list(filter(None, [self.run._state.faulty_access])) if is_faulty else []
        rows = {item: n for n, item in enumerate(items)}
        accesses = [a for a in (*phase.accesses, *faulty) if a.item in rows]
        memories = list(dict.fromkeys(a.memory for a in (*faulty, *accesses)))[:_MOST_BANDS]
        memories.sort(key=[a.memory for a in accesses].index)
        bands = [[a for a in accesses if a.memory is memory] for memory in memories]
        values = [
            self._values(
                own[0].memory,
                min(a.place for a in own),
                {a.place for a in own if a.kind != "reads"},
            )
            for own in bands
        ]
        chart = Chart(partial(self._draw_bands, bands, rows, faulty), (NARROW, MEDIUM))
        blocks = [self._groups(items[0].group.number), *self._matrices(phase, faulty)]
        notes = [
            Text(Span(x, color=colors.MUTED), size=12) for x in _omissions(phase, items, bands)
        ]
        return Column([*blocks, *notes, chart, *values], steps=step)

    def _matrices(self, phase: Phase, faulty: list[Access]) -> list[Block]:
        matrices: dict[Memory, list[Access]] = {}
        for access in (*phase.accesses, *faulty):
            if is_matrix(access.memory) and 0 <= access.place < len(access.memory.values):
                matrices.setdefault(access.memory, []).append(access)
        draw = partial(draw_matrices, list(matrices.values())[:_MOST_BANDS], faulty)
        return [Chart(draw, (NARROW, MEDIUM))] if matrices else []

    def counts(self, table: Sequence[Sequence[str]], step: int) -> Column:
        rows = [Row([Span(name, bold=True), *cells]) for name, *cells in table[1:]]
        memories = [memory for memory, _ in self.run._buffers.values()][:_MOST_BANDS]
        values = [self._values(memory, 0, set(memory.writes)) for memory in memories]
        return Column([Table("wrrr", rows, table[0]), *values], steps=step)

    def _groups(self, current: int) -> Text:
        total = math.prod(self.run._groups())
        first = max(0, min(current - _MOST_GROUPS // 2, total - _MOST_GROUPS))
        groups = [
            Span(str(group), fill=colors.MARKER if group == current else colors.PANEL)
            for group in range(first, total)[:_MOST_GROUPS]
        ]
        return Text(
            Span("group", color=colors.MUTED),
            *groups,
            Span(f"of {total:,}", color=colors.MUTED),
            Span("read", key=tint(READ, 0.4)),
            Span("write", key=WRITE),
            size=12,
        )

    def _values(self, memory: Memory, first: int, written: set[int]) -> Text:
        values = self.values.get(memory, memory.values)
        first = max(0, min(first, len(values) - _VALUES))
        cells = [
            Span(
                "?" if value is None else number(value),
                fill=tint(WRITE, 0.25) if at in written else None,
                edge=colors.FAINT,
            )
            for at, value in enumerate(values[first : first + _VALUES], first)
        ]
        return Text(Span(f"{memory.name}[{first}:]", mono=True), *cells, size=12)

    def _draw_bands(
        self,
        bands: list[list[Access]],
        rows: dict[WorkItem, int],
        faulty: list[Access],
        width: float,
    ) -> Scene:
        """Each band has the accesses to one memory."""
        pitch = 24 if len(rows) <= 8 else 15
        scene = Scene(width, _TOP + pitch * len(rows) + 4)
        names = [str(item).removeprefix("work-item ") for item in rows]
        left = 12 + max(measure(name, 12) for name in ["item", *names])
        scene.text(left - 10, _TOP - 12, "item", size=12, color=colors.MUTED, align="right")
        for n, name in enumerate(names):
            if n % 2 == 0:
                scene.box(0, _TOP + pitch * n, width, pitch, fill=colors.PANEL)
            scene.text(left - 10, _TOP + pitch * (n + 0.5), name, size=12, align="right")
        for n, band in enumerate(bands):
            share = (width - left) / len(bands)
            self._draw_band(scene, band, rows, faulty, (left + n * share, share - 8, pitch))
        return scene

    def _draw_band(
        self,
        scene: Scene,
        accesses: list[Access],
        rows: dict[WorkItem, int],
        faulty: list[Access],
        place: tuple[float, float, float],
    ) -> None:
        """`place` has the band's x and width, and the height of a row."""
        (x, width, pitch), memory = place, accesses[0].memory
        size, places = len(memory.values), [a.place for a in accesses]
        inside = [n for n in places if 0 <= n < size] or [0, size - 1]
        low, high = (0, size - 1) if size <= 32 else (min(inside), max(inside))
        low, high = low - (min(places) < 0), high + (max(places) >= size)  # for a stray one
        cell = min(width / max(1, high - low + 1), 24)
        first, last = max(low, 0), min(high, size - 1)
        scene.text(x, _TOP - 46, memory.name, bold=True, mono=True, width=width)
        for above, text in ((29, memory.space), (12, f"{first} to {last}")):
            scene.text(x, _TOP - above, text, size=12, color=colors.MUTED, width=width)
        frame = x + cell * (first - low), _TOP, cell * max(1, last - first + 1), pitch * len(rows)
        scene.box(*frame, edge=colors.MUTED, thickness=1, dashed=memory.space == "local")
        distinct = list({(a.item, a.place, a.kind): a for a in accesses}.values())
        for a in sorted(distinct[-_MOST_MARKS:], key=lambda a: a.kind):
            left = x + cell * (min(max(a.place, low), high) - low)
            y = _TOP + pitch * rows[a.item] + 2
            value = "" if a.value is None else f" = {number(a.value)}"
            line = self.run._kernel.sites[a.site][0]
            hover = f"{a.item} {a.kind} {memory.element(a.place)}{value}, line {line}"
            draw_mark(scene, (left, y, cell, pitch - 4), a.kind, hover)
            if any(a is each for each in faulty):
                ring = left - 4, y - 4, cell + 8, pitch + 4
                scene.box(*ring, edge=colors.ERROR, thickness=3, radius=4, hover=hover)


def _omissions(phase: Phase, items: Sequence[WorkItem], bands: list[list[Access]]) -> Iterator[str]:
    """Sentences on what the rows of work-items leave out."""
    if len(items) < len(phase.items):
        yield f"Only {len(items)} of the group's {len(phase.items):,} work-items have a row below."
    drawn = {own[0].memory for own in bands}
    if others := {
        a.memory.name for a in phase.accesses if a.item in items and a.memory not in drawn
    }:
        yield f"The accesses to {listed(sorted(others))} are not drawn."
    for own in bands:
        if len({(a.item, a.place, a.kind) for a in own}) > _MOST_MARKS:
            yield f"Only the last {_MOST_MARKS} accesses to {own[0].memory.name} are drawn."
