"""Turns a recording's ops into boxes, and the tensors that pass between them into links.

A box is a tensor together with what made it: one op, or all the ops of a folded call. A folded
module keeps its parameters inside, which is what lets a real model fit on a screen.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from edutensor.recording.log import Call, Event, Source, TensorInfo
from edutensor.viz.graph_view.folding import COMFORTABLE, Folding, Group
from edutensor.viz.graph_view.outline import is_updated

MOST_BOXES = 250
"""Nobody can follow more. A longer recording is drawn up to here, and says so."""

_MOST_INPUTS = 8
"""An op that brings in more new tensors than this, as `stack` may, gets one box for them all."""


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
    folded: Group | None = None
    """What there is to open, if it has a `call`."""

    @property
    def is_bundle(self) -> bool:
        """Whether it stands for many inputs of one op."""
        return bool(self.others) and not self.events

    @property
    def has_many(self) -> bool:
        """Whether it has too many tensors for a link each. One link then stands for all."""
        return len(self.others) >= _MOST_INPUTS


class Link(NamedTuple):
    source: Box
    target: Box
    tensor: int
    cut: bool
    """The tensor requires grad, but no gradient passes along this link."""


class Update(NamedTuple):
    """An optimizer's step, or clipping. It adds nothing to the graph, so it has no box."""

    call: Call
    events: list[int]
    parameters: list[int]


