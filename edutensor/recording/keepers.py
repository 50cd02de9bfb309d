"""Finds the statement that keeps the results of ops alive, such as `losses.append(loss)`.

Such a statement runs no op, so no event names it. A hook is caught in the act. Anywhere else, the
text is searched: around the op, and then around each call through which its result was returned.
"""

import dis
import inspect
import re
from collections import defaultdict
from functools import cache, partial
from types import CodeType
from typing import Any

from edutensor.recording.log import Log, Source

LEAK_TURNS = 3
"""A line whose results stay alive from this many runs is taken for a leak."""

_METHODS = ("append", "appendleft", "extend", "add", "insert", "setdefault", "update")
_STORE = r"(?:\.(?:append|appendleft|extend|insert|setdefault)\([^;]*|\] *= *|\+= *\[)"
_TARGETS = re.compile(r"\s*([\w, ]+?) *=(?!=)")
_REACH = 10  # lines


def surviving_results(log: Log) -> dict[Source, list[int]]:
    """The results of ops that were alive at the end, by the statement that stores them.

    Where none is found, they go by the outermost call that made them.
    """
    hooks = {t: each.source for each in log.accesses if each.name == "hook" for t in each.tensors}
    texts = {listing.file: listing.lines for listing in log.listings}
    search = cache(lambda source, name: _store_after(source, name, texts.get(source.file, ())))
    survivors = defaultdict(list)
    for number, tensor in enumerate(log.tensors):
        if tensor.died is None and tensor.maker is not None and not tensor.role:
            event = log.events[tensor.maker]
            if event.function != "step":  # an optimizer keeps its state on purpose
                calls = (log.calls[call].source for call in reversed(log.calls_around(event)))
                places = [event.source, *filter(None, calls)]
                stores = filter(None, (search(place, tensor.name) for place in places))
                survivors[hooks.get(number) or next(stores, places[-1])].append(number)
    return survivors


def _store_after(source: Source, name: str, lines: tuple[str, ...]) -> Source | None:
    """The statement that stores an expression, or soon afterwards the variable that it went to."""
    line = "".join(lines[source.line - 1 : source.line])
    if re.search(_STORE + "$", line[: source.column]):
        return source
    assigned = _TARGETS.match(line)
    names = {name, *re.findall(r"\w+", assigned[1] if assigned else "")} - {""}
    stores = re.compile(rf"{_STORE}\b({'|'.join(map(re.escape, names)) or '(?!)'})\b(?![.\[(])")
    for number, text in enumerate(lines[source.line : source.line + _REACH], source.line + 1):
        if re.match(r"\s*(def|class|return)\b", text):
            break
        if found := stores.search(text.partition("#")[0]):
            return Source(source.file, number, number, *found.span(), text.strip(), source.script)
    return None


def code_of(hook: Any) -> CodeType | None:
    """The code of a function, a method, a partial or an object that can be called."""
    while isinstance(hook, partial):
        hook = hook.func
    function = hook if hasattr(hook, "__code__") else type(hook).__call__
    code = getattr(inspect.unwrap(function), "__code__", None)  # from under `@no_grad()`, say
    return code if isinstance(code, CodeType) else None


def storing_instruction(code: CodeType) -> int:
    """The first instruction that puts something into a container or an object, or else the last."""
    instructions = list(dis.get_instructions(code))
    appends = (x for x in instructions if x.opname in ("LOAD_METHOD", "LOAD_ATTR"))
    found = [x for x in appends if x.argval in _METHODS]
    found += [x for x in instructions if x.opname in ("STORE_SUBSCR", "STORE_ATTR")]
    return (found or instructions[::-1])[0].offset
