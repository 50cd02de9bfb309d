"""Finds the line of the user's program that is running, for errors and recordings to name."""

import functools
import linecache
import os
import sys
from types import CodeType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


@functools.cache
def is_library(file: str) -> bool:
    """Whether a file is part of the library. Our commands count as programs that use it."""
    return file.startswith(_PACKAGE) and not file.startswith(_PACKAGE + "cli" + os.sep)


class Position:
    """A place in running code. Every node has one, so the line is worked out only when asked."""

    __slots__ = ("code", "instruction")

    def __init__(self, code: CodeType, instruction: int) -> None:
        self.code, self.instruction = code, instruction

    @property
    def line(self) -> int:
        """The number of the line, counted from 1."""
        lines = (n for start, end, n in self.code.co_lines() if start <= self.instruction < end)
        return next(lines, None) or self.code.co_firstlineno

    def __str__(self) -> str:
        file = self.code.co_filename
        # A notebook's cell has a made-up file name, which would tell its reader nothing.
        where = f" of {os.path.basename(file)}" if os.path.exists(file) else ""
        text = linecache.getline(file, self.line).strip()
        return f"line {self.line}{where}" + (f" (`{text}`)" if text else "")


def caller() -> Position:
    """The innermost call that was made from outside the library."""
    frame = sys._getframe(1)
    while is_library(frame.f_code.co_filename) and frame.f_back:
        frame = frame.f_back
    return Position(frame.f_code, frame.f_lasti)
