"""Turns a recording's ops into boxes, and the tensors that pass between them into links.

A box is a tensor together with what made it: one op, or all the ops of a folded call. A folded
module keeps its parameters inside, which is what lets a real model fit on a screen.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import NamedTuple

from edutensor.recording.log import Call, Event, Log, Source, TensorInfo

MOST_BOXES = 250
"""Nobody can follow more. A longer recording is drawn up to here, and says so."""

_COMFORTABLE = 16
"""Left to choose, the view opens modules for as long as there are no more boxes than this."""


@dataclass(eq=False)
class Box:
    device: str
    result: int | None
    """The tensor that the box shows. An op that failed has none."""
    op: str = ""
    """The op, function or class. A tensor that no op made has none."""
    events: list[int] = field(default_factory=list)
    """Its op events. An op that ran before the recording has none."""
    call: Call | None = None
    held: list[int] = field(default_factory=list)
    """The parameters and other tensors of its own that a folded call keeps inside."""
    others: list[int] = field(default_factory=list)
    """Its further results, such as the indices that `max` gives beside the values."""
    source: Source | None = None
    allocation: int | None = None
    """For a tensor that no op made: its `alloc` event, if that was recorded."""
    cut: str = ""
    error: str = ""


class Link(NamedTuple):
    source: Box
    target: Box
    tensor: int
    cut: bool
    """The tensor wants a gradient, and none will come this way."""


class Update(NamedTuple):
    """An optimizer's step. It adds nothing to the graph, so it has no box."""

    call: Call
    events: list[int]
    parameters: list[int]


class Folding:
    """Decides which calls are drawn as one box."""

    def __init__(self, log: Log, depth: int | None, primitives: bool) -> None:
        self.log, self.primitives = log, primitives
        self.containers = {call.parent for call in log.calls if call.kind == "module"}
        moving = {index for move in log.moves for index in range(move.start, move.stop)}
        self.ops = [
            i for i, event in enumerate(log.events) if event.kind == "op" and i not in moving
        ]
        """The op events, less those of `Module.to`, which are no part of any graph."""
        self.optimizers = {
            event.call
            for event in (log.events[index] for index in self.ops)
            if event.call is not None
            and log.calls[event.call].kind == "function"
            and any(log.tensors[tensor].role == "parameter" for tensor in event.outputs)
        }
        """The calls that change parameters. They are no part of the graph, and never open."""
        levels: dict[int | None, int] = {None: 0}
        for index, call in enumerate(log.calls):
            levels[index] = levels.get(call.parent, 0) + (call.kind == "module")
        self.opens_layers = primitives or (depth is not None and depth >= max(levels.values()))
        """A layer, which is a module with none inside it, opens only when all others have."""
        self.depth = self._choose_depth() if depth is None else depth

    def _choose_depth(self) -> int:
        best, fewest = 1, 0
        for self.depth in range(1, 8):
            boxes = len(list(islice(self.groups(), _COMFORTABLE + 1)))
            if boxes > _COMFORTABLE:
                break
            if boxes > fewest:
                best, fewest = self.depth, boxes
        return best

    def call_of(self, event: int) -> int | None:
        """The folded call that hides an event, if any does."""
        level = 0
        for index in self.log.calls_around(self.log.events[event]):
            if index not in self.containers and self.log.calls[index].kind == "function":
                if not self.primitives or index in self.optimizers:
                    return index
                continue
            is_layer = level > 0 and index not in self.containers
            if level >= self.depth or (is_layer and not self.opens_layers):
                return index
            level += 1
        return None

    def groups(self) -> Iterator[tuple[int | None, list[int]]]:
        """The op events of each box, with the call that folds them."""
        for call, events in groupby(self.ops, key=self.call_of):
            if call is None:
                yield from ((None, [event]) for event in events)
            else:
                yield call, list(events)


def _originals(log: Log) -> dict[int, int]:
    """A derivative gets new tensors for those that were saved. They read the same memory."""

    def place(number: int) -> object:
        t = log.tensors[number]
        return t.storage, t.version, t.offset, t.shape, t.strides, t.requires_grad

    # The first to be saved is the original: a derivative may save its stand-in in turn.
    saved = {place(s.tensor): s.tensor for s in reversed(log.saved) if s.tensor is not None}
    derivatives = (e for e in log.events if e.kind == "op" and e.parent is not None)
    return {
        tensor: saved[place(tensor)]
        for event in derivatives
        for tensor in event.inputs
        if log.tensors[tensor].maker is None and place(tensor) in saved
    }


