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

    submitted: float = 0.0
    stamps: Any = None
    """The bytes of two timestamps for each command, once they have been downloaded."""
    spans: list[list[float]] = field(default_factory=list)


def align(batches: Sequence[Times], tick: float, now: float) -> None:
    """Fill in the spans of the batches that one wait has ended.

    The two clocks have unrelated zeros. No batch starts before it is submitted, so the one that
    started soonest gives the best estimate of the difference.
    """
    stamps = [each.stamps.view(np.int64).reshape(-1, 2) for each in batches]
    # A driver may leave a timestamp at 0 or -1, as for an empty pass.
    pairs = list(zip(batches, stamps, strict=True))
    starts = [(each, x[x > 0].min()) for each, x in pairs if x.max() > 0]
    zero = starts[0][1] if starts else 0
    shift = max((each.submitted - (start - zero) * tick for each, start in starts), default=0.0)
    for each, x in pairs:
        seconds = np.clip((x - zero) * tick + shift, each.submitted, now)
        each.spans = np.maximum.accumulate(seconds.ravel()).reshape(-1, 2).tolist()


@contextmanager
def reported(kind: Literal["compile", "wait"], name: str) -> Iterator[None]:
    """Report the time for which the block holds up the host."""
    began = time.perf_counter()
    yield
    if watched():
        ended = time.perf_counter()
        report(Work(kind, name, lambda: Span(began, began, ended)))
