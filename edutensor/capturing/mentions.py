"""Reads from bytecode which variables and attributes a step's code mentions, and how it uses them.

The search leaves out whatever the code has no way to get at. So a form that is not recognized here
counts as a use of the whole object.
"""

from __future__ import annotations

import dis
import sys
from collections import defaultdict
from importlib.util import resolve_name
from itertools import takewhile
from types import CodeType
from typing import Any

from edutensor.capturing.errors import NotClosed
from edutensor.core.errors import Position

WHOLE, LENGTH = "the whole", "its length"
BY_TEXT = {"getattr", "hasattr", "setattr", "delattr"}
ANY_ATTRIBUTE = {
    *("vars", "dir", "attrgetter", "methodcaller", "format", "format_map", "__dict__"),
    *("__getattribute__", "__setattr__", "__delattr__", "__getstate__", "__reduce__"),
    "__reduce_ex__",
}
# These lead from any function to the whole interpreter, or from an array to a file.
_WAYS_OUT = {
    *("__globals__", "__builtins__", "__closure__", "__defaults__", "__kwdefaults__", "__code__"),
    *("__subclasses__", "tb_frame", "gi_frame", "cr_frame", "tofile", "dump"),
}
Steps = list[dis.Instruction]


class Mentions:
    """All that is known of one captured function's code. It grows as more of that is seen."""

    def __init__(self, function: Any) -> None:
        self.ran: set[CodeType] = {function.__code__} if hasattr(function, "__code__") else set()
        self.asked: set[str] = set()  # the attributes that it has taken from optimizers
        self.globals: dict[CodeType, dict[str, None]] = {}  # of each code that has been read
        self.imports: defaultdict[CodeType, list[str]] = defaultdict(list)
        self.attributes, self.any_attribute = {"forward"}, False
        # How each name is used: ".x" as "x", "[k]" as (k,), ".get(k)" as ("get", k), or as above.
        self.uses: defaultdict[str, dict[Any, None]] = defaultdict(dict)
        self.lines: dict[str, Position] = {}
        self.kinds: dict[type, Any] = {}  # how the search reads each type, given all the above

    def extent(self) -> tuple[int, bool]:
        return len(self.globals), self.any_attribute

    def note(self, name: str) -> None:
        """The code can call or fetch something of this name."""
        if name in _WAYS_OUT:
            raise NotClosed(f"`{name}`", self.lines.get(name))
        if not self.any_attribute and (name in BY_TEXT or name in ANY_ATTRIBUTE):
            self.any_attribute = True
            self.kinds.clear()

    def read(self, code: CodeType, module: dict[str, Any]) -> None:
        """Take in a function's code, and that of the functions defined in it."""
        globals_: dict[str, None] = {}
        steps = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
        package = str(module.get("__name__")).partition(".")[0]
        # This only chooses the line for a warning, which should be one that the user wrote.
        is_users = package not in sys.stdlib_module_names and "-packages" not in code.co_filename
        measured = None  # the step that loads the argument of the latest `len`
        for n, step in enumerate(steps):
            self.any_attribute |= step.opname == "MATCH_CLASS"
            if step.opcode not in dis.hasname and not step.opname.endswith("_DEREF"):
                continue
            name, after = step.argval, steps[n + 1 :]
            if is_users:
                self.lines.setdefault(name, Position((code, step.offset)))
            self.uses[name][LENGTH if n == measured else _use(step, after)] = None
            if step.opname == "IMPORT_NAME":
                path = resolve_name("." * steps[n - 2].argval + name, module.get("__package__"))
                self.imports[code] += [path, path.partition(".")[0]]
            elif step.opname.endswith(("_GLOBAL", "_NAME", "_GLOBALS")):
                globals_[name], length = None, _path_length(after)
                text = length and _first_constant(after[length:], 1)
                if name == "len" and length and _is_call(after[length], 1):
                    measured = n + length
                elif name in BY_TEXT and isinstance(text, str):  # as in getattr(a.b, "text")
                    self._attribute(text)
                    self.uses[text][WHOLE] = None
                elif name in BY_TEXT or name in ("vars", "dir"):
                    self.any_attribute = True
            elif not step.opname.endswith("_DEREF"):
                self._attribute(name)
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                self.read(inner, module)
                globals_ |= self.globals[inner]
                self.imports[code] += self.imports[inner]
        self.globals[code] = globals_
        self.kinds.clear()

    def _attribute(self, name: str) -> None:
        self.note(name)
        self.attributes.add(name)


def _use(load: dis.Instruction, after: Steps) -> Any:
    """What the code takes from a value that it has just loaded."""
    if not load.opname.startswith("LOAD_"):
        return WHOLE
    if after[0].opname == "LOAD_CONST" and after[1].opname in ("BINARY_SUBSCR", "STORE_SUBSCR"):
        return (after[0].argval,)
    if (
        after[0].opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR")
        and after[0].argval[:2] != "__"
    ):
        key = _first_constant(after[1:], 0) if after[0].argval == "get" else None
        return after[0].argval if key is None else ("get", key)
    return WHOLE


def _first_constant(steps: Steps, given: int) -> Any:
    """The next argument of a call that has `given` already, if all its others are constants."""
    count = len(list(takewhile(lambda x: x.opname == "LOAD_CONST", steps)))
    return steps[0].argval if count and _is_call(steps[count], given + count) else None


def _is_call(step: dis.Instruction, arguments: int) -> bool:
    return step.opname in ("PRECALL", "CALL") and step.arg == arguments


def _path_length(steps: Steps) -> int:
    """How many of the first steps load a variable and attributes of it, as in `a.b.c`."""
    if steps[0].opname not in ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL"):
        return 0
    return 1 + len(list(takewhile(lambda x: x.opname == "LOAD_ATTR", steps[1:])))
