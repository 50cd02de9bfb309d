"""Each conversion as before and after, above a table that totals them by line.

A transfer, a cast, a change of layout, a compaction and a share all leave the values in a new
form. The picture shows what that cost, why it ran, and what it did to the numbers.
"""

import math

from edutensor.recording.core import Recording
from edutensor.recording.log import ArrayInfo, CastSample, Source, TensorInfo
from edutensor.recording.units import count, size_text
from edutensor.viz.analyses.findings import Finding
from edutensor.viz.analyses.waste import UNDERFLOW, Waste, line_of
from edutensor.viz.captions.event_groups import at_line, ending, log_of, reason, subsample
from edutensor.viz.captions.numerals import listed
from edutensor.viz.captions.storage_labels import StorageLabels, form
from edutensor.viz.conversions_view.cards import Cards, layout_of, pair_texts
from edutensor.viz.conversions_view.table import PLURALS, TotalsTable, cell, heading
from edutensor.viz.conversions_view.totals import KINDS, ConversionEvent, conversions_of
from edutensor.viz.panels.frames import code_strip, empty_scene
from edutensor.viz.player import Place, View
from edutensor.viz.scene.blocks import Block, Column, Deck

_MOST_STEPS = 100


def conversions(rec: Recording) -> View:
    """Each transfer, cast, compaction, layout change and share, and a summary of the waste."""
    return ConversionsView(rec)


class ConversionsView(View):
    """The view that `conversions` returns. Its last step shows the waste that it found."""

    def __init__(self, rec: Recording) -> None:
        log = self._log = log_of(rec)
        every = self._all = list(conversions_of(log))
        self._cards, self._totals = Cards(StorageLabels(log)), TotalsTable(log, every)
        firsts = {(line_of(x.event.source), x.kind): x.position for x in reversed(every)}
        positions = {*firsts.values(), *(each.event for each in self._totals.waste)}
        self._shown = subsample(every, _MOST_STEPS, lambda each: each.position in positions)
        sentences = [at_line(each.event.source, self._sentence(each)) for each in self._shown]
        events = [each.position for each in self._shown]
        super().__init__(
            "conversions", [*sentences, self._conclusion()], [*events, len(log.events) - 1]
        )

    def _locate(self, finding: Finding) -> Place:
        """The step of the first conversion that is wasted, or else its card in the summary."""
        if finding.title != UNDERFLOW and finding.event in self._moments[:-1]:
            return Place(self._moments.index(finding.event), words=finding.source.text)
        return Place(self.steps - 1, words=finding.title)

    def _sentence(self, each: ConversionEvent) -> str:
        event, before, after, size = each.event, each.before, each.after, size_text(each.nbytes)
        why = reason(each.cause)
        if each.kind == "share" or not before or not after:
            tensor = after or before
            shared = size_text(tensor.nbytes if tensor else 0)
            return (
                f"{event.name} shares the {shared} of {self._cards.name(tensor)}. Nothing is "
                "copied, and a write on either side shows on the other."
            )
        name = self._cards.name(
            after if before.storage is None and each.kind == "transfer" else before
        )
        if each.kind == "transfer":
            manner = "" if event.blocking else " The host does not wait for it."
            return f"{name} goes from {event.origin} to {event.device} ({size}), {why}.{manner}"
        if event.kind == "cast":
            losses = _losses(event.sample, after)
            return f"{name} is cast from {event.name} ({size}), {why}. {losses}".strip()
        if each.kind == "layout change":
            old, new = (x.layout if isinstance(x, TensorInfo) else "" for x in (before, after))
            was = size_text(self._cards.size(before))
            return f"{event.name} takes {name} from {old} ({was}) to {new} ({size})."
        if each.kind == "compaction":
            return (
                f"{name} lies scattered in its storage, and is copied side by side ({size}), {why}."
            )
        return f"{name} is copied within {event.device} ({size}), {why}."

    def _conclusion(self) -> str:
        if not self._totals.lines:
            return "Nothing was transferred, cast, compacted or shared." + ending(self._log)
        counts = {
            kind: sum(line.counts[kind] for line in self._totals.lines) for kind in (*KINDS, "wait")
        }
        parts = [count(n, kind, PLURALS.get(kind, "")) for kind, n in counts.items() if n]
        sentence = f"In all: {listed(parts, 8)}. "
        lost = [each for each in self._totals.waste if each.title == UNDERFLOW]
        if lost:
            sentence += f"Gradients underflow at {self._where(lost)}. "
        waste = [each for each in self._totals.waste if each.title != UNDERFLOW]
        sentence += f"There is waste at {self._where(waste)}." if waste else "No waste was found."
        if len(self._shown) < len(self._all):
            sentence += f" The steps show {len(self._shown)} of {len(self._all):,}."
        return sentence + ending(self._log)

    def _where(self, findings: list[Waste]) -> str:
        places = sorted({(each.source.script, each.source.line) for each in findings})
        is_mixed = len({line.source.file for line in self._totals.lines}) > 1
        lines = [f"{line} of {script}" if is_mixed else str(line) for script, line in places]
        return f"{'line' if len(lines) == 1 else 'lines'} {listed(lines)}"

    def _table(self, step: int) -> list[list[str]]:
        if step < len(self._shown):
            each = self._shown[step]
            sides = [("before", each.before), ("after", each.after)]
            table = [["", "device", "elements", "layout", "size"]] + [
                [side, x.device, form(x), layout_of(x), size_text(self._cards.size(x))]
                for side, x in sides
                if x
            ]
            pairs = each.event.sample.pairs if each.event.sample else ()
            return table + [["value", "", "{} → {}".format(*pair_texts(*pair))] for pair in pairs]
        columns = self._totals.columns()
        table = [["line", *map(heading, columns), "code"]] if self._totals.lines else []
        for line in self._totals.largest_lines(40):
            table.append(
                [str(line.source), *(cell(line, kind) for kind in columns), line.source.text]
            )
        return table + [
            [f"{w.title}: {w.source} {w.finding} {w.fix}"] for w in self._totals.waste[:40]
        ]

    def _draw(self) -> Block:
        if not self._totals.lines:
            return empty_scene("Nothing was transferred, cast, compacted or shared.")
        places: list[Source | str] = [
            *(each.event.source for each in self._shown),
            "The totals, and what could be saved",
        ]
        cards = [self._cards.panels(step, each) for step, each in enumerate(self._shown)]
        last = self._totals.summary(self.steps - 1)
        return Column([code_strip(places), Deck([*cards, last]), self._totals.table(self._shown)])


def _losses(sample: CastSample | None, after: ArrayInfo) -> str:
    if sample is None:
        return ""
    among = ("the first " if sample.examined < math.prod(after.shape) else "") + count(
        sample.examined, "value"
    )
    counts = {
        "overflowed": sample.overflowed,
        "became zero": sample.vanished,
        "became True" if after.dtype == "bool" else "rounded": sample.rounded,
    }
    losses = [f"{n:,} {effect}" for effect, n in counts.items() if n]
    return f"Of {among}, {listed(losses) if losses else 'none changed'}."
