"""Turns a device's timestamps into times on the host's clock, for a recording."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from edutensor.plugin import Span, Work, report, watched


@dataclass
class Times:
    """When the commands of one batch ran."""

    issued: float = 0.0
    """When the host added the last command."""
    submitted: float = 0.0
    """When the submission returned."""
    stamps: Any = None
    """The bytes of two timestamps for each command, once they have been downloaded."""
    spans: list[list[float]] = field(default_factory=list)


def align(batches: Sequence[Times], tick: float, now: float) -> None:
    """Fill in the spans of the batches that one wait has ended.

    The two clocks have unrelated zeros. So each timestamp is counted back from the last one, which
    is put as early as lets no batch start before its submission returns, but not after `now`.
    """
    stamps = [(each, each.stamps.view(np.int64)) for each in batches]
    last = max(x.max() for _, x in stamps)
    # A driver may leave a timestamp at 0 or -1, as Metal does for an empty pass.
    ends = [each.submitted + (last - x[x > 0].min()) * tick for each, x in stamps if x.max() > 0]
    end = min(max(ends, default=now), now)
    for each, x in stamps:
        seconds = np.where(x > 0, end - (last - x) * tick, 0).clip(each.issued)
        each.spans = np.maximum.accumulate(seconds).reshape(-1, 2).tolist()


@contextmanager
def reported(kind: Literal["compile", "wait"], name: str) -> Iterator[None]:
    """Report the time for which the block holds up the host."""
    began = time.perf_counter()
    yield
    if watched():
        ended = time.perf_counter()
        report(Work(kind, name, lambda: Span(began, began, ended)))
