"""Tells when and where an object went, without running any Python code at that moment.

Python throws away an interrupt that lands in the callback of a weak reference. So the callback here
is made of built-in parts alone: it looks a missing key up in a `defaultdict`, whose factory takes
the next item of an iterator, which reads the thread, the clock and the stack.
"""

import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, chain, repeat, takewhile
from operator import attrgetter
from threading import get_ident
from time import perf_counter
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

Stack: TypeAlias = tuple[tuple[CodeType, int], ...]
"""The code and the instruction of each running call, innermost first."""


class Death(NamedTuple):
    thread: int
    time: float
    stack: Stack


def _circumstances() -> Iterator[tuple[int, float, Stack]]:
    """Each item describes the moment at which it is taken. No frame is kept: it holds tensors."""
    lazily: Any = map
    if sys.version_info < (3, 12):
        running = iter(sys._getframe, None)
    else:  # as a function returns to C, `_getframe` would hand out uninitialised memory
        running = lazily(dict.get, iter(sys._current_frames, None), iter(get_ident, None))
    innermost = lazily(repeat, running, repeat(1))
    steps = lazily(chain, innermost, repeat(repeat("f_back")))  # frame, "f_back", "f_back", ...
    outward = lazily(accumulate, steps, repeat(getattr))  # frame, frame.f_back, ...
    frames = lazily(takewhile, repeat(bool), outward)
    stacks = lazily(tuple, lazily(map, repeat(attrgetter("f_code", "f_lasti")), frames))
    return zip(iter(get_ident, None), iter(perf_counter, None), stacks, strict=False)


class _Watch(weakref.ref[Any]):
    __slots__ = ("key", "then")
    __hash__ = object.__hash__

    key: int | None
    then: Callable[[Death], None]


class Deaths:
    """Watches objects, and later tells of those that have gone, in order."""

    def __init__(self) -> None:
        self.unnoted: dict[_Watch, Any] = defaultdict(partial(next, _circumstances()))
        self._watches: set[_Watch] = set()
        self._keys: dict[int | None, _Watch] = {}
        self._next: deque[_Watch] = deque()

    def watch(self, thing: object, then: Callable[[Death], None], key: int | None = None) -> None:
        """Once `thing` has gone, `note` will call `then`."""
        watch = _Watch(thing, self.unnoted.__getitem__)
        watch.key, watch.then = key, then
        self._watches.add(watch)
        if key is not None:
            self._keys[key] = watch

    def note(self, until: int | None = None) -> None:
        """Tell of all that have gone, or of those up to the one that was watched under a key."""
        while self.unnoted if until is None else self._keys.get(until) in self.unnoted:
            if not self._next:
                self._next.extend(list(self.unnoted))
            watch = self._next.popleft()
            self._watches.discard(watch)
            self._keys.pop(watch.key, None)
            if circumstances := self.unnoted.pop(watch, None):
                watch.then(Death(*circumstances))

    def clear(self) -> None:
        """Stop watching."""
        for table in (self._watches, self._keys, self._next, self.unnoted):
            table.clear()
