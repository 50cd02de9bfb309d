"""Draws the totals, a row for each line of the program, and the waste that was found."""

from collections import Counter

from edutensor.recording.log import Log
from edutensor.recording.units import count, size_text
from edutensor.viz.analyses.waste import line_of, waste_in
from edutensor.viz.conversions_view.totals import KINDS, ConversionEvent, Line, totals_by_line
from edutensor.viz.scene import colors, tint
from edutensor.viz.scene.blocks import Block, Cell, Column, Meter, Row, Span, Table, Text

PLURALS = {"copy": "copies"}
_MOST_LINES = 8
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

    def summary(self, step: int) -> Column:
        """The findings, with each kind once before any comes twice. Then the bytes of each kind."""
        seen, turns = Counter[str](), []
        for waste in self.waste:
            turns.append(seen[waste.title])
            seen[waste.title] += 1
        shown = [self.waste[at] for at in sorted(range(len(turns)), key=turns.__getitem__)]
        blocks: list[Block] = []
        for waste in shown[:_MOST_FINDINGS]:
            title = Span(waste.title, bold=True, color=colors.WARNING)
            lines = [
                Text(title, f"L{str(waste.source)[1:]} {waste.finding}", size=15),
                Text(Span(waste.fix, color=colors.MUTED), size=15),
            ]
            blocks.append(Column(lines, fill=tint(colors.WARNING, 0.1), edge=colors.WARNING))
        if more := len(shown[_MOST_FINDINGS:]):
            blocks.append(Text(f"{count(more, 'more finding')} of these kinds."))
        if not shown:
            text = "no repeated upload, round trip, wait in a loop or hidden widening."
            blocks.append(Text(Span("No waste found:", bold=True), text, size=15))
        sizes = Counter[str]()
        for each in self._conversions:
            route = f" from {each.event.origin} to {each.event.device}" if each.event.origin else ""
            sizes[heading(each.kind) + route] += each.nbytes
        rows = [
            Row(
                [
                    title,
                    size_text(nbytes),
                    Meter(nbytes / max(1, *sizes.values()), colors.SERIES[0]),
                ]
            )
            for title, nbytes in sizes.most_common(_MOST_LINES)
        ]
        return Column([*blocks, Table("lrw", rows)], steps=step)

    def table(self, shown: list[ConversionEvent]) -> Table:
        """The table, with each step's line marked."""
        # One more line takes no more room than a row for the rest would.
        most = _MOST_LINES + (len(self.lines) == _MOST_LINES + 1)
        columns, lines = self.columns(), self.largest_lines(most)
        others = [line for line in self.lines if all(line is not kept for kept in lines)]
        wasteful = {line_of(waste.source) for waste in self.waste}
        is_mixed = len({each.source.file for each in self.lines}) > 1
        rows = []
        for group in filter(None, [*([line] for line in lines), others]):
            source, own = group[0].source, {line_of(line.source) for line in group}
            color = colors.WARNING if own & wasteful else colors.INK
            label = f"{source.line}" + (" !" if own & wasteful else "")
            code = f"{source.script}: {source.text}" if is_mixed else source.text
            cells: list[Cell] = [
                Span(label, bold=True, color=color, hover=str(source)),
                Span(code, mono=True, color=color),
            ]
            if group is others:
                cells = ["", Span(count(len(others), "other line"), color=color)]
            total = Line(source)
            for line in group:
                total.counts.update(line.counts)
                total.nbytes.update(line.nbytes)
            steps = [at for at, each in enumerate(shown) if line_of(each.event.source) in own]
            cells += [cell(total, kind) if total.counts[kind] else "" for kind in columns]
            rows.append(Row(cells, steps))
        return Table("lw" + "r" * len(columns), rows, ["line", "", *map(heading, columns)])


def heading(kind: str) -> str:
    return PLURALS.get(kind, f"{kind}s")


def cell(line: Line, kind: str) -> str:
    if kind in ("share", "wait") or not line.counts[kind]:
        return f"{line.counts[kind]:,}" if line.counts[kind] else "–"
    return f"{line.counts[kind]:,} ({size_text(line.nbytes[kind])})"
