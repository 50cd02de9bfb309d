"""Draws the totals, a row for each line of the program, and the waste that was found."""

from collections import Counter

from edutensor.recording.log import Log
from edutensor.recording.units import count, size_text
from edutensor.viz.conversions_view.cards import BOTTOM, TOP
from edutensor.viz.conversions_view.totals import (
    KINDS,
    ConversionEvent,
    Line,
    line_of,
    totals_by_line,
    waste_in,
)
from edutensor.viz.scene import Scene, colors, measure, tint

PLURALS = {"copy": "copies"}
_MOST_LINES = 8
_FINDINGS_ABOVE = 4
_MOST_FINDINGS = 12


class TotalsTable:
    """The totals and the waste of a recording's conversions."""

    def __init__(self, log: Log, conversions: list[ConversionEvent]) -> None:
        self._conversions = conversions
        self.lines, self.waste = totals_by_line(log, conversions), waste_in(log)

    def columns(self) -> list[str]:
        return [kind for kind in (*KINDS, "wait") if any(line.counts[kind] for line in self.lines)]

    def largest_lines(self, most: int) -> list[Line]:
        wasteful = {line_of(waste.source) for waste in self.waste}
        ranked = sorted(
            self.lines, key=lambda x: (line_of(x.source) not in wasteful, -x.nbytes.total())
        )
        chosen = {line_of(line.source) for line in ranked[:most]}
        return [line for line in self.lines if line_of(line.source) in chosen]

    def draw_waste(self, scene: Scene, step: int, below: float) -> float:
        """The findings: in the place that the cards have at other steps, and then `below` the
        table. Each kind comes once before any comes twice. Returns the y of the bottom."""
        seen, turns = Counter[str](), []
        for waste in self.waste:
            turns.append(seen[waste.title])
            seen[waste.title] += 1
        shown = [self.waste[at] for at in sorted(range(len(turns)), key=turns.__getitem__)]
        if not shown:
            used = scene.text(24, TOP + 20, "No waste found:", size=16, bold=True, steps=step)
            text = "no repeated upload, round trip, wait in a loop or hidden widening."
            scene.text(32 + used, TOP + 20, text, size=16, steps=step)
        above = min(len(shown), _FINDINGS_ABOVE)
        self._draw_totals(scene, step, TOP + max(40, 76 * above))
        pitch = min(76, (BOTTOM - TOP + 6) / max(above, 1))
        for row, waste in enumerate(shown[:_MOST_FINDINGS]):
            y = TOP + row * pitch if row < above else below
            below += pitch * (row >= above)
            middle, color = y + pitch / 2 - 3, colors.WARNING
            scene.box(
                16, y, 928, pitch - 6, fill=tint(color, 0.1), edge=color, radius=8, steps=step
            )
            scene.text(28, middle, waste.title, size=16, bold=True, color=color, steps=step)
            finding = f"L{str(waste.source)[1:]} {waste.finding}"
            scene.text(196, middle - 11, finding, size=15, width=736, steps=step)
            scene.text(
                196, middle + 11, waste.fix, size=15, color=colors.MUTED, width=736, steps=step
            )
        if more := len(shown[_MOST_FINDINGS:]):
            scene.text(24, below + 10, f"{count(more, 'more finding')} of these kinds.", steps=step)
        return below + 24 * bool(more)

    def _draw_totals(self, scene: Scene, step: int, top: float) -> None:
        """Draw the totals in the space that the findings leave."""
        sizes = Counter[str]()
        for each in self._conversions:
            route = f" from {each.event.origin} to {each.event.device}" if each.event.origin else ""
            sizes[heading(each.kind) + route] += each.nbytes
        for row, (title, nbytes) in enumerate(sizes.most_common(max(0, int(BOTTOM - top) // 29))):
            y, width = top + 18 + 29 * row, max(2, 500 * nbytes / max(1, *sizes.values()))
            scene.text(24, y, title, size=16, width=290, steps=step)
            scene.box(324, y - 10, width, 20, fill=colors.SERIES[0], steps=step)
            scene.text(332 + width, y, size_text(nbytes), size=16, width=110, steps=step)

    def draw(self, scene: Scene, top: float, shown: list[ConversionEvent]) -> float:
        """The table, with each step's line marked. Returns the y of its bottom."""
        # One more line takes no more room than a row for the rest would.
        most = _MOST_LINES + (len(self.lines) == _MOST_LINES + 1)
        columns, lines = self.columns(), self.largest_lines(most)
        if others := [line for line in self.lines if all(line is not kept for kept in lines)]:
            rest = Line(others[0].source)
            for line in others:
                rest.counts.update(line.counts)
                rest.nbytes.update(line.nbytes)
            lines.append(rest)
        widths = [
            18
            + min(
                120,
                max(measure(heading(kind), bold=True), *(measure(cell(x, kind)) for x in lines)),
            )
            for kind in columns
        ]
        rights = [936 - sum(widths[i + 1 :]) for i in range(len(columns))]
        wasteful, room = {line_of(waste.source) for waste in self.waste}, 936 - sum(widths) - 84
        scene.box(16, top, 928, 26, fill=colors.PANEL, radius=4)
        scene.text(24, top + 13, "line", bold=True)
        for kind, right in zip(columns, rights, strict=True):
            scene.text(right, top + 13, heading(kind), bold=True, align="right")
        for row, line in enumerate(lines):
            y, is_rest = top + 39 + 24 * row, row == most
            own = {line_of(each.source) for each in (others if is_rest else [line])}
            steps = [i for i, each in enumerate(shown) if line_of(each.event.source) in own]
            scene.box(16, y - 12, 928, 24, fill=colors.MARKER, radius=4, steps=steps)
            color = colors.WARNING if own & wasteful else colors.INK
            if not is_rest:
                label = f"{line.source.line}" + (" !" if own & wasteful else "")
                scene.text(24, y, label, bold=True, color=color, width=54, hover=str(line.source))
            code = count(len(others), "other line") if is_rest else line.source.text
            if not is_rest and len({each.source.file for each in self.lines}) > 1:
                code = f"{line.source.script}: {code}"
            scene.text(82, y, code, mono=not is_rest, color=color, width=room)
            for kind, right, width in zip(columns, rights, widths, strict=True):
                scene.text(right, y, cell(line, kind), align="right", width=width - 6)
        return top + 27 + 24 * len(lines)


def heading(kind: str) -> str:
    return PLURALS.get(kind, f"{kind}s")


def cell(line: Line, kind: str) -> str:
    if kind in ("share", "wait") or not line.counts[kind]:
        return f"{line.counts[kind]:,}" if line.counts[kind] else "–"
    return f"{line.counts[kind]:,} ({size_text(line.nbytes[kind])})"
