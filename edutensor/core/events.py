"""The handler stack: the one way in which other code watches what the engine does.

`record()`, `capture`, `detect_anomaly` and `checkpoint` each put an object on the stack. The engine
calls that object's method with the name of an event, if it has one. No handler is needed for a
right result, and normally there is none. So wherever you meet `intercept(event, run, ...)`, read it
as `run()`, and pass over `notify`.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from edutensor.core.errors import Position

T = TypeVar("T")


class State(threading.local):
    """What each thread has for itself."""

    handlers: tuple[object, ...] = ()  # the oldest first
    grad_enabled = True  # whether ops add nodes to the graph; `no_grad` switches it off


state = State()


def intercept(event: str, run: Callable[[], T], *facts: object) -> T:
    """Do some work inside the handlers. Each gets a function `run`, which it must call."""
    for handler in reversed(state.handlers):
        if method := getattr(handler, event, None):
            run = functools.partial(method, run, *facts)
    return run()


def notify(event: str, *facts: object) -> None:
    """Tell the handlers that something has happened."""
    for handler in state.handlers:
        if method := getattr(handler, event, None):
            method(*facts)


_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


@functools.cache
def is_library(file: str) -> bool:
    """Whether a file is part of the library. Our commands count as programs that use it."""
    return file.startswith(_PACKAGE) and not file.startswith(_PACKAGE + "cli" + os.sep)


def caller() -> Position:
    """The place in the user's program that is running now, for errors and pictures to name."""
    frame = sys._getframe(1)
    while is_library(frame.f_code.co_filename) and frame.f_back:
        frame = frame.f_back
    return Position((frame.f_code, frame.f_lasti))
