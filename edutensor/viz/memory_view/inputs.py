"""Finds what a program computes from: its data, and the leaves that it updates by hand.

The graph may save these, or slices of them. That costs nothing, as they are there anyway.
"""

from edutensor.recording.log import Log


class Inputs:
    """Both sets hold storages that have no role."""

    def __init__(self, log: Log) -> None:
        self._log, tensors = log, log.tensors
        earlier = {saved.storage for saved in log.saved if saved.op is None}
        tracked = {x.storage for x in tensors if x.requires_grad}
        stored = {tensors[leaf].storage for each in log.passes for leaf, _ in each.stored}
        sliced = {
            saved.storage
            for saved in log.saved
            if saved.tensor is not None
            and tensors[saved.tensor].nbytes < log.storages[saved.storage].nbytes
        }
        released = {saved.storage for saved in log.saved}
        released -= {saved.storage for saved in log.saved if saved.released is None}
        self.data: set[int] = set()
        self.leaves: set[int] = set()
        for number in self._feeding():
            storage = log.storages[number]
            if storage.role or self._is_computed(storage.born):
                continue
            was_there = storage.born is None and number not in earlier
            outlasts = storage.died is None and number in released
            if number not in tracked:
                if was_there or outlasts or storage.name or number in sliced:
                    self.data.add(number)
            elif number not in earlier or number in stored:
                self.leaves.add(number)

    def _feeding(self) -> set[int]:
        """What a module, the graph or a replay reads, directly or by way of other ops."""
        log = self._log
        found: set[int | None] = {saved.storage for saved in log.saved}
        for event in reversed(log.events):
            if event.kind == "grad" or not event.inputs:
                continue
            in_module = event.call is not None and log.calls[event.call].kind == "module"
            is_model = event.tracked or in_module or event.kind != "op"
            if is_model or any(log.tensors[x].storage in found for x in event.outputs):
                found.update(log.tensors[x].storage for x in event.inputs)
        return {number for number in found if number is not None}

    def _is_computed(self, born: int | None) -> bool:
        """Whether a module, an op of the graph or a derivative allocated a storage."""
        log = self._log
        if born is None or born >= len(log.events):
            return False
        event = log.events[born]
        while event.parent is not None:
            event = log.events[event.parent]
        if event.tracked or event.kind == "grad":
            return True
        return any(log.calls[call].kind == "module" for call in log.calls_around(event))
