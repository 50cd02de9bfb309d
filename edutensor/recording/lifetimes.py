"""Tracks when and where objects are freed.

The callback of a weak reference can run between any two lines, so it only writes the moment down,
and the recorder reads that later. Python throws away an interrupt that lands in such a callback,
after showing it to `sys.unraisablehook`. Our hook keeps it, and the recorder raises it again.
"""

import sys
import weakref
from collections import deque
from collections.abc import Callable
from threading import get_ident
from time import perf_counter
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeAlias

from edutensor.core.events import is_library

Stack: TypeAlias = tuple[tuple[CodeType, int], ...]
"""The code and the instruction of each running call, from the innermost to the user's."""


class Release(NamedTuple):
    thread: int
    time: float
    stack: Stack


def _now(frame: FrameType | None) -> Release:
    """No frame is kept, as it holds tensors."""
    stack = []
    while frame:
        stack.append((code := frame.f_code, frame.f_lasti))
        frame = frame.f_back if is_library(code.co_filename) else None
    return Release(get_ident(), perf_counter(), tuple(stack))


class _Watch(weakref.ref[Any]):
    __slots__ = ("key", "then")
    __hash__ = object.__hash__

    key: int | None
    then: Callable[[Release], None]


class _InterruptKeeper:
    """An unraisable hook that passes on all but an interrupt in our own callback."""

    def __init__(self, previous: Callable[[Any], object]) -> None:
        self.previous = previous

    def __call__(self, lost: Any) -> None:
        lifetimes = getattr(lost.object, "__self__", None)
        is_interrupt = isinstance(lost.exc_value, KeyboardInterrupt)
        if (
            is_interrupt
            and isinstance(lifetimes, LifetimeTracker)
            and lifetimes.thread == get_ident()
        ):
            lifetimes.interrupted(_now(sys._getframe().f_back))
        else:
            self.previous(lost)


class LifetimeTracker:
    """Watches objects, and later reports those that were freed, in order."""

    def __init__(self) -> None:
        self.pending: dict[_Watch, Release] = {}
        self.thread = get_ident()
        self._watches: set[_Watch] = set()
        self._keys: dict[int | None, _Watch] = {}
        self._next: deque[_Watch] = deque()
        self._interrupt_pending = False
        if not isinstance(sys.unraisablehook, _InterruptKeeper):
            sys.unraisablehook = _InterruptKeeper(sys.unraisablehook)

    def watch(self, thing: object, then: Callable[[Release], None], key: int | None = None) -> None:
        """Once `thing` is freed, `note` will call `then`."""
        watch = _Watch(thing, self._freed)
        watch.key, watch.then = key, then
        self._watches.add(watch)
        if key is not None:
            self._keys[key] = watch

    def _freed(self, watch: _Watch) -> None:
        self.pending[watch] = _now(sys._getframe().f_back)

    def interrupted(self, release: Release) -> None:
        """Finish the callback's work, and have `note` raise the interrupt that cut it short."""
        self._interrupt_pending = True
        for watch in list(self._watches):
            if watch() is None:
                self.pending.setdefault(watch, release)

    def note(self, until: int | None = None) -> None:
        """Report the freed objects: all, or those up to the one with the key `until`."""
        while self.pending if until is None else self._keys.get(until) in self.pending:
            if not self._next:
                self._next.extend(list(self.pending))
            watch = self._next.popleft()
            self._watches.discard(watch)
            self._keys.pop(watch.key, None)
            if release := self.pending.pop(watch, None):
                watch.then(release)
        if self._interrupt_pending:
            self._interrupt_pending = False
            raise KeyboardInterrupt

    def clear(self) -> None:
        """Stop watching."""
        for table in (self._watches, self._keys, self._next, self.pending):
            table.clear()
