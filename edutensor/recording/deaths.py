"""Tells when and where an object went.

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

Stack: TypeAlias = tuple[tuple[CodeType, int], ...]
"""The code and the instruction of each running call, innermost first."""


class Death(NamedTuple):
    thread: int
    time: float
    stack: Stack


def _now(frame: FrameType | None) -> Death:
    """No frame is kept, as it holds tensors."""
    stack = []
    while frame:
        stack.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return Death(get_ident(), perf_counter(), tuple(stack))


class _Watch(weakref.ref[Any]):
    __slots__ = ("key", "then")
    __hash__ = object.__hash__

    key: int | None
    then: Callable[[Death], None]


class _InterruptKeeper:
    """An unraisable hook that passes on all but an interrupt in our own callback."""

    def __init__(self, previous: Callable[[Any], object]) -> None:
        self.previous = previous

    def __call__(self, lost: Any) -> None:
        deaths = getattr(lost.object, "__self__", None)
        is_interrupt = isinstance(lost.exc_value, KeyboardInterrupt)
        if is_interrupt and isinstance(deaths, Deaths) and deaths.thread == get_ident():
            deaths.interrupted(_now(sys._getframe().f_back))
        else:
            self.previous(lost)


class Deaths:
    """Watches objects, and later tells of those that have gone, in order."""

    def __init__(self) -> None:
        self.unnoted: dict[_Watch, Death] = {}
        self.thread = get_ident()
        self._watches: set[_Watch] = set()
        self._keys: dict[int | None, _Watch] = {}
        self._next: deque[_Watch] = deque()
        self._owes_interrupt = False
        if not isinstance(sys.unraisablehook, _InterruptKeeper):
            sys.unraisablehook = _InterruptKeeper(sys.unraisablehook)

    def watch(self, thing: object, then: Callable[[Death], None], key: int | None = None) -> None:
        """Once `thing` has gone, `note` will call `then`."""
        watch = _Watch(thing, self._gone)
        watch.key, watch.then = key, then
        self._watches.add(watch)
        if key is not None:
            self._keys[key] = watch

    def _gone(self, watch: _Watch) -> None:
        self.unnoted[watch] = _now(sys._getframe().f_back)

    def interrupted(self, death: Death) -> None:
        """Finish the callback's work, and have `note` raise the interrupt that cut it short."""
        self._owes_interrupt = True
        for watch in list(self._watches):
            if watch() is None:
                self.unnoted.setdefault(watch, death)

    def note(self, until: int | None = None) -> None:
        """Tell of all that have gone, or of those up to the one that was watched under a key."""
        while self.unnoted if until is None else self._keys.get(until) in self.unnoted:
            if not self._next:
                self._next.extend(list(self.unnoted))
            watch = self._next.popleft()
            self._watches.discard(watch)
            self._keys.pop(watch.key, None)
            if death := self.unnoted.pop(watch, None):
                watch.then(death)
        if self._owes_interrupt:
            self._owes_interrupt = False
            raise KeyboardInterrupt

    def clear(self) -> None:
        """Stop watching."""
        for table in (self._watches, self._keys, self._next, self.unnoted):
            table.clear()
