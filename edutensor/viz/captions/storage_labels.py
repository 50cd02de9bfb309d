"""The name and the colour of each storage, the same in every view.

Most storages have no variable. They are named after what produced them: `mul result`,
`gradient of h`, `copy of x`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from edutensor.recording.log import ArrayInfo, Event, Log, TensorInfo
from edutensor.viz.captions.numerals import listed
from edutensor.viz.scene import colors

ROLE_COLORS = {
    "parameter": colors.SERIES[3],
    "buffer": colors.SERIES[1],
    "optimizer state": colors.SERIES[2],
    "gradient": colors.GRADIENT,
    "saved": colors.SERIES[1],
    "workspace": colors.SERIES[1],
    "": colors.SERIES[4],
}


class StorageLabels:
    """For each storage of a log: a name, the tensors on it, and the array that fills it."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.tensors: defaultdict[int, list[TensorInfo]] = defaultdict(list)
        self.arrays: dict[int, ArrayInfo] = {}
        self._names = {n: storage.name for n, storage in enumerate(log.storages) if storage.name}
        for tensor in log.tensors:
            if tensor.storage is not None:
                self.tensors[tensor.storage].append(tensor)
                self.arrays.setdefault(tensor.storage, tensor)
        for (
            number,
            tensors,
        ) in self.tensors.items():  # A storage takes the shape of the tensor that names it.
            storage = log.storages[number]
            whole = (t for t in tensors if (t.name, t.nbytes) == (storage.name, storage.nbytes))
            self.arrays[number] = next(whole, tensors[0])
        for move in log.moves:
            if move.after.storage is not None:
                self.arrays.setdefault(move.after.storage, move.after)
        for sent in (
            *(seed for walk in log.passes for seed in walk.seeds),
            *(sent for event in log.events for sent in event.contributions),
        ):
            name = f"gradient of {self._tensor_name(log.tensors[sent.target])}"
            self._offer(log.tensors[sent.gradient], name)
            self._offer(log.tensors[sent.total], name)
        copies = {e.writes.storage for e in log.events if e.writes and e.kind in ("copy", "cast")}
        for event in log.events:
            parent = event if event.parent is None else log.events[event.parent]
            if event.kind == "alloc" and parent.name == "recompute":  # by a checkpoint
                self._names.setdefault(event.storage or 0, "recomputed value")
            for result in (log.tensors[number] for number in event.outputs):
                if result.storage not in copies or event.name != "to":
                    self._offer(result, _result_of(event.name), only_if_new=True)
            if event.writes and event.writes.storage is not None:
                self.arrays.setdefault(event.writes.storage, event.writes)
                # No tensor sees the block in which a view travels, or shared data is saved.
                staged = event.cause in ("to", "saved from shared memory")
                staged = staged and event.writes.storage not in self.tensors
                is_copy = event.kind in ("copy", "cast") or staged
                if is_copy and event.reads and event.reads[0].storage is not None:
                    origin = self.name(event.reads[0].storage).removeprefix("copy of ")
                    dtype = f"{event.writes.dtype} " if event.cause == "autocast" else ""
                    self._offer(event.writes, f"{dtype}copy of {origin}")
        for event in log.events:  # An upload from numpy has no named source.
            for number in event.outputs:
                self._offer(log.tensors[number], _result_of(event.name), only_if_new=True)

    def _offer(self, array: ArrayInfo, name: str, only_if_new: bool = False) -> None:
        if array.storage is None or (only_if_new and self.log.storages[array.storage].born is None):
            return
        self._names.setdefault(array.storage, name)

    def _tensor_name(self, tensor: TensorInfo) -> str:
        if tensor.name or tensor.maker is None:
            return tensor.name or "a tensor"
        if (op := self.log.events[tensor.maker]).name != "to" or not op.inputs:
            return _result_of(op.name)
        original = self.log.tensors[op.inputs[0]]
        change = f"as {tensor.dtype}" if original.device == tensor.device else f"on {tensor.device}"
        return f"{self._tensor_name(original)} {change}"

    def name(self, storage: int | None) -> str:
        """What to call a storage. An array with no storage is numpy's."""
        if storage is None:
            return "numpy data"
        nameless = "a tensor" if self.tensors.get(storage) else "scratch"
        return self._names.get(storage) or self.log.storages[storage].role or nameless

    def names(self, storages: Iterable[int | None], most: int) -> str:
        """Some storages in a sentence, with equal names counted: `h and 2 × scratch`."""
        found = Counter(map(self.name, storages))
        words = [name if times == 1 else f"{times} × {name}" for name, times in found.items()]
        if len(words) > most:
            words[most - 1 :] = [f"{sum(list(found.values())[most - 1 :])} more"]
        return listed(words, most)


def is_autocast(op: Event) -> bool:
    """Whether an op is a cast that `autocast` added."""
    return op.name == "to" and op.arguments[-1:] == ("autocast",) and bool(op.inputs)


def uncast(log: Log, tensor: TensorInfo) -> TensorInfo:
    """The tensor from which `autocast` made this one, or else this one."""
    if tensor.maker is not None and is_autocast(op := log.events[tensor.maker]):
        return log.tensors[op.inputs[0]]
    return tensor


def _result_of(op: str) -> str:
    return "recomputed value" if op == "recompute" else f"{op} result"


def form(array: ArrayInfo) -> str:
    """An array's dtype and shape, as in `float32 (2, 3)`."""
    return f"{array.dtype} {array.shape}"