class Diagram:
    """The boxes of a recording, each after those that it reads, and the links between them."""

    def __init__(self, folding: Folding) -> None:
        self.folding, self.outline = folding, folding.outline
        log = self.log = self.outline.log
        self.root = folding.root.call if folding.root else None
        """The call or loop whose inside this is."""
        self.boxes: list[Box] = []
        self.links: list[Link] = []
        self.updates: list[Update] = []
        self.exports: list[int] = []
        """The ops that hand a tensor's memory to another library."""
        self.tensor_boxes: dict[int, Box] = {}
        """The box that makes or shows each tensor."""
        self.folded_into: dict[int, list[Box]] = {}
        """The folded boxes that keep each parameter inside."""
        self.box_of: dict[int, Box] = {}
        """The box of each op event."""
        self.stop = len(log.events)
        """Events from here on were left out, for want of room."""
        if not self.root:
            self._add_earlier_ops()
        for group in folding.groups():
            events = group.events
            needed = min(len(set(log.events[events[0]].inputs)), _MOST_INPUTS)
            if events[0] >= self.stop or len(self.boxes) + needed >= MOST_BOXES:
                self.stop = min(self.stop, events[0])
                break
            self._add_ops(group)
        if self.root:
            return
        for backward in log.passes[:MOST_BOXES]:
            for seed in backward.seeds if backward.start < self.stop else ():
                self._box_of_tensor(seed.target)
        if not self.boxes and not log.moves:  # No op ran, so show the tensors that the block made.
            made = (
                at
                for at, t in enumerate(log.tensors)
                if t.name and t.storage in self.outline.allocations
            )
            for tensor in islice(made, COMFORTABLE):
                self._box_of_tensor(tensor)

    def tensor(self, box: Box) -> TensorInfo | None:
        return None if box.result is None else self.log.tensors[box.result]

    def dtype_changes(self) -> dict[Box, list[str]]:
        """Each box that is a cast, or gives another float than it takes, and what it takes."""
        changes: dict[Box, list[str]] = {}
        for link in self.links:
            given, result = self.log.tensors[link.tensor].dtype, self.tensor(link.target)
            if result and given != result.dtype and given not in changes.get(link.target, ()):
                are_floats = "float" in given and "float" in result.dtype
                if are_floats or link.target.op == "to":
                    changes.setdefault(link.target, []).append(given)
        return changes

    def owners(self, tensors: list[int]) -> list[Box]:
        """The boxes that show these tensors, or keep them inside."""
        tensor_boxes = [self.tensor_boxes[t] for t in tensors if t in self.tensor_boxes]
        folded = [box for t in tensors for box in self.folded_into.get(t, ())]
        return list(dict.fromkeys(tensor_boxes + folded))

    def _box_of_tensor(self, tensor: int) -> Box:
        if tensor not in self.tensor_boxes:
            info = self.log.tensors[tensor]
            fresh = info.maker is None and info.previous is None and info.role != "gradient"
            at = self.outline.allocations.get(info.storage) if fresh and not self.root else None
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

    def _add_ops(self, group: Group) -> None:
        indices, call = group.events, group.call
        tensors, events = self.log.tensors, [self.log.events[index] for index in indices]
        made = {tensor for event in events for tensor in event.outputs}
        made |= {self.outline.wrappers[t] for t in made if t in self.outline.wrappers}
        made |= {p for t in made for _, p in tensors[t].parts if p not in self.tensor_boxes}
        tracked = any(event.tracked for event in events)
        last = events[-1]
        if not last.outputs and not last.error and not call:  # `numpy()` gives no tensor
            self.exports.append(indices[-1])
            return
        if call and group.number in self.outline.optimizers and not tracked and not last.error:
            changed = [tensors[t].previous for t in sorted(made) if is_updated(tensors[t])]
            if parameters := [t for t in changed if t is not None and t not in made]:
                self.updates.append(Update(call, indices, parameters))
                return

        results = [self.outline.wrappers.get(t, t) for t in self._results(group)]
        parts = {tensors[part].storage for t in results for _, part in tensors[t].parts}
        results = [t for t in results if tensors[t].storage not in parts]
        result = results[0] if results else None
        device = last.device if result is None else tensors[result].device
        source = (call and call.source) or last.source
        box = Box(device, result, (call or last).name, indices, call, source=source)
        box.folded = group if call else None
        box.error, box.others = last.error, results[1:]
        if not tracked:
            box.cut = next((event.cut for event in events if event.cut), "")
        if not (call or last.inputs or last.error or last.kind != "op"):
            box.op = ""  # `tensor(3.0)` makes a tensor from none, as `zeros` and `randn` do.
            if result is not None and self._is_handed_over(result):
                return

        uses = [(self.outline.originals.get(t, t), bool(e.cut)) for e in events for t in e.inputs]
        uses = [(tensor, cut) for tensor, cut in uses if tensor not in made]
        if call:  # One link for each tensor, which is cut only if all its uses are.
            passing = {tensor for tensor, cut in uses if not cut}
            uses = [(tensor, tensor not in passing) for tensor in dict(uses)]
        new = [t for t in dict(uses) if t not in self.tensor_boxes]
        new = [t for t in new if not self._belongs(t, group)]
        if len(new) > _MOST_INPUTS:
            bundle = self._box_of_tensor(new[0])
            bundle.others, bundle.allocation = new[1:], None
            self.tensor_boxes.update(dict.fromkeys(new, bundle))
            hidden = set(bundle.others)
            uses = [(tensor, cut) for tensor, cut in uses if tensor not in hidden]
        linked: set[Box] = set()
        for tensor, cut in uses:
            if self._belongs(tensor, group):
                box.held.append(tensor)
                self.folded_into.setdefault(tensor, []).append(box)
            elif len(self.boxes) < 2 * MOST_BOXES:
                cut = cut and tensors[tensor].requires_grad
                if (home := self._box_of_tensor(tensor)) not in linked or not home.has_many:
                    self.links.append(Link(home, box, tensor, cut))
                linked.add(home)
        self.tensor_boxes.update(dict.fromkeys(made, box))
        self.box_of.update(dict.fromkeys(indices, box))
        self.boxes.append(box)

    def _is_handed_over(self, tensor: int) -> bool:
        """In `Parameter(ones(2))` the inner tensor only passes its storage on, and needs no box."""
        info = self.log.tensors[tensor]
        return (
            not info.name
            and tensor not in self.outline.last_uses
            and info.storage in self.outline.read_storages
        )

    def _results(self, group: Group) -> list[int]:
        """The results of some ops that later code uses, with tracked tensors first."""
        indices = group.events
        tensors, last = self.log.tensors, self.log.events[indices[-1]]
        if last.error or len(indices) == 1:
            return list(last.outputs)
        made = [t for at in indices for t in self.log.events[at].outputs if not tensors[t].role]
        used = [tensor for tensor in made if self.outline.last_uses.get(tensor, 0) > indices[-1]]
        unused = [t for t in made if t not in self.outline.last_uses]
        # What a call makes only to check its arguments is gone before its last op.
        kept = [t for t in unused if (died := tensors[t].died) is None or died > indices[-1]]
        results = used or kept or list(last.outputs)
        results = results[::-1] if group.rounds else results  # a loop shows its last round's
        return sorted(results, key=lambda tensor: not tensors[tensor].requires_grad)

    def _belongs(self, tensor: int, group: Group) -> bool:
        """Whether a tensor is internal to a folded box: its parameter, or made inside it."""
        info, call = self.log.tensors[tensor], group.call
        if call is None:
            return False
        if info.role in ("parameter", "buffer") and (call.kind == "module" or group.rounds):
            return True
        at = self.outline.allocations.get(info.storage) if info.maker is None else None
        if at is None or group.rounds:
            return at is not None and group.events[0] < at < group.events[-1]
        return group.number in self.outline.chains[self.log.events[at].call]
