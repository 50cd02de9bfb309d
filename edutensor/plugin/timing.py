"""How a device tells a recording what it really did, and when. All of this is optional.

A device calls `report` from inside a kernel, copy or wait, if `watched()` says that somebody is
listening. The recording attaches the report to the event of that call.
"""

import threading
from collections.abc import Callable
from typing import Literal, NamedTuple


class Span(NamedTuple):
    """Seconds on `time.perf_counter`'s clock, or on the device's own if the work is simulated."""

    issued: float
    """When the host asked for the work."""
    start: float
    end: float


class Work(NamedTuple):
    """One thing that a device did: it ran something, or kept the host compiling or waiting."""

    kind: Literal["run", "compile", "wait"]
    name: str
    span: Callable[[], Span]
    """Called when the recording ends, so it may wait for work that is still queued."""
    simulated: bool = False
    source: str | None = None
    """The text of the kernel, to be shown in a timeline."""


class _Watchers(threading.local):
    functions: tuple[Callable[[Work], None], ...] = ()  # one for each running recording


watchers = _Watchers()


def watched() -> bool:
    """Whether this thread is being recorded. If not, a report would go nowhere."""
    return bool(watchers.functions)


def report(work: Work) -> None:
    """Tell this thread's recording, if there is one, about a piece of work."""
    for function in watchers.functions:
        function(work)
