"""Lookup tables that all the diagrams of one recording share. They are built in one pass.

A model's top level is a diagram, and so is the inside of each call. With these tables, each of
them costs only as much as it shows.
"""

from collections import defaultdict

from edutensor.recording.log import Contribution, Log, SavedValue, TensorInfo
from edutensor.viz.analyses.non_finite import Origin, origins


class Outline:
    def __init__(self, log: Log) -> None:
        self.log = log
        events = log.events
        moving = {index for move in log.moves for index in range(move.start, move.stop)}
        self.ops = [
            i for i, x in enumerate(events) if (x.kind == "op" or x.outputs) and i not in moving
        ]
        """The ops and the launches of replays. Those of `Module.to` are no part of any graph."""
        self.origins: dict[int, list[Origin]] = defaultdict(list)
        """By event, the values that are not finite and begin there."""
        for origin in origins(log):
            self.origins[origin.event].append(origin)
        self.nan_events = {
            at for at, xs in self.origins.items() if any(x.kind == "NaN" for x in xs)
        }
        self.chains: dict[int | None, tuple[int, ...]] = {None: ()}
        """For each call: those around it, the outermost first, and then itself."""
        for index, call in enumerate(log.calls):
            self.chains[index] = (*self.chains[call.parent], index)
        self.ops_in: dict[int, list[int]] = defaultdict(list)
        for index in self.ops:
            for around in self.chains[events[index].call]:
                self.ops_in[around].append(index)
        self.containers = {call.parent for call in log.calls if call.kind == "module"}
        self.trained = {tensor.module for tensor in log.tensors if tensor.role == "parameter"}
        """The modules with parameters of their own."""
        self.levels = max(
            sum(log.calls[call].kind == "module" for call in chain)
            for chain in self.chains.values()
        )
        self.optimizers = {
            event.call
            for event in (events[index] for index in self.ops)
            if event.call is not None
            and log.calls[event.call].kind == "function"
            and any(is_updated(log.tensors[tensor]) for tensor in event.outputs)
        }
        """The calls that change parameters or `.grad`s. They have no box, and never open."""

        self.allocations = {e.storage: i for i, e in enumerate(events) if e.kind == "alloc"}
        self.last_uses = {tensor: at for at in self.ops for tensor in events[at].inputs}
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
        self.ends = list(range(len(events)))
        """For each event, the last of those that happened during it."""
        for index in reversed(range(len(events))):
            if (parent := events[index].parent) is not None:
                self.ends[parent] = max(self.ends[parent], self.ends[index])
        self.saves: dict[int | None, list[SavedValue]] = defaultdict(list)
        for saved in log.saved:
            self.saves[saved.op].append(saved)

        self.derivatives: dict[int | None, list[int]] = defaultdict(list)
        """The grad events of each op."""
        self.arrivals: dict[int, list[tuple[int, Contribution]]] = defaultdict(list)
        """The gradients that reached each tensor, and when."""
        for backward in log.passes:
            for seed in backward.seeds:
                self.arrivals[seed.target].append((backward.start - 1, seed))
        for index, event in enumerate(events):
            if event.kind == "grad":
                self.derivatives[event.forward].append(index)
                for sent in event.contributions:
                    self.arrivals[sent.target].append((index, sent))
        self.stored = {backward.start: dict(backward.stored) for backward in log.passes}
        """By the start of each pass, the `.grad` that it left to each tensor."""
        self.grads = {t: grad for backward in log.passes for t, grad in backward.stored}

    def is_fetching(self, event: int) -> bool:
        """Whether an event is part of the fetch of a batch."""
        calls = self.chains[self.log.events[event].call]
        return any(self.log.calls[call].kind == "fetch" for call in calls)


def is_updated(tensor: TensorInfo) -> bool:
    """Whether an op's result is a parameter, or a `.grad` that was changed in place."""
    return tensor.role == "parameter" or (tensor.role == "gradient" and tensor.previous is not None)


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
