"""Turns a recording into steps: the graph grows box by box, and then the gradients flow back.

Each step says what is new and what to point at. Where things stand on the page comes later.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import groupby, islice

from edutensor.recording.log import Move, TensorInfo
from edutensor.recording.units import count
from edutensor.viz.captions.numerals import listed
from edutensor.viz.captions.storage_labels import is_autocast
from edutensor.viz.captions.tensor_facts import not_finite
from edutensor.viz.graph_view import wording
from edutensor.viz.graph_view.access_steps import access_steps
from edutensor.viz.graph_view.alarms import mark_forward, origins_in
from edutensor.viz.graph_view.backward_steps import Backward
from edutensor.viz.graph_view.boxes import Box, Diagram, Update
from edutensor.viz.graph_view.steps import MOST_STEPS, Step, brief, capital
from edutensor.viz.graph_view.wording import op_name, written_out


class StepSequence:
    def __init__(self, diagram: Diagram) -> None:
        self.diagram, self.log = diagram, diagram.log
        self.ends, self.saves = diagram.outline.ends, diagram.outline.saves
        self.links_to = defaultdict(list)
        for link in diagram.links:
            self.links_to[link.target].append(link)
        self.dtype_changes = diagram.dtype_changes()

        steps = [self._made(box) for box in diagram.boxes if self._has_step(box)]
        steps += map(self._updated, diagram.updates[:MOST_STEPS])
        moves = (move for move in self.log.moves if move.start < diagram.stop and not diagram.root)
        steps += [_moved(list(group)) for _, group in groupby(moves, key=lambda move: move.source)]
        for backward in self.log.passes:
            if backward.start < diagram.stop and len(steps) < 2 * MOST_STEPS:
                steps += Backward(diagram).steps(backward)
        steps += islice(access_steps(diagram), MOST_STEPS)
        steps.sort(key=lambda step: step.moment)
        self.is_complete = diagram.stop == len(self.log.events) and len(steps) <= MOST_STEPS
        self.steps = [*self._opening(steps), *steps[:MOST_STEPS]]
        self.steps += self._closing()

        self.appears: dict[Box, int] = {}
        for index, step in enumerate(self.steps):
            if step.is_aside:
                step.lit = [box for box in step.lit if box in self.appears]
            for box in step.new + step.lit:
                self.appears.setdefault(box, index)
        self.saved = self._saved_steps()
        self.targets: dict[Box, int] = {}
        self.openers: dict[Box, int] = {}
        """Once the boxes are drawn: the target that inspects each, and the one that opens it."""

    def _name(self, tensor: int) -> str:
        return wording.tensor_name(self.diagram, tensor)

    def _has_step(self, box: Box) -> bool:
        tensor = self.diagram.tensor(box)
        return bool(box.events or (box.allocation is not None and tensor and tensor.name))

    def _opening(self, steps: list[Step]) -> list[Step]:
        """What was there before: earlier ops, and the tensors that the recording starts from."""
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
        if root := self.diagram.root:
            names = wording.names(self.diagram, tensors)
            sentence = f"{wording.call_name(root)} starts from {names}."
        elif earlier := sum(bool(box.op) for box in given):
            sentence = f"The graph already has {count(earlier, 'op')}, from before the recording."
        elif tracked := [t for t in tensors if self.log.tensors[t].requires_grad]:
            subject = f"Of these, {wording.names(self.diagram, tracked)}" if tensors[1:] else "It"
            sentence += f" {subject} {'require' if tracked[1:] else 'requires'} grad."
        if odd := [t for t in tensors if not_finite(self.log.tensors[t])]:
            found = not_finite(*(self.log.tensors[t] for t in odd))
            sentence += f" There is {found} in {wording.names(self.diagram, odd)} already."
        shown = [] if any(box.op for box in given) else tensors[:8]
        details = [line for t in shown for line in self._written(t)]
        return [Step(sentence, -1, new=given, details=details)]

    def _closing(self) -> list[Step]:
        moment = self.steps[-1].moment if self.steps else -1
        if not self.is_complete:
            sentence = (
                f"The picture stops here, after {moment + 1:,} of {len(self.ends):,} events: more "
                "would be unreadable. Record less, or put the ops into modules, which fold."
            )
            return [Step(sentence, moment)]
        if self.diagram.root:
            return []
        moment = max(moment, len(self.ends) - 1)
        if self.log.truncated:
            return [Step("The recording reached its limit here, and the program ran on.", moment)]
        if self.log.error and not (self.steps and self.steps[-1].failed):
            sentence = f"The block stops with {brief(self.log.error)}"
            return [Step(sentence, moment, details=self.log.error.splitlines())]
        return []

    def _written(self, tensor: int) -> list[str]:
        info = self.log.tensors[tensor]
        home = self.diagram.tensor_boxes.get(tensor)
        unnamed = wording.nameless(info, home) if home and not home.events else "result"
        return written_out(info.name or unnamed, info)

    def _made(self, box: Box) -> Step:
        links = self.links_to[box]
        at = box.events[-1] if box.events else box.allocation or 0
        new = [box, *(link.source for link in links)]
        step = Step("", self.ends[at], box.source, [box], new)
        where = capital(str(box.source))
        operands = [link.tensor for link in links]
        if box.result is None:
            step.sentence = f"{where}: {op_name(box)} fails with {brief(box.error)}"
            step.details, step.failed = box.error.splitlines(), box
            return step

        result = self.log.tensors[box.result]
        step.details = self._written(box.result) + wording.inside(self.log, box)
        value = wording.whole_value(result)
        if not box.op:
            what = " = ".join(filter(None, [result.name, value])) or "a tensor"
            role = "is a leaf that requires" if result.requires_grad else "does not require"
            step.sentence = f"{where} makes {what} on {result.device}. It {role} grad."
            mark_forward(self.diagram, box, step)
            return step

        if value:
            gives = f"{result.name} = {value}" if result.name else value
        else:
            gives = f"{result.name}, of shape" if result.name else "a tensor of shape"
            gives += f" {result.shape}"
        if box.others:
            gives += f", and {count(len(box.others), 'more tensor')}"
            step.details += [line for other in box.others[:4] for line in self._written(other)]
        origins = {self.log.tensors[tensor].device for tensor in operands}
        takes = wording.names(self.diagram, operands)
        if len(operands) == 2 and operands[0] == operands[1]:
            takes += " twice"
        elif arguments := wording.scalar_call(self.log, box):
            takes = listed([a if isinstance(a, str) else self._name(a) for a in arguments])
        dtypes = {self.log.tensors[tensor].dtype for tensor in operands}
        cast = box.op == "to" and dtypes and result.dtype not in dtypes
        if (box.op == "to" or not box.call) and origins and result.device not in origins:
            action = f"copies {takes} from {min(origins)} to {result.device}"
            action += f", as {result.dtype}" if cast else ""
        elif cast:
            action = f"casts {takes} from {min(dtypes)} to {result.dtype}, and gives {gives}"
        elif not box.call and result.previous is not None:
            action = f"changes {self._name(result.previous)} in place"
            action += f", to {value}" if value else ""
        else:
            action = f"takes {takes}, and gives {gives}" if takes else f"gives {gives}"
        step.sentence = f"{where}: {op_name(box)} {action}."
        step.sentence += self._note_on_autocast(box) + self._note_for_backward(box, result)
        mark_forward(self.diagram, box, step)
        return step

    def _note_on_autocast(self, box: Box) -> str:
        ops = [op for event in box.events if is_autocast(op := self.log.events[event])]
        made = Counter(self.log.tensors[op.outputs[0]].dtype for op in ops if op.outputs)
        if made and not box.call:
            return " Autocast added this op."
        casts = [f"{count(n, 'tensor')} to {dtype}" for dtype, n in made.items()]
        return f" Autocast casts {listed(casts)} for it." if casts else ""

    def _note_for_backward(self, box: Box, result: TensorInfo) -> str:
        if self.log.events[box.events[-1]].kind != "op":
            return " A replay launches this, and builds no graph."
        if box.cut:
            return f" The graph is cut here by {box.cut}: no gradient will pass."
        saved = [each for event in box.events for each in self.saves[event]]
        if not saved:
            return "" if result.requires_grad else " No input requires grad."
        if box.call or any(each.tensor is None for each in saved):
            return f" It saves {count(len({s.storage for s in saved}), 'tensor')} for backward."
        tensors = dict.fromkeys(each.tensor for each in saved if each.tensor is not None)
        words = ["its result" if t == box.result else self._name(t) for t in tensors]
        return f" It saves {listed(words)} for backward."

    def _updated(self, update: Update) -> Step:
        source = self.log.events[update.events[-1]].source
        sentence = (
            f"{capital(str(source))}: {update.call.name} changes "
            f"{wording.names(self.diagram, update.parameters)} in place. Its "
            f"{count(len(update.events), 'op')} add nothing to the graph."
        )
        if began := [x for x in origins_in(self.diagram, update.events) if x.place == "result"]:
            sentence += f" This is where {began[0].kind} first appears."
        newest = {
            self.log.tensors[tensor].storage: self.log.tensors[tensor]
            for event in update.events
            for tensor in self.log.events[event].outputs
            if self.log.tensors[tensor].role == "parameter"
        }
        details = [
            line for info in newest.values() for line in written_out(f"new {info.name}", info)
        ]
        lit = self.diagram.owners(update.parameters)
        return Step(sentence, self.ends[update.events[-1]], source, lit, details=details)

    def _saved_steps(self) -> dict[Box, set[int]]:
        """For each box, the steps at which the graph holds a tensor of it for backward."""
        steps: dict[Box, set[int]] = defaultdict(set)
        spans = set()
        earlier = [] if self.diagram.root else [None]  # None stands for ops before the recording
        for op in [*self.diagram.box_of, *earlier]:
            for saved in self.saves.get(op, ()):
                saved_by = None if saved.op is None else self.diagram.box_of[saved.op]
                box = saved_by
                if saved.tensor is not None:
                    original = self.diagram.outline.originals.get(saved.tensor, saved.tensor)
                    box = self.diagram.tensor_boxes.get(original, saved_by)
                spans.add((box, self.appears.get(saved_by, 0) if saved_by else 0, saved.released))
        for box, first, released in spans:
            for index, step in enumerate(self.steps[first:], first):
                clock = step.moment if step.clock is None else step.clock
                if not box or (released is not None and released <= clock):
                    break
                steps[box].add(index)
        return steps


def _moved(moves: list[Move]) -> Step:
    last, paths = moves[-1], listed([move.path for move in moves])
    sentence = (
        f"{capital(str(last.source))}: Module.to converts {paths}. "
        "That adds nothing to the graph: the placement view shows it."
    )
    return Step(sentence, last.stop - 1, last.source)
