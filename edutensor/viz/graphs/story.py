"""Tells a recording as steps: the graph grows box by box, and then the gradients flow back.

Each step says what is new and what to point at. Where things stand on the page comes later.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from math import isfinite

from edutensor.trace.log import BackwardPass, Contribution, Source, TensorInfo
from edutensor.trace.units import count
from edutensor.viz.graphs import wording
from edutensor.viz.graphs.boxes import Box, Diagram, Update
from edutensor.viz.graphs.wording import amount, op_name, written_out
from edutensor.viz.numerals import listed, number

MOST_STEPS = 800


@dataclass
class Step:
    sentence: str
    moment: int
    """The latest event that has happened."""
    source: Source | None = None
    lit: list[Box] = field(default_factory=list)
    new: list[Box] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    clock: int | None = None
    """Saved values that were released by this moment are gone. It is `moment`, if not given."""
    backward: bool = False
    link: int | None = None
    """The link down which a gradient comes, and `arriving` is that gradient."""
    arriving: str = ""
    grads: dict[Box, str] = field(default_factory=dict)
    """What boxes say about their gradient from this step on."""
    failed: Box | None = None


class Story:
    def __init__(self, diagram: Diagram) -> None:
        self.diagram, self.log = diagram, diagram.log
        self.ends = list(range(len(self.log.events)))
        """For each event, the last of those that happened during it."""
        for index in reversed(range(len(self.ends))):
            if (parent := self.log.events[index].parent) is not None:
                self.ends[parent] = max(self.ends[parent], self.ends[index])
        self.saves = defaultdict(list)
        for saved in self.log.saved:
            self.saves[saved.op].append(saved)

        steps = [self._made(box) for box in diagram.boxes if self._has_step(box)]
        steps += map(self._updated, diagram.updates[:MOST_STEPS])
        for backward in self.log.passes:
            if backward.start < diagram.stop and len(steps) < 2 * MOST_STEPS:
                steps += self._backward(backward)
        steps.sort(key=lambda step: step.moment)
        complete = diagram.stop == len(self.log.events) and len(steps) <= MOST_STEPS
        self.steps = [*self._opening(steps), *steps[:MOST_STEPS]]
        self.steps += self._closing(complete)

        self.appears: dict[Box, int] = {}
        for index, step in enumerate(self.steps):
            for box in step.new + step.lit:
                self.appears.setdefault(box, index)
        self.saved = self._saved_steps()

    def _name(self, tensor: int) -> str:
        return wording.tensor_name(self.diagram, tensor)

    def _has_step(self, box: Box) -> bool:
        tensor = self.diagram.tensor(box)
        return bool(box.events or (box.allocation is not None and tensor and tensor.name))

    def _opening(self, steps: list[Step]) -> list[Step]:
        """What was there before: older ops, and the tensors that the recording starts from."""
        given = [box for box in self.diagram.boxes if not box.events and box.allocation is None]
        # A gradient, or a parameter after an update, comes with its first use.
        given = [
            b
            for b in given
            if (t := self.diagram.tensor(b)) and t.previous is None and t.role != "gradient"
        ]
        if not given:
            empty = "Nothing to draw: no op ran in this recording."
            return [] if steps or self.diagram.stop < len(self.ends) else [Step(empty, -1)]
        tensors = [box.result for box in given if box.result is not None]
        sentence = f"The recording starts from {wording.names(self.diagram, tensors)}."
        if older := sum(bool(box.op) for box in given):
            sentence = f"The graph already has {count(older, 'op')}, from before the recording."
        elif wanting := [t for t in tensors if self.log.tensors[t].requires_grad]:
            sentence += f" A gradient is wanted for {wording.names(self.diagram, wanting)}."
        details = [line for t in tensors[:8] for line in self._written(t) if not older]
        return [Step(sentence, -1, new=given, details=details)]

    def _closing(self, complete: bool) -> list[Step]:
        moment = self.steps[-1].moment if self.steps else -1
        if not complete:
            sentence = (
                f"The picture stops here, after {moment + 1:,} of {len(self.ends):,} events: more "
                "could not be read. Record less, such as one training step, or use a smaller depth."
            )
            return [Step(sentence, moment)]
        moment = max(moment, len(self.ends) - 1)
        if self.log.truncated:
            return [Step("The recording reached its limit here, and the program ran on.", moment)]
        if self.log.error and not (self.steps and self.steps[-1].failed):
            sentence = f"The block stops with {_brief(self.log.error)}"
            return [Step(sentence, moment, details=self.log.error.splitlines())]
        return []

    def _written(self, tensor: int) -> list[str]:
        info = self.log.tensors[tensor]
        return written_out(info.name or "result", info)

    def _made(self, box: Box) -> Step:
        links = [link for link in self.diagram.links if link.target is box]
        at = box.events[-1] if box.events else box.allocation or 0
        new = [box, *(link.source for link in links)]
        step = Step("", self.ends[at], box.source, [box], new)
        where = _capital(str(box.source))
        operands = [link.tensor for link in links]
        if box.result is None:
            step.sentence = f"{where}: {op_name(box)} fails with {_brief(box.error)}"
            step.details, step.failed = box.error.splitlines(), box
            return step

        result = self.log.tensors[box.result]
        step.details = self._written(box.result) + wording.inside(self.log, box)
        value = wording.whole_value(result)
        if not box.op:
            what = " = ".join(filter(None, [result.name, value])) or "a tensor"
            role = "is a leaf, and wants a" if result.requires_grad else "wants no"
            step.sentence = f"{where} makes {what} on {result.device}. It {role} gradient."
            return step

        if value:
            gives = f"{result.name} = {value}" if result.name else value
        else:
            gives = f"{result.name}, of shape" if result.name else "a tensor of shape"
            gives += f" {result.shape}"
        origins = {self.log.tensors[tensor].device for tensor in operands}
        takes = wording.names(self.diagram, operands)
        if len(operands) == 2 and operands[0] == operands[1]:
            takes += " twice"
        if not box.call and origins and result.device not in origins:
            action = f"copies {takes} from {min(origins)} to {result.device}"
        elif not box.call and result.previous is not None:
            action = f"changes {self._name(result.previous)} in place" + f", to {value}" * bool(
                value
            )
        else:
            action = f"takes {takes}, and gives {gives}" if takes else f"gives {gives}"
        step.sentence = f"{where}: {op_name(box)} {action}.{self._aftermath(box, result)}"
        return step

    def _aftermath(self, box: Box, result: TensorInfo) -> str:
        if box.cut:
            return f" The graph is cut here by {box.cut}: no gradient will pass."
        saved = [each for event in box.events for each in self.saves[event]]
        if not saved:
            return "" if result.requires_grad else " No input wants a gradient."
        if box.call or any(each.tensor is None for each in saved):
            return f" It saves {count(len({s.storage for s in saved}), 'tensor')} for backward."
        tensors = dict.fromkeys(each.tensor for each in saved if each.tensor is not None)
        words = ["its result" if t == box.result else self._name(t) for t in tensors]
        return f" It saves {listed(words)} for backward."

    def _owners(self, tensors: list[int]) -> list[Box]:
        homes = [self.diagram.homes[t] for t in tensors if t in self.diagram.homes]
        holders = [box for t in tensors for box in self.diagram.holders.get(t, ())]
        return list(dict.fromkeys(homes + holders))

    def _updated(self, update: Update) -> Step:
        source = self.log.events[update.events[-1]].source
        sentence = (
            f"{_capital(str(source))}: {update.call.name} changes "
            f"{wording.names(self.diagram, update.parameters)} in place. Its "
            f"{count(len(update.events), 'op')} add nothing to the graph."
        )
        newest = {
            self.log.tensors[tensor].name: self.log.tensors[tensor]
            for event in update.events
            for tensor in self.log.events[event].outputs
            if self.log.tensors[tensor].role == "parameter"
        }
        details = [
            line for name, info in newest.items() for line in written_out(f"new {name}", info)
        ]
        lit = self._owners(update.parameters)
        return Step(sentence, self.ends[update.events[-1]], source, lit, details=details)

    def _backward(self, backward: BackwardPass) -> Iterator[Step]:
        homes, tensors, events = self.diagram.homes, self.log.tensors, self.log.events
        self.totals: dict[int, int] = {}
        seeds = [seed for seed in backward.seeds if seed.target in homes]
        sentence = f"{_capital(str(backward.source))}: backward starts"
        if seeds:
            sentence += f" at {wording.names(self.diagram, [seed.target for seed in seeds])}"
        if len(seeds) == 1 and (value := wording.whole_value(tensors[seeds[0].gradient])):
            sentence += f", with a gradient of {value}"
        step = Step(sentence + ".", backward.start - 1, backward.source, backward=True)
        span = range(backward.start, min(backward.stop, self.diagram.stop))
        # What an earlier pass left on the boxes that this one will reach is wiped.
        reached = (homes.get(sent.target) for at in span for sent in events[at].contributions)
        step.grads = {box: "" for box in reached if box and box.op}
        for seed in seeds:
            self._arrive(step, seed)
        yield step

        def box_of(index: int) -> Box | None:
            event = events[index]
            if event.forward is not None:
                return self.diagram.box_of.get(event.forward)
            return homes.get(event.inputs[0]) if event.inputs else None

        failed = False
        for box, group in groupby((i for i in span if events[i].kind == "grad"), key=box_of):
            if box:
                for step in self._derivative(box, list(group)):
                    failed = failed or step.failed is not None
                    yield step
        if backward.stop <= self.diagram.stop and not failed:
            yield self._finished(backward)

    def _arrive(self, step: Step, contribution: Contribution) -> None:
        """Point at the box that a gradient reaches, and show the sum there."""
        home = self.diagram.homes[contribution.target]
        step.lit.append(home)
        self.totals[contribution.target] = contribution.total
        if home.result == contribution.target:
            awaits = f", awaits {contribution.awaited}" if contribution.awaited else ""
            total = amount(self.log.tensors[contribution.total])
            step.grads[home] = f"grad {total}{awaits}".replace(" ✓,", ",")

    def _derivative(self, box: Box, grads: list[int]) -> Iterator[Step]:
        """A step for each gradient that leaves a box. What stays inside is only mentioned."""
        log, moment = self.log, self.ends[grads[-1]]
        leaving: dict[tuple[int, int], list[Contribution]] = defaultdict(list)
        kept = []
        for place, sent in enumerate(c for at in grads for c in log.events[at].contributions):
            if sent.target in box.held:
                kept.append(sent.target)
            elif self.diagram.homes.get(sent.target, box) is not box:
                leaving[sent.target, 0 if len(grads) > 1 else place].append(sent)

        steps = []
        seen: Counter[int] = Counter()
        for (target, _), parts in leaving.items():
            step = Step(self._passing(box, parts), moment, box.source, backward=True)
            links = [
                i
                for i, k in enumerate(self.diagram.links)
                if k.target is box and k.tensor == target
            ]
            step.link = links[seen[target] % len(links)] if links else None
            seen[target] += 1
            gradient, total = log.tensors[parts[-1].gradient], log.tensors[parts[-1].total]
            if len(parts) == 1:
                step.arriving = wording.short_value(gradient) or f"{gradient.shape}"
                step.details = written_out("arrives", gradient)
            if len(parts) > 1 or target in self.totals:
                step.details += written_out("sum so far", total)
            self._arrive(step, parts[-1])
            steps.append(step)
        if kept:
            whose = wording.names(self.diagram, kept)
            if not steps:
                sentence = f"{op_name(box)} finds the gradients of {whose}."
                steps.append(Step(sentence, moment, box.source, [box], backward=True))
            else:
                steps[-1].sentence += f" It also finds the gradients of {whose}."
            steps[-1].details += wording.inside(log, box)[1:]
        for step in steps:  # A node lets go of what it saved only with its last gradient.
            step.clock = moment + 1 if step is steps[-1] else grads[0]
        if error := log.events[grads[-1]].error:
            sentence = f"The derivative of {op_name(box)} fails with {_brief(error)}"
            step = Step(sentence, moment, box.source, [box], details=error.splitlines(), failed=box)
            steps.append(step)
        yield from steps

    def _passing(self, box: Box, parts: list[Contribution]) -> str:
        last, tensors = parts[-1], self.log.tensors
        gradient, name = tensors[last.gradient], self._name(last.target)
        value = wording.whole_value(gradient)
        if len(parts) > 1:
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
        if last.awaited:
            so_far = f"The sum there is {total} so far, and" if total else "The sum there"
            return f"{sentence}. {so_far} awaits {last.awaited} more."
        if last.target in self.totals:
            return f"{sentence}. That completes the sum there{f': {total}' if total else ''}."
        return f"{sentence}."

    def _chain_rule(self, box: Box, outgoing: TensorInfo) -> str:
        """For scalars, the gradient that came in, times the factor that the op put on it."""
        if box.result not in self.totals or box.result is None or outgoing.shape:
            return ""
        incoming = self.log.tensors[self.totals[box.result]]
        results = sum(home is box for home in map(self.diagram.homes.get, self.totals))
        if incoming.shape or not incoming.values or not outgoing.values or results > 1:
            return ""
        (before,), (after,) = incoming.values, outgoing.values
        if not before or not isfinite(after / before) or not isfinite(before):
            return ""
        return f"{number(before)} × {number(after / before)} = "

    def _finished(self, backward: BackwardPass) -> Step:
        homes, tensors = self.diagram.homes, self.log.tensors
        step = Step("", backward.stop - 1, backward.source, clock=backward.stop, backward=True)
        step.lit = self._owners([tensor for tensor, _ in backward.stored])
        words, added = [], False
        for tensor, grad in sorted(backward.stored)[:MOST_STEPS]:
            name, value = tensors[tensor].name, wording.whole_value(tensors[grad])
            name = f"{name}.grad" if name else "a leaf's .grad"
            words.append(f"{name} = {value}" if value and len(backward.stored) <= 4 else name)
            step.details += written_out(name, tensors[grad])
            if tensor in homes and homes[tensor].result == tensor:
                step.grads[homes[tensor]] = f".grad {amount(tensors[grad])}"
            found = tensors[self.totals.get(tensor, grad)]
            added = added or str(found.values) != str(tensors[grad].values)
        step.sentence = f"Backward is done, and leaves {listed(words)}."
        if not words:
            step.sentence = "Backward is done, and has changed no .grad."
        if added:
            step.sentence += " A .grad adds up: it still holds what earlier passes left."
        return step

    def _saved_steps(self) -> dict[Box, set[int]]:
        """For each box, the steps at which the graph holds a tensor of it for backward."""
        steps: dict[Box, set[int]] = defaultdict(set)
        spans = set()
        for saved in self.log.saved:
            if saved.op is None or saved.op in self.diagram.box_of:
                keeper = None if saved.op is None else self.diagram.box_of[saved.op]
                box = (
                    keeper if saved.tensor is None else self.diagram.homes.get(saved.tensor, keeper)
                )
                spans.add((box, self.appears.get(keeper, 0) if keeper else 0, saved.released))
        for box, first, released in spans:
            for index, step in enumerate(self.steps[first:], first):
                clock = step.moment if step.clock is None else step.clock
                if not box or (released is not None and released <= clock):
                    break
                steps[box].add(index)
        return steps


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _brief(error: str) -> str:
    """An error's first sentence. The panel beside the graph has the rest."""
    first = error.partition("\n")[0].partition(". ")[0].rstrip(".:")
    return first + "." if len(first) <= 140 else first[:140].rpartition(" ")[0] + " …"
