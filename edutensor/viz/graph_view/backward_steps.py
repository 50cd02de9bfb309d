"""Turns a backward pass into steps: one for each gradient that goes from box to box."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from math import isfinite

from edutensor.recording.log import BackwardPass, Contribution, TensorInfo
from edutensor.viz.captions.numerals import listed, number
from edutensor.viz.captions.tensor_facts import not_finite
from edutensor.viz.graph_view import wording
from edutensor.viz.graph_view.alarms import origins_in
from edutensor.viz.graph_view.boxes import Box, Diagram
from edutensor.viz.graph_view.steps import MOST_STEPS, Step, brief, capital
from edutensor.viz.graph_view.wording import amount, op_name, written_out

_ADDS = " A .grad adds up: it still holds what earlier passes left."
_MAY_ADD = " A .grad adds up: this pass was added to the one that was there."


Leaving = dict[tuple[int, int], list[Contribution]]
"""The gradients that go down each arrow from a box, by the tensor that they are for."""


class Backward:
    """Makes the steps of one pass."""

    def __init__(self, diagram: Diagram) -> None:
        self.diagram, self.log, self.ends = diagram, diagram.log, diagram.outline.ends
        self.totals: dict[int, int] = {}
        """For each tensor that a gradient has reached, the sum so far."""
        self.merged: Counter[int] = Counter()
        """For each tensor, how many of the gradients still to come have no arrow of their own."""

    def steps(self, backward: BackwardPass) -> Iterator[Step]:
        diagram, events = self.diagram, self.log.events
        span = range(backward.start, min(backward.stop, diagram.stop))
        if diagram.root:
            derivatives = diagram.outline.derivatives
            grads = sorted(i for op in diagram.box_of for i in derivatives.get(op, ()) if i in span)
            if not grads:
                return
        else:
            grads = [index for index in span if events[index].kind == "grad"]
        groups = [(box, list(group)) for box, group in groupby(grads, key=self._box_of) if box]
        for box, group in groups:
            self.merged.update(self._without_arrows(box, group))

        step, seeds = self._entered(grads) if diagram.root else self._started(backward)
        # Clear what an earlier pass left on the boxes that this one will reach.
        reached = (sent.target for at in grads for sent in events[at].contributions)
        step.grads = {box: "" for box in map(diagram.tensor_boxes.get, reached) if box and box.op}
        for seed in seeds:
            self._arrive(step, seed)
        yield step

        failed = False
        for box, group in groups:
            self.merged.subtract(self._without_arrows(box, group))
            for step in self._derivative(box, group):
                failed = failed or step.failed is not None
                yield step
        if backward.stop <= diagram.stop and not failed:
            last = self._finished(backward)
            yield from [last] if last.lit or not diagram.root else []

    def _box_of(self, index: int) -> Box | None:
        event = self.log.events[index]
        if event.forward is not None:
            return self.diagram.box_of.get(event.forward)
        return self.diagram.tensor_boxes.get(event.inputs[0]) if event.inputs else None

    def _started(self, backward: BackwardPass) -> tuple[Step, list[Contribution]]:
        seeds = [seed for seed in backward.seeds if seed.target in self.diagram.tensor_boxes]
        sentence = f"{capital(str(backward.source))}: backward starts"
        if seeds:
            sentence += f" at {wording.names(self.diagram, [seed.target for seed in seeds])}"
        if len(seeds) == 1 and (value := wording.whole_value(self.log.tensors[seeds[0].gradient])):
            sentence += f", with a gradient of {value}"
        return Step(sentence + ".", backward.start - 1, backward.source, backward=True), seeds

    def _entered(self, grads: list[int]) -> tuple[Step, list[Contribution]]:
        """The gradients that come into an open module from outside."""
        inside, seeds = set(grads), {}
        for at in grads:
            for tensor in self.log.events[at].inputs:
                for when, sent in self.diagram.outline.arrivals.get(tensor, ()):
                    if when < at and when not in inside and tensor in self.diagram.tensor_boxes:
                        seeds[tensor] = sent
        names = wording.names(self.diagram, list(seeds)) or "it"
        sentence = f"Backward comes in: a gradient reaches {names}."
        return Step(sentence, grads[0] - 1, backward=True), list(seeds.values())

    def _awaited(self, contribution: Contribution) -> int:
        """How many more arrows will bring a gradient. A folded box may send several down one."""
        return max(0, contribution.awaited - self.merged[contribution.target])

    def _arrive(self, step: Step, contribution: Contribution) -> None:
        """Point at the box that a gradient reaches, and show the sum there."""
        home = self.diagram.tensor_boxes[contribution.target]
        step.lit.append(home)
        self.totals[contribution.target] = contribution.total
        if home.has_many:
            step.grads[home] = "grad ✓"
        elif home.result == contribution.target:
            awaits = f", awaits {n}" if (n := self._awaited(contribution)) else ""
            total = amount(self.log.tensors[contribution.total])
            step.grads[home] = f"grad {total}{awaits}".replace(" ✓,", ",")

    def _sorted(self, box: Box, grads: list[int]) -> tuple[Leaving, list[Contribution]]:
        """The gradients that leave a box, and those for the parameters that it keeps inside."""
        leaving: Leaving = defaultdict(list)
        kept, held = [], set(box.held)
        for place, sent in enumerate(c for at in grads for c in self.log.events[at].contributions):
            home = self.diagram.tensor_boxes.get(sent.target, box)
            if sent.target in held:
                kept.append(sent)
            elif home.has_many and home is not box and home.result is not None:
                if (home.result, 0) not in leaving or sent.target == home.result:
                    leaving[home.result, 0] = [sent]
            elif home is not box:
                leaving[sent.target, 0 if len(grads) > 1 else place].append(sent)
        return leaving, kept

    def _without_arrows(self, box: Box, grads: list[int]) -> Counter[int]:
        sent = Counter(each.target for at in grads for each in self.log.events[at].contributions)
        return sent - Counter(target for target, _ in self._sorted(box, grads)[0])

    def _derivative(self, box: Box, grads: list[int]) -> Iterator[Step]:
        """A step for each gradient that leaves a box. What stays inside is only mentioned."""
        log, moment = self.log, self.ends[grads[-1]]
        leaving, inner = self._sorted(box, grads)
        kept = [sent.target for sent in inner]
        begun = {origin.kind for origin in origins_in(self.diagram, grads)}

        def flag_non_finite(step: Step, sent: list[Contribution]) -> None:
            if (found := not_finite(*(log.tensors[x.total] for x in sent))) in begun:
                begun.difference_update((found, "inf"))
                step.alarms[box] = f"first {found} gradient"
                step.sentence += f" This is where {found} first appears in a gradient."

        # A rule that gives None sends nothing, so a box may still say that it awaits a gradient.
        settled = {}
        if box.result is not None and box.result in self.totals and not box.has_many:
            settled[box] = f"grad {amount(log.tensors[self.totals[box.result]])}"
        hooked = any(log.events[at].cause == "hook" for at in grads)
        if box.result is not None and hooked:
            self.totals.pop(box.result, None)  # A hook may have replaced that gradient.
        steps = []
        seen: Counter[int] = Counter()
        for (target, _), parts in leaving.items():
            step = Step(self._passing(box, parts), moment, box.source, backward=True)
            links = [
                i
                for i, k in enumerate(self.diagram.links)
                if k.target is box
                and (k.tensor == target or (k.source.has_many and k.source.result == target))
            ]
            step.link = links[seen[target] % len(links)] if links else None
            seen[target] += 1
            gradient, total = log.tensors[parts[-1].gradient], log.tensors[parts[-1].total]
            if len(parts) == 1 or gradient.values is None:
                step.arriving = wording.short_value(gradient) or f"{gradient.shape}"
                step.details = written_out("arrives", gradient)
            if total.values is not None and (len(parts) > 1 or target in self.totals):
                step.details += written_out("sum so far", total)
            flag_non_finite(step, parts)
            self._arrive(step, parts[-1])
            steps.append(step)
        if kept:
            many = len(set(kept))
            whose = (
                f"its {many} parameters" if many > 2 else wording.names(self.diagram, sorted(kept))
            )
            if not steps:
                sentence = f"{op_name(box)} finds the gradients of {whose}."
                steps.append(Step(sentence, moment, box.source, [box], backward=True))
            else:
                steps[-1].sentence += f" It also finds the gradients of {whose}."
            steps[-1].details += wording.inside(log, box)[1:]
            flag_non_finite(steps[-1], inner)
        if steps:
            steps[0].grads |= settled
            if hooked:
                steps[0].sentence += " A hook ran first, and may have changed the gradient."
        for step in steps:  # A node releases its saved tensors only with its last gradient.
            step.clock = moment + 1 if step is steps[-1] else grads[0]
        if error := log.events[grads[-1]].error:
            sentence = f"The derivative of {op_name(box)} fails with {brief(error)}"
            step = Step(sentence, moment, box.source, [box], details=error.splitlines(), failed=box)
            steps.append(step)
        yield from steps

    def _passing(self, box: Box, parts: list[Contribution]) -> str:
        last, tensors = parts[-1], self.log.tensors
        gradient, name = tensors[last.gradient], wording.tensor_name(self.diagram, last.target)
        value = wording.whole_value(gradient)
        if len(parts) > 1 and gradient.values is not None:
            sentence = f"{op_name(box)} passes {len(parts)} gradients back to {name}"
        elif value:
            sentence = (
                f"{op_name(box)} passes {self._chain_rule(box, gradient)}{value} back to {name}"
            )
        else:
            sentence = f"{op_name(box)} passes a gradient of shape {gradient.shape} back to {name}"
        if (device := tensors[last.target].device) != box.device:
            sentence += f", from {box.device} to {device}"
        total = wording.whole_value(tensors[last.total])
        if self.diagram.tensor_boxes[last.target].has_many:
            return f"{op_name(box)} passes gradients back to {name}."
        if awaited := self._awaited(last):
            so_far = f"The sum there is {total} so far, and" if total else "The sum there"
            return f"{sentence}. {so_far} awaits {awaited} more."
        if last.target in self.totals:
            return f"{sentence}. That completes the sum there{f': {total}' if total else ''}."
        if len(parts) > 1 and total:
            return f"{sentence}. Their sum is {total}."
        return f"{sentence}."

    def _chain_rule(self, box: Box, outgoing: TensorInfo) -> str:
        """For scalars, the gradient that came in, times the factor that the op put on it."""
        if box.result not in self.totals or box.result is None or outgoing.shape:
            return ""
        incoming = self.log.tensors[self.totals[box.result]]
        results = sum(home is box for home in map(self.diagram.tensor_boxes.get, self.totals))
        if incoming.shape or not incoming.values or not outgoing.values or results > 1:
            return ""
        (before,), (after,) = incoming.values, outgoing.values
        if not before or not isfinite(after / before) or not isfinite(before):
            return ""
        return f"{number(before)} × {number(after / before)} = "

    def _finished(self, backward: BackwardPass) -> Step:
        tensor_boxes, tensors = self.diagram.tensor_boxes, self.log.tensors
        step = Step("", backward.stop - 1, backward.source, clock=backward.stop, backward=True)
        stored = list(backward.stored)
        if self.diagram.root:
            grads, known = self.diagram.outline.stored[backward.start], self.diagram.folded_into
            stored = [(t, grads[t]) for t in {**tensor_boxes, **known} if t in grads]
            step.source = None
        step.lit = self.diagram.owners([tensor for tensor, _ in stored])
        words, remarks = [], set()
        for tensor, grad in sorted(stored)[:MOST_STEPS]:
            name, value = tensors[tensor].name, wording.whole_value(tensors[grad])
            name = f"{name}.grad" if name else "a leaf's .grad"
            words.append(f"{name} = {value}" if value and len(stored) <= 4 else name)
            step.details += written_out(name, tensors[grad])
            if (home := tensor_boxes.get(tensor)) and home.result == tensor and not home.is_bundle:
                step.grads[home] = f".grad {amount(tensors[grad])}"
            remarks.add(self._remark(backward, tensor, tensors[grad]))
        step.sentence = f"Backward is done, and leaves {listed(words)}."
        if len(words) > 4 and set(words) == {"a leaf's .grad"}:
            step.sentence = f"Backward is done, and leaves a .grad on {len(stored):,} leaves."
        if not words:
            step.sentence = "Backward is done, and has changed no .grad."
        if _ADDS in remarks:
            remarks.discard(_MAY_ADD)
        step.sentence += "".join(sorted(remarks))
        return step

    def _remark(self, backward: BackwardPass, tensor: int, grad: TensorInfo) -> str:
        """Why a `.grad` is not simply the sum that arrived."""
        born = backward.start if grad.storage is None else self.log.storages[grad.storage].born
        was_there = born is None or born < backward.start
        was_there |= grad.maker is not None and self.log.events[grad.maker].name == "add"
        # The inside of one call or round has not seen what the others added to the sum.
        arrivals = self.diagram.outline.arrivals.get(tensor, ())
        sums = [sent for at, sent in arrivals if backward.start - 1 <= at < backward.stop]
        arrived = self.log.tensors[sums[-1].total].values if sums else None
        if arrived is None or grad.values is None:
            return _MAY_ADD * was_there
        if str(arrived) == str(grad.values):  # as text, so that NaN equals NaN
            return ""
        return _ADDS if was_there else " A hook has changed a gradient on its way into .grad."
