"""Finds the line of a loop whose results pile up, with the graphs behind them."""

from collections import Counter, defaultdict
from typing import NamedTuple

from edutensor.recording.keepers import LEAK_TURNS, surviving_results
from edutensor.recording.log import Log, Source

_MOST_LINES = 200


class Leak(NamedTuple):
    source: Source
    """The statement that stores the results, or else the one that made them."""
    device: str
    nbytes: int
    tensors: list[int]
    """The results that are alive at the end. A single one is a sum over a loop."""
    has_graph: bool
    event: int
    """The op that made the last of them."""


def leaks(log: Log) -> list[Leak]:
    """One for each leaking line and device on which it holds memory, the largest first."""
    held = defaultdict(list)
    for saved in log.saved:
        if saved.released is None:
            held[saved.op].append(saved.storage)

    found = []
    for source, tensors in list(surviving_results(log).items())[:_MOST_LINES]:
        ops = _history(log, tensors)
        turns = Counter(log.events[op].name for op in ops if log.events[op].source == source)
        graph = {storage for op in ops for storage in held[op]}
        # One result that depends on many runs may be a deep model's. A sum over a loop is a leak.
        is_sum = bool(graph) and max(turns["add"], turns["add_"]) >= LEAK_TURNS
        is_sum = is_sum and not log.tensors[tensors[-1]].shape
        makers = {log.tensors[tensor].maker or 0 for tensor in tensors}
        if len(makers) >= LEAK_TURNS or is_sum:
            sizes = Counter[str]()
            for number in graph | {log.tensors[tensor].storage for tensor in tensors}:
                if number is not None and (x := log.storages[number]).born is not None:
                    sizes[x.device] += 0 if x.role or x.imported else x.nbytes
            found += [
                Leak(source, device, nbytes, tensors, bool(graph), max(makers))
                for device, nbytes in sorted((+sizes).items())
            ]
    return sorted(found, key=lambda leak: -leak.nbytes)


def _history(log: Log, tensors: list[int]) -> set[int]:
    """The ops in the graphs behind some tensors."""
    ops, stack = set(), list(tensors)
    while stack:
        op = log.tensors[stack.pop()].maker
        if op is not None and op not in ops and log.events[op].tracked:
            ops.add(op)
            stack += log.events[op].inputs
    return ops
