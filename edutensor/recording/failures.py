"""What a recording keeps of an exception. Never the exception itself: its frames hold tensors.

A function may refuse its arguments before any op has begun. The traceback still tells which
function that was, and what it was given.
"""

from types import FrameType, TracebackType
from typing import Any

from edutensor.core.events import is_library
from edutensor.recording.sites import Locator, Site

_VARARGS = 0x04  # the flag of code that takes `*args`


def message(error: BaseException) -> str:
    """The exception's class and message."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")[:2000]


def _steps(error: BaseException) -> list[TracebackType]:
    steps, step = [], error.__traceback__
    while step:
        steps.append(step)
        step = step.tb_next
    return steps


def identity(error: BaseException) -> object:
    """Enough to recognize an exception, even after a layer has added to its message."""
    return id(error), [(id(step.tb_frame.f_code), step.tb_lasti) for step in _steps(error)[-1:]]


def refused_call(
    error: BaseException, locator: Locator, layer: str
) -> tuple[Site, FrameType, list[Any]] | None:
    """The user's call in which the library raised: its site, its frame and its arguments.

    If the call was of one of our own layers, `layer` is the name to give it.
    """
    steps = _steps(error)
    inside: list[FrameType] = []
    while steps and is_library(steps[-1].tb_frame.f_code.co_filename):
        inside.insert(0, steps.pop().tb_frame)
    if not inside or not steps:
        return None
    public = [
        (name, frame) for frame in inside if (name := locator.label(frame.f_code)).isidentifier()
    ]
    name, entry = public[0] if public else ("call", inside[0])
    if layer and name == "forward":
        name, entry = layer, [frame for label, frame in public if label == "forward"][-1]
    code, variables, user = entry.f_code, entry.f_locals, steps[-1]
    parameters = code.co_varnames[: code.co_argcount + bool(code.co_flags & _VARARGS)]
    locator.label(user.tb_frame.f_code)  # so that its text is kept
    site = Site(user.tb_frame.f_code, user.tb_lasti, name)
    return site, user.tb_frame, [variables.get(parameter) for parameter in parameters]
