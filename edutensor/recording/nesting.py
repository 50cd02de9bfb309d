"""Each thread's running recorders. When recordings nest, each recorder gets every event."""

import threading
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from edutensor.events.observer import Observer, listener

_WRAPPING = ("op", "module", "move", "kernel", "cast", "copy", "wait", "walk", "derivative")
_NOTIFYING = ("role", "allocated", "refused", "freed", "work", "contribution", "stored", "access")


class _Running(threading.local):
    def __init__(self) -> None:
        self.recorders: list[Observer] = []


_running = _Running()


def start(recorder: Observer) -> None:
    """Let a recorder listen to this thread."""
    _running.recorders.append(recorder)
    listener.observer = reduce(_both, _running.recorders)


def stop(recorder: Observer) -> None:
    """Take a recorder away. It need not be the latest, and it may have been stopped before."""
    rest = _running.recorders = [each for each in _running.recorders if each is not recorder]
    listener.observer = reduce(_both, rest) if rest else None


def _both(outer: Observer, inner: Observer) -> Observer:
    """An observer whose every hook calls the outer one's, and within that the inner one's."""
    both = Observer()
    both.tracer = outer.tracer or inner.tracer
    for names, join in ((_WRAPPING, _wrap), (_NOTIFYING, _notify)):
        for name in names:
            setattr(both, name, partial(join, getattr(outer, name), getattr(inner, name)))
    return both


Hook = Callable[..., Any]


def _wrap(outer: Hook, inner: Hook, run: Hook, *facts: Any, **more: Any) -> Any:
    return outer(partial(inner, run, *facts, **more), *facts, **more)


def _notify(outer: Hook, inner: Hook, *facts: Any, **more: Any) -> None:
    outer(*facts, **more)
    inner(*facts, **more)
