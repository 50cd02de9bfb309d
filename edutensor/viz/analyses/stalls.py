"""Finds the lines that make the host wait for a device again and again."""

from collections import Counter, defaultdict
from typing import NamedTuple

from edutensor.recording.log import Log, Source
from edutensor.viz.analyses.caching import once_per_log

_AVOIDABLE = ("item", "tolist", "print", "to", "synchronize", "mask", "index", "construction")
_LOOP = 3  # this many waits at one place count as a loop


class Stall(NamedTuple):
    source: Source
    device: str
    waits: list[int]
    most_in_a_step: int
    """A step is a batch, a call of a model, a backward pass or a replay. One wait in each is
    the usual price of printing a loss."""


@once_per_log
def stalls(log: Log) -> list[Stall]:
    """Each place that waits in a loop, in the order of its first wait."""
    waits = defaultdict(list)
    for index, event in enumerate(log.events):
        # The program cannot avoid the waits of an optimizer's step, such as a line search's.
        if event.kind == "sync" and event.cause in _AVOIDABLE and event.function != "step":
            waits[event.source, event.device].append(index)
    loops = {place: found for place, found in waits.items() if len(found) >= _LOOP}
    steps = _steps(log) if loops else []
    return [
        Stall(*place, found, max(Counter(steps[index] for index in found).values()))
        for place, found in loops.items()
    ]


def _steps(log: Log) -> list[int]:
    """For each event, a number that rises wherever a new step may begin."""
    models: dict[int | None, int | None] = {None: None}  # the outermost module or fetch of a call
    for number, call in enumerate(log.calls):
        outer = models[call.parent]
        models[number] = number if outer is None and call.kind != "function" else outer
    starts, steps, step, latest = {each.start for each in log.passes}, [], 0, None
    for index, event in enumerate(log.events):
        model = models[event.call]
        if index in starts or event.cause == "replay" or model not in (None, latest):
            step, latest = step + 1, model
        steps.append(step)
    return steps