class Diagram:
    """The boxes of a recording, each after those that it reads, and the links between them."""

    def __init__(self, log: Log, folding: Folding) -> None:
        self.log, self.folding = log, folding
        self.boxes: list[Box] = []
        self.links: list[Link] = []
        self.updates: list[Update] = []
        self.tensor_boxes: dict[int, Box] = {}
        """The box that makes or shows each tensor."""
        self.folded_into: dict[int, list[Box]] = {}
        """The folded boxes that keep each parameter inside."""
        self.box_of: dict[int, Box] = {}
        """The box of each op event."""
        self.stop = len(log.events)
        """Events from here on were left out, for want of room."""
        self.allocations = {e.storage: i for i, e in enumerate(log.events) if e.kind == "alloc"}

        self.last_uses = {tensor: at for at in folding.ops for tensor in log.events[at].inputs}
        self.read_storages = {log.tensors[tensor].storage for tensor in self.last_uses}
        self.originals = _originals(log)
        """For each stand-in that backward unpacked, the tensor that was saved."""
        self.wrappers = {
            part: number
            for number, tensor in enumerate(log.tensors)
            for name, part in tensor.parts
            if name == "values" and tensor.maker is None
        }
        """By its values, each sparse tensor that was put together outside any op."""

        self._add_earlier_ops()
        for call, events in folding.groups():
            needed = len({tensor for at in events[:1] for tensor in log.events[at].inputs})
            if events[0] >= self.stop or len(self.boxes) + needed >= MOST_BOXES:
                self.stop = min(self.stop, events[0])
                break
            self._add_ops(call, events)
        for backward in log.passes[:MOST_BOXES]:
            for seed in backward.seeds if backward.start < self.stop else ():
                self._box_of_tensor(seed.target)
        if not self.boxes and not log.moves:  # No op ran, so show the tensors that the block made.
            made = (
                at for at, t in enumerate(log.tensors) if t.name and t.storage in self.allocations
            )
            for tensor in islice(made, _COMFORTABLE):
                self._box_of_tensor(tensor)

    def tensor(self, box: Box) -> TensorInfo | None:
        return None if box.result is None else self.log.tensors[box.result]

    def owners(self, tensors: list[int]) -> list[Box]:
        """The boxes that show these tensors, or keep them inside."""
        tensor_boxes = [self.tensor_boxes[t] for t in tensors if t in self.tensor_boxes]
        folded = [box for t in tensors for box in self.folded_into.get(t, ())]
        return list(dict.fromkeys(tensor_boxes + folded))

    def _box_of_tensor(self, tensor: int) -> Box:
        if tensor not in self.tensor_boxes:
            info = self.log.tensors[tensor]
            fresh = info.maker is None and info.previous is None and info.role != "gradient"
            at = self.allocations.get(info.storage) if fresh else None
            source = None if at is None else self.log.events[at].source
            self.tensor_boxes[tensor] = Box(info.device, tensor, source=source, allocation=at)
            if info.previous is not None and not info.role:
                self._link_to_writer(self.tensor_boxes[tensor], info)
            self.boxes.append(self.tensor_boxes[tensor])
        return self.tensor_boxes[tensor]

    def _link_to_writer(self, box: Box, info: TensorInfo) -> None:
        """A tensor that was changed through another view of its storage follows that change."""
        for writer in reversed(self.boxes):
            written = self.tensor(writer)
            if (
                written
                and writer.result is not None
                and written.previous is not None
                and written.storage == info.storage
            ):
                box.op = "same storage"
                self.links.append(Link(writer, box, writer.result, cut=False))
                return

    def _add_earlier_ops(self) -> None:
        """Backward reveals the ops that ran before the recording, from the last to the first."""
        earlier: list[Event] = []
        for index, event in enumerate(self.log.events):
            if event.kind == "grad" and event.forward is None and event.inputs:
                if len(earlier) >= MOST_BOXES // 2:
                    self.stop = index
                    break
                earlier.append(event)
        for event in reversed(earlier):
            if event.inputs[0] not in self.tensor_boxes:
                box = Box(event.device, event.inputs[0], event.name)
                for target in (each.target for each in event.contributions):
                    self.links.append(Link(self._box_of_tensor(target), box, target, cut=False))
                self.tensor_boxes.update(dict.fromkeys(event.inputs, box))
                self.boxes.append(box)

    def _add_ops(self, folded: int | None, indices: list[int]) -> None:
        tensors, events = self.log.tensors, [self.log.events[index] for index in indices]
        call = None if folded is None else self.log.calls[folded]
        made = {tensor for event in events for tensor in event.outputs}
        made |= {self.wrappers[t] for t in made if t in self.wrappers}
        made |= {p for t in made for _, p in tensors[t].parts if p not in self.tensor_boxes}
        tracked = any(event.tracked for event in events)
        last = events[-1]
        if call and folded in self.folding.optimizers and not tracked and not last.error:
            changed = [tensors[t].previous for t in sorted(made) if tensors[t].role == "parameter"]
            if parameters := [t for t in changed if t is not None and t not in made]:
                self.updates.append(Update(call, indices, parameters))
                return

        results = [self.wrappers.get(t, t) for t in self._results(indices)]
        parts = {tensors[part].storage for t in results for _, part in tensors[t].parts}
        results = [t for t in results if tensors[t].storage not in parts]
        result = results[0] if results else None
        device = last.device if result is None else tensors[result].device
        source = (call and call.source) or last.source
        box = Box(device, result, (call or last).name, indices, call, source=source)
        box.error, box.others = last.error, results[1:]
        if not tracked:
            box.cut = next((event.cut for event in events if event.cut), "")
        if not (call or last.inputs or last.error):
            box.op = ""  # `tensor(3.0)` makes a tensor from none, as `zeros` and `randn` do.
            if result is not None and self._is_handed_over(result):
                return

        uses = [(self.originals.get(t, t), bool(e.cut)) for e in events for t in e.inputs]
        uses = [(tensor, cut) for tensor, cut in uses if tensor not in made]
        if call:  # One link for each tensor, which is cut only if all its uses are.
            passing = {tensor for tensor, cut in uses if not cut}
            uses = [(tensor, tensor not in passing) for tensor in dict(uses)]
        for tensor, cut in uses:
            if call and self._belongs(tensor, call, folded):
                box.held.append(tensor)
                self.folded_into.setdefault(tensor, []).append(box)
            elif len(self.boxes) < 2 * MOST_BOXES:
                cut = cut and tensors[tensor].requires_grad
                self.links.append(Link(self._box_of_tensor(tensor), box, tensor, cut))
        self.tensor_boxes.update(dict.fromkeys(made, box))
        self.box_of.update(dict.fromkeys(indices, box))
        self.boxes.append(box)

    def _is_handed_over(self, tensor: int) -> bool:
        """In `Parameter(ones(2))` the inner tensor only passes its storage on, and needs no box."""
        info = self.log.tensors[tensor]
        return not info.name and tensor not in self.last_uses and info.storage in self.read_storages

    def _results(self, indices: list[int]) -> list[int]:
        """What a run of ops hands on to the rest of the program, with tracked tensors first."""
        tensors, last = self.log.tensors, self.log.events[indices[-1]]
        if last.error or len(indices) == 1:
            return list(last.outputs)
        made = [t for at in indices for t in self.log.events[at].outputs if not tensors[t].role]
        used = [tensor for tensor in made if self.last_uses.get(tensor, 0) > indices[-1]]
        results = used or [t for t in made if t not in self.last_uses] or list(last.outputs)
        return sorted(results, key=lambda tensor: not tensors[tensor].requires_grad)

    def _belongs(self, tensor: int, call: Call, folded: int | None) -> bool:
        """Whether a tensor is internal to a folded call: its parameter, or made inside it."""
        info = self.log.tensors[tensor]
        if info.role in ("parameter", "buffer") and call.kind == "module":
            return True
        allocation = self.allocations.get(info.storage) if info.maker is None else None
        return allocation is not None and self.folding.call_of(allocation) == folded
