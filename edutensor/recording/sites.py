"""Reads the call stack: which place in the user's program is running, and what did it call?

Finding the place must be quick, as it is done for most events. Turning it into lines, columns and
text is left until somebody reads the recording.
"""

import dis
import functools
import itertools
import linecache
import os
import sys
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import NamedTuple

from edutensor.core.events import is_library
from edutensor.recording.lifetimes import Stack

_USER = "<user>"
_MODULE = "<module>"
_LATER = "<later>/"
_LINE_END = 1 << 20  # Python has no columns under `-X no_debug_ranges`
_HERE = os.path.dirname(__file__)
_FOR_ITER = dis.opmap["FOR_ITER"]
_DELETIONS = {dis.opmap[f"DELETE_{scope}"] for scope in ("NAME", "FAST", "GLOBAL", "DEREF")}

_serials = itertools.count()
_calls: dict[int, int] = {}  # a serial for each frame that the user entered, by the frame's id
_library_labels: dict[int, str] = {}  # the library's code is the same for every recording
_library_codes: list[CodeType] = []


class Site(NamedTuple):
    """An instruction of the user's, and the library function that it called."""

    code: CodeType
    instruction: int
    function: str = ""
    call: int = -1
    """Tells one call of that function from the next."""


class Locator:
    """Finds sites. It remembers what each piece of code on the stack is."""

    def __init__(self) -> None:
        self._labels: dict[int, str] = _library_labels.copy()  # by id, as hashing code is slow
        self._codes: list[CodeType] = []  # keeps those ids from being reused
        self._files: dict[int, str] = {}
        self.texts: dict[str, list[str]] = {}
        """The lines of the user's files and cells, by what `file_of` calls them."""

    def locate(self, innermost: FrameType | None = None) -> tuple[Site, FrameType]:
        """The site that is running, and the user's frame. Don't keep that: it holds tensors."""
        frame, labels = innermost or sys._getframe(2), self._labels
        entry, function, in_module = None, "", False
        while True:
            label = labels.get(id(frame.f_code))
            if label is None:
                label = self.label(frame.f_code)
            if label is _USER or (caller := frame.f_back) is None:
                break
            if label is _MODULE:
                in_module = True
            elif label:
                entry, function = frame, label
            frame = caller
        if entry is None or in_module:
            return Site(frame.f_code, frame.f_lasti), frame
        # A frame's id is reused, and holding the frame would keep its tensors alive. So we
        # mark a frame that we have met, with a flag that is otherwise only for debuggers.
        if not entry.f_trace_opcodes or id(entry) not in _calls:
            entry.f_trace_opcodes = True
            _calls[id(entry)] = next(_serials)
        return Site(frame.f_code, frame.f_lasti, function, _calls[id(entry)]), frame

    def site_of(self, stack: Stack, latest: Site | None) -> Site:
        """The site of a stack from earlier. Only `latest` can tell which call that was."""
        function, in_module = "", False
        for place in stack:
            label = self._labels.get(id(place[0]))
            label = self.label(place[0]) if label is None else label
            if label is _USER:
                break
            if label is _MODULE:
                in_module = True
            elif label:
                function = label
        site = Site(*place, "" if in_module else function)
        return latest if latest and latest[:3] == site[:3] else site

    def label(self, code: CodeType) -> str:
        """A public function's name. Empty for an internal function."""
        name = code.co_name
        if not is_library(code.co_filename):
            label = _USER
        elif code.co_qualname == "Recorder.module":
            label = _MODULE
        elif name.endswith("__"):
            label = "" if name == "__call__" else name.strip("_")
        else:
            is_inner = name[0] in "_<" or "<locals>" in code.co_qualname or name == "intercept"
            label = "" if is_inner or code.co_filename.startswith(_HERE) else name
        self._labels[id(code)] = label
        if label is _USER:
            self._codes.append(code)
            self._note_text(code)
        elif id(code) not in _library_labels:
            _library_codes.append(code)
            _library_labels[id(code)] = label
        return label

    def _note_text(self, code: CodeType) -> None:
        """A file that was edited and loaded again has two texts, so the second gets another key."""
        file, lines = code.co_filename, lines_of(code)
        while self.texts.setdefault(file, lines) != lines:
            file = _LATER + file
        self._files[id(code)] = file

    def file_of(self, code: CodeType) -> str:
        return self._files.get(id(code), code.co_filename)


def lines_of(code: CodeType) -> list[str]:
    """The text of some code's file, as it was when that code was first asked about."""
    return _lines_of(id(code), code)


@functools.lru_cache(4096)
def _lines_of(identity: int, code: CodeType) -> list[str]:
    linecache.checkcache(code.co_filename)
    return linecache.getlines(code.co_filename)


def short_names(files: Iterable[str]) -> dict[str, str]:
    """What to call each file. A notebook's cell needs a name only beside other cells."""
    names = dict.fromkeys(files, "")
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    numbers = getattr(getattr(shell, "compile", None), "_filename_map", {})
    cells = [x for x in names if x in numbers or not os.path.isfile(x.replace(_LATER, ""))]
    names |= {file: os.path.basename(file) for file in names.keys() - cells}
    for order, file in enumerate(cells if len(cells) > 1 else (), 1):
        names[file] = f"cell [{numbers[file]}]" if file in numbers else f"source {order}"
    return names


def deleted_variable(code: CodeType, instruction: int) -> str:
    """The variable that the user's code deletes with `del`, if that is what it does there."""
    if code.co_code[instruction] not in _DELETIONS or is_library(code.co_filename):
        return ""
    return _operand(code, instruction)


@functools.lru_cache(256)
def _operand(code: CodeType, offset: int) -> str:
    return next((str(x.argval) for x in dis.get_instructions(code) if x.offset == offset), "")


def spans(code: CodeType) -> list[tuple[int, int, int, int]]:
    """For each instruction: its first and last line, and its columns, counted in bytes."""
    unknown = code.co_firstlineno, code.co_firstlineno, 0, 0
    found = [
        (line, end or line, start or 0, _LINE_END if stop is None else stop) if line else unknown
        for line, end, start, stop in code.co_positions()
    ]
    for at, opcode in enumerate(code.co_code[::2]):
        line, end, start, _ = found[at]
        if opcode == _FOR_ITER and end > line:  # Python 3.11 gives it the loop's whole body
            found[at] = line, line, start, _LINE_END
    return found


def characters(line: str, column: int) -> int:
    """Python counts a column in bytes of UTF-8, and a view needs characters."""
    return len(line.encode(errors="replace")[:column].decode(errors="ignore")) if line else column
