"""Splits a recording into groups of consecutive events that one sentence can describe.

A group is an op or a derivative with all that it caused, one tensor of a `Module.to`, or a run of
loose events from one place in the program. Views step from group to group.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from edutensor.recording.core import Recording
from edutensor.recording.log import Event, Log, Move, Source

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)

_WHY = {
    "to": "as the program asked",
    "synchronize": "as the program asked",
    "contiguous": "as the program asked",
    "item": "to read a number",
    "tolist": "to read the values",
    "print": "to print the values",
    "construction": "to build a tensor",
    "gradient": "to carry a gradient back",
    "promotion": "so that the operands have one dtype",
    "autocast": "as autocast's rules ask",
    "precision": "to compute in more digits",
    "index check": "to check that the indices are in range",
    "mask": "to find the true places of a mask",
    "sorting": "to sort on the host",
    "random numbers": "as random numbers are drawn on the host",
    "host index": "as the indices were on the host",
    "numpy operand": "as an operand was numpy's",
    "clone": "to make a clone",
    "reshape": "as no strides give the new shape",
    "own .grad": "so that .grad owns its memory",
    "overlapping write": "as the write overlaps what it reads",
    "saved from shared memory": "as another library could change it before backward",
}


def log_of(rec: Recording) -> Log:
    """A recording's log, or an error that says what a view needs."""
    if not isinstance(rec, Recording):
        raise TypeError(
            f"This view shows a recording, and was given a {type(rec).__name__}. Run the code "
            "under `with edutensor.record() as rec:`, and pass `rec`."
        )
    return rec._shared_log()


@dataclass
class EventGroup:
    """The events from `start` up to `stop`. The first of them is the `head`."""

    start: int
    stop: int
    head: Event
    move: Move | None = None

    @property
    def subject(self) -> str:
        """What caused the events, as the subject of a sentence."""
        if self.move:
            return "Module.to"
        if self.head.kind == "grad":
            return f"the derivative of {self.head.name}"
        name = self.head.name if self.head.kind == "op" else self.head.function
        return "Tensor.to" if name == "to" else name or "the program"


def group_events(log: Log) -> list[EventGroup]:
    """All the groups of a log, in order."""
    moves = {move.start: move for move in log.moves if move.start < move.stop}
    found: list[EventGroup] = []
    for index, event in enumerate(log.events):
        if found and _continues(found[-1], index, event, index in moves):
            found[-1].stop = index + 1
        else:
            found.append(EventGroup(index, index + 1, event, moves.get(index)))
    return found


def _continues(group: EventGroup, index: int, event: Event, starts_move: bool) -> bool:
    if group.move or starts_move:
        return group.move is not None and index < group.move.stop
    if event.parent is not None:
        return True
    if {event.kind, group.head.kind} & {"op", "grad"}:
        return False
    both_free = (event.kind == "free") == (group.head.kind == "free")
    if event.kind == "free" and event.device != group.head.device:
        return False
    return both_free and event.source == group.head.source


def subsample(items: Sequence[T], limit: int, matters: Callable[[T], bool]) -> list[T]:
    """At most `limit` items, in order: those that matter first, and then others evenly spread."""

    def spread(indices: list[int], room: int) -> list[int]:
        if len(indices) <= room:
            return indices
        return [indices[i * len(indices) // room] for i in range(room)]

    flags = [matters(item) for item in items]
    chosen = spread([i for i, flag in enumerate(flags) if flag], limit)
    chosen += spread([i for i, flag in enumerate(flags) if not flag], limit - len(chosen))
    return [items[i] for i in sorted(chosen)]


def runs(values: Iterable[H | None]) -> Iterator[tuple[H, range]]:
    """From a value for each step: each value but None, with the steps for which it lasts."""
    start = 0
    for value, equal in groupby(values):
        steps = range(start, start := start + len(list(equal)))
        if value is not None:
            yield value, steps


def at_line(source: Source, sentence: str) -> str:
    """A sentence that starts with the place in the program."""
    return f"At {source}, {sentence}"


def reason(cause: str) -> str:
    """An event's cause, as the end of a sentence."""
    return _WHY.get(cause, f"because of {cause}")


def ending(log: Log) -> str:
    """What a last sentence must add if the recording is not of the whole block."""
    if log.truncated:
        return " The recording stopped at its limit."
    return f" The block ended with {log.error.partition(':')[0][:40]}." if log.error else ""
