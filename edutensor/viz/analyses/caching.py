"""Several views of one recording need the same analysis, which then runs once."""

import weakref
from collections.abc import Callable
from functools import partial, wraps
from typing import TypeVar

from edutensor.recording.log import Log

T = TypeVar("T")


def once_per_log(analysis: Callable[[Log], T]) -> Callable[[Log], T]:
    """Keeps a result for as long as its log lives. Callers must not change it."""
    known: dict[int, tuple[object, T]] = {}  # by id, as hashing a log would read all of it

    @wraps(analysis)
    def cached(log: Log) -> T:
        if id(log) not in known:
            known[id(log)] = weakref.ref(log, partial(known.pop, id(log))), analysis(log)
        return known[id(log)][1]

    return cached
