"""What was found in a recording, as a short list. Among tabs, each entry leads to its mark."""

from collections import Counter
from collections.abc import Sequence

from edutensor.recording.core import Recording
from edutensor.recording.log import Log
from edutensor.recording.units import count
from edutensor.viz.analyses import findings as analysis
from edutensor.viz.analyses.findings import Finding
from edutensor.viz.captions.event_groups import log_of
from edutensor.viz.panels.frames import empty_scene
from edutensor.viz.player import View
from edutensor.viz.scene import colors, tint
from edutensor.viz.scene.blocks import Block, Column, Span, Text

_MOST_OF_A_KIND = 3
_NOTHING = "No NaN, faulty gradient, leak, stall, repeated transfer or hidden cast was found."


def findings(rec: Recording) -> View:
    """What deserves attention in a recording, the most serious first, each with its line."""
    return FindingsView(log_of(rec))


class FindingsView(View):
    """The view that `findings` returns, and the first of the tabs if it has an entry."""

    def __init__(self, log: Log) -> None:
        every, seen = analysis.findings(log), Counter[str]()
        self._shown = []
        for finding in every:
            seen[finding.title] += 1
            if seen[finding.title] <= _MOST_OF_A_KIND:
                self._shown.append(finding)
        sentence = count(len(every), "finding") + (
            ", the most serious first." if every[1:] else "."
        )
        sentence = sentence if every else _NOTHING
        if len(self._shown) < len(every):
            sentence += f" The list has the first {_MOST_OF_A_KIND} of each kind."
        if not log.values or any(device.kind == "meta" for device in log.devices):
            sentence += " NaN and the sizes of gradients show only where values were recorded."
        if log.truncated:
            sentence += " The recording stopped at its limit."
        super().__init__("findings", [sentence], [-1])

    def _links(self) -> Sequence[Finding]:
        return self._shown

    def _table(self, step: int) -> list[list[str]]:
        rows = []
        for each in self._shown:
            rows.append([f"{each.title} at {each.source}: {each.source.text}"])
            rows += [[f"  {words}"] for words in (each.sentence, each.fix) if words]
        return rows

    def _draw(self) -> Block:
        return Column([*map(_card, self._shown)]) if self._shown else empty_scene(_NOTHING)


def _card(finding: Finding) -> Column:
    color = colors.ERROR if finding.is_wrong else colors.WARNING
    title, code = Span(finding.title, bold=True, color=color), Span(finding.source.text, mono=True)
    tab = Span(f"{finding.tab} →", color=colors.MUTED, fill=colors.BACKGROUND, edge=colors.FAINT)
    lines = [
        Text(title, f"at {finding.source}:", code, size=15),
        Text(finding.sentence, size=15),
        Text(Span(finding.fix, color=colors.MUTED), tab),
    ]
    return Column(lines, fill=tint(color, 0.07), edge=color)
