"""Each conversion as before and after, above a ledger that totals them by line.

A transfer, a cast, a change of layout, a compaction and a share all leave the values in a new
form. The picture shows what that cost, why it ran, and what it did to the numbers.
"""

import math

from edutensor.recording.core import Recording
from edutensor.recording.log import ArrayInfo, CastSample, TensorInfo
from edutensor.recording.units import count, size_text
from edutensor.viz.beats import ending, log_of, reason, thinned, told
from edutensor.viz.conversion_cards import BOTTOM, Cards, layout_of, pair_texts
from edutensor.viz.engine import Scene, View
from edutensor.viz.holders import Holders, form
from edutensor.viz.ledger import KINDS, Conversion, conversions_of, line_of
from edutensor.viz.ledger_sheet import PLURALS, Sheet, cell, heading
from edutensor.viz.numerals import listed
from edutensor.viz.panels import draw_code, empty_scene

_MOST_STEPS = 100


def conversions(rec: Recording) -> View:
    """Each transfer, cast, compaction, layout change and share, and a ledger of the waste."""
    return ConversionsView(rec)


class ConversionsView(View):
    """The view that `conversions` returns. Its last step shows the waste that it found."""

    def __init__(self, rec: Recording) -> None:
        log = self._log = log_of(rec)
        every = self._all = list(conversions_of(log))
        self._cards, self._sheet = Cards(Holders(log)), Sheet(log, every)
        firsts = {(line_of(x.event.source), x.kind): x.position for x in reversed(every)}
        positions = set(firsts.values())
        self._shown = thinned(every, _MOST_STEPS, lambda each: each.position in positions)
        sentences = [told(each.event.source, self._sentence(each)) for each in self._shown]
        events = [each.position for each in self._shown]
        super().__init__(
            "conversions", [*sentences, self._verdict()], [*events, len(log.events) - 1]
        )

    def _sentence(self, each: Conversion) -> str:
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
        if each.kind == "cast":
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

    def _verdict(self) -> str:
        if not self._sheet.lines:
            return "Nothing was transferred, cast, compacted or shared." + ending(self._log)
        counts = {
            kind: sum(line.counts[kind] for line in self._sheet.lines) for kind in (*KINDS, "wait")
        }
        parts = [count(n, kind, PLURALS.get(kind, "")) for kind, n in counts.items() if n]
        sentence = f"In all: {listed(parts, 7)}. "
        lines = [str(n) for n in sorted({waste.source.line for waste in self._sheet.waste})]
        where = f"{'line' if len(lines) == 1 else 'lines'} {listed(lines)}"
        sentence += f"There is waste at {where}." if lines else "No waste was found."
        if len(self._shown) < len(self._all):
            sentence += f" The steps show {len(self._shown)} of {len(self._all):,}."
        return sentence + ending(self._log)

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
        columns = self._sheet.columns()
        table = [["line", *map(heading, columns), "code"]] if self._sheet.lines else []
        for line in self._sheet.largest_lines(40):
            table.append(
                [str(line.source), *(cell(line, kind) for kind in columns), line.source.text]
            )
        return table + [
            [f"{w.title}: {w.source} {w.finding} {w.fix}"] for w in self._sheet.waste[:40]
        ]

    def _draw(self) -> Scene:
        if not self._sheet.lines:
            return empty_scene("Nothing was transferred, cast, compacted or shared.")
        scene = Scene()
        draw_code(
            scene,
            [*(each.event.source for each in self._shown), "The ledger, and what could be saved"],
        )
        for step, each in enumerate(self._shown):
            self._cards.draw(scene, step, each)
        self._sheet.draw_waste(scene, self.steps - 1)
        scene.height = self._sheet.draw(scene, BOTTOM + 12, self._shown) + 8
        return scene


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
    losses = [f"{n:,} {fate}" for fate, n in counts.items() if n]
    return f"Of {among}, {listed(losses) if losses else 'none changed'}."
