"""Finds the line of a loop whose results pile up, with the graphs behind them."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from edutensor.recording.keepers import LEAK_TURNS, surviving_results
from edutensor.recording.log import Log, Source
from edutensor.viz.analyses.caching import once_per_log

_MOST_LINES = 200


class Leak(NamedTuple):
    source: Source
    """The statement that stores the results, or else the one that made them."""
    device: str
    nbytes: int
    results: int
    """How many are alive at the end. A single one is a sum over a loop."""
    event: int
    """The one that made the last of them."""
    passes: int
    """How many backward passes began from the first of them to the last."""
    is_hook: bool
    has_graph: bool = False
    requires_grad: bool = False
    is_repeated: bool = True
    """They come from separate runs of the same code, unlike an RNN's states or a model's heads."""


@once_per_log
def leaks(log: Log) -> list[Leak]:
    """One for each leaking line and device on which it holds memory, the largest first."""
    return sorted([*_of_results(log), *_of_gradients(log)], key=lambda leak: -leak.nbytes)


def _of_results(log: Log) -> Iterator[Leak]:
    held = defaultdict(list)
    for saved in log.saved:
        if saved.released is None:
            held[saved.op].append(saved.storage)
    hooks = {each.source for each in log.accesses if each.name == "hook"}

    for source, tensors in list(surviving_results(log).items())[:_MOST_LINES]:
        makers = sorted({log.tensors[tensor].maker or 0 for tensor in tensors})
        if len(makers) < LEAK_TURNS and log.tensors[tensors[-1]].shape:
            continue
        ops = _history(log, tensors)
        graph = {storage for op in ops for storage in held.get(op, ())}
        # One result that depends on many runs may be a deep model's. A sum over a loop is a leak.
        adds = [op for op in ops if log.events[op].name in ("add", "add_")]
        adds = [op for op in adds if log.events[op].source == source]
        first = min(makers + adds)
        passes = sum(first < each.start <= makers[-1] for each in log.passes)
        is_sum = len(adds) >= LEAK_TURNS and not log.tensors[tensors[-1]].shape
        is_sum = is_sum and (bool(graph) or passes > 1)
        if len(makers) >= LEAK_TURNS or is_sum:
            facts = (
                len(tensors),
                makers[-1],
                passes,
                source in hooks,
                bool(graph),
                bool(ops),
                is_sum or _is_repeated(log, tensors),
            )
            own = graph | {log.tensors[tensor].storage for tensor in tensors}
            storages = (n for n in own if n is not None and not log.storages[n].role)
            for device, nbytes in _sizes(log, storages):
                yield Leak(source, device, nbytes, *facts)


def _of_gradients(log: Log) -> Iterator[Leak]:
    """A backward hook runs no op that is recorded. What it keeps, it was given or has allocated."""
    starts = sorted(each.start for each in log.passes)
    kept: dict[Source, set[int | None]] = defaultdict(set)
    for access in (each for each in log.accesses if each.name == "hook"):
        gradients = [x for n in access.tensors if not (x := log.tensors[n]).requires_grad]
        if any(each.start <= access.at <= each.stop for each in log.passes):
            kept[access.source] |= {x.storage for x in gradients if x.maker is None}
    for event in log.events if kept else ():
        if event.kind == "alloc" and event.source in kept:
            kept[event.source].add(event.storage)
    for source, storages in kept.items():
        alive = [n for n in storages if n is not None and log.storages[n].died is None]
        births = {n: born for n in alive if (born := log.storages[n].born) is not None}
        if (passes := len({bisect_right(starts, born) for born in births.values()})) >= LEAK_TURNS:
            for device, nbytes in _sizes(log, births):
                yield Leak(source, device, nbytes, len(births), max(births.values()), passes, True)


def _sizes(log: Log, storages: Iterable[int]) -> list[tuple[str, int]]:
    """By device, the bytes of those that the recording allocated."""
    sizes = Counter[str]()
    for storage in (log.storages[number] for number in storages):
        if storage.born is not None and not storage.imported:
            sizes[storage.device] += storage.nbytes
    return sorted((+sizes).items())


def _is_repeated(log: Log, tensors: list[int]) -> bool:
    runs: dict[object, dict[object, int]] = defaultdict(dict)  # by place, a result of each run
    for tensor in tensors:
        event = log.events[maker := log.tensors[tensor].maker or 0]
        calls = log.calls_around(event)
        place = event.source, event.name, *(log.calls[call].module for call in calls)
        runs[place][(calls[0],) if calls else maker] = tensor
    most = sorted(max(runs.values(), key=len).values())
    return len(most) >= LEAK_TURNS and log.tensors[most[0]].maker not in _history(log, most[-1:])


def _history(log: Log, tensors: list[int]) -> set[int]:
    """The ops in the graphs behind some tensors."""
    ops, stack = set(), list(tensors)
    while stack:
        op = log.tensors[stack.pop()].maker
        if op is not None and op not in ops and log.events[op].tracked:
            ops.add(op)
            stack += log.events[op].inputs
    return ops
