"""Finds the line of a loop whose results pile up, with the graphs behind them."""

from collections import Counter, defaultdict

from edutensor.recording.excerpts import LEAK_TURNS, storing_statement, surviving_results
from edutensor.recording.log import Log, Source
from edutensor.recording.units import count, size_text


def leak_on(log: Log, device: str) -> str:
    """A sentence that names the leaking line, or an empty string."""
    held = defaultdict(list)
    for saved in log.saved:
        if saved.released is None:
            held[saved.op].append(saved.storage)

    found: list[tuple[int, int, Source, list[int], bool]] = []
    for source, tensors in list(surviving_results(log).items())[:200]:
        ops = _history(log, tensors)
        turns = Counter(log.events[op].name for op in ops if log.events[op].source == source)
        graph = {storage for op in ops for storage in held[op]}
        # One result that depends on many runs may be a deep model's. A sum over a loop is a leak.
        is_sum = bool(graph) and max(turns["add"], turns["add_"]) >= LEAK_TURNS
        is_sum = is_sum and not log.tensors[tensors[-1]].shape
        if len({log.tensors[tensor].maker for tensor in tensors}) >= LEAK_TURNS or is_sum:
            kept = (
                log.storages[n]
                for n in graph | {log.tensors[t].storage for t in tensors}
                if n is not None
            )
            nbytes = sum(
                x.nbytes for x in kept if x.device == device and x.born is not None and not x.role
            )
            found.append((nbytes, len(found), source, tensors, bool(graph)))
    if not found or not max(found)[0]:
        return ""
    nbytes, _, source, tensors, has_graph = max(found)
    source = storing_statement(log, source, tensors) or source
    keeper = f"{source} ({source.text})"
    what = count(len(tensors), "result") if tensors[1:] else "a sum over a loop"
    behind = ", with the graph behind. Keep .item() or .detach() instead" if has_graph else ""
    return f" {size_text(nbytes)} of that is held by {keeper}, which keeps {what}{behind}."


def _history(log: Log, tensors: list[int]) -> set[int]:
    """The ops in the graphs behind some tensors."""
    ops, stack = set(), list(tensors)
    while stack:
        op = log.tensors[stack.pop()].maker
        if op is not None and op not in ops and log.events[op].tracked:
            ops.add(op)
            stack += log.events[op].inputs
    return ops
