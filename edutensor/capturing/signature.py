"""All that a call can depend on: its arguments, and whatever its code can reach from there.

The search follows closures, the globals and attributes that the code names, containers and modules.
It gives the tensors, which are a program's inputs, and facts about all else, which must be the same
for a program to be replayed. A tensor's facts are its layout, and never its values.
"""

from __future__ import annotations

import datetime
import dis
import functools
import sys
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from edutensor.autograd.hooks import Hooks
from edutensor.core.events import is_library, state
from edutensor.core.storage import Storage
from edutensor.ops import Tensor
from edutensor.ops.sampling import Generator
from edutensor.ops.sharing import is_readonly
from edutensor.ops.views import tie_of
from edutensor.registry import Device, get_default_device

PLAIN = {type(None), bool, int, str, bytes, range, type(...)}
_INSTALLED = (sys.prefix, sys.base_prefix, "<frozen")
_TIMERS = ("time", "monotonic", "perf_counter", "process_time")
_CLOCKS = {*_TIMERS, *(f"{name}_ns" for name in _TIMERS), "now", "today", "localtime", "gmtime"}
_ANY_NAME = {"getattr", "vars", "__dict__", "eval", "exec", "asdict", "astuple"}


class SameObject:
    """A fact that holds for one object alone. It keeps that alive, so its id stays its own."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SameObject) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that some code uses, and all the names that it might use for attributes."""
    globals_ = {x.argval for x in dis.get_instructions(code) if x.opname.endswith("_GLOBAL")}
    names = {*code.co_names, *(x for x in code.co_consts if isinstance(x, str))}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            more_globals, more_names = _names_in(inner)
            globals_.update(more_globals)
            names.update(more_names)
    return tuple(sorted(globals_)), frozenset(names)


def _file_of(kind: type) -> str:
    return getattr(sys.modules.get(kind.__module__), "__file__", None) or ""


@functools.lru_cache(maxsize=1024)
def _is_users(file: str, module: str | None, package: str) -> bool:
    """Installed packages keep their globals to themselves, apart from the function's own."""
    is_own = str(module).partition(".")[0] == package
    return not is_library(file) and (is_own or not file.startswith(_INSTALLED))


@functools.lru_cache(maxsize=1024)
def _users_bases(kind: Any, package: str) -> tuple[type, ...]:
    bases = (x for x in kind.__mro__ if x.__module__ != "builtins")
    return tuple(x for x in bases if _is_users(_file_of(x), x.__module__, package))


class Signature:
    """One search. `names` is kept between searches, and grows with the code that they meet."""

    def __init__(self, function: Any, args: Any, kwargs: Any, names: set[str]) -> None:
        self.names = names
        self._package = str(getattr(function, "__module__", "")).partition(".")[0]
        known = -1
        while known < len(names):  # a new name may lead to more, in what has been searched
            known = len(names)
            self.facts: list[Any] = [
                ("grad mode", state.grad_enabled),
                ("device", get_default_device()),
            ]
            self.tensors: list[Tensor] = []
            self.holders: list[tuple[Any, Any]] = []  # where each was found: a container, a key
            self.layouts: list[Any] = []
            self.storages: dict[Storage, tuple[int, int]] = {}  # its number, and its first byte
            self._seen: dict[int, int] = {}
            self._kept: list[Any] = []
            self.visit("an argument", args)
            self.visit("an argument", kwargs)
            self.visit("the function", function)
        del self._seen, self._kept

    def key(self) -> tuple[Any, ...]:
        return (*self.facts, *self.layouts)

    def visit(self, name: Any, value: Any, holder: Any = None, key: Any = None) -> None:
        kind = type(value)
        if kind in PLAIN:
            self.facts.append((name, kind, value))
        elif kind is float:
            self.facts.append((name, kind, value or repr(value)))  # -0.0 equals 0.0
        elif isinstance(value, Tensor) and "_array" in vars(value):
            self._tensor(name, value, holder, key)
        elif kind is tuple:
            self.facts.append((name, kind, len(value)))
            for item in value:
                self.visit(name, item)
        elif id(value) in self._seen:
            self.facts.append((name, self._seen[id(value)]))
        else:
            self._seen[id(value)] = len(self._seen)
            self._kept.append(value)
            self.facts.append((name, kind))
            if hasattr(kind, "_call_forward"):
                self._module(name, value)
            elif kind is not dict or value:
                self._inside(name, value)

    def _tensor(self, name: Any, x: Tensor, holder: Any, key: Any) -> None:
        self.facts.append((name, Tensor))
        self.tensors.append(x)
        self.holders.append((holder, key))
        number = self._seen.setdefault(id(x), -len(self.tensors))
        node, grad, tie = x._node, x._grad, tie_of(x)
        of_grad = grad is not None and (not grad.requires_grad, self._layout(grad))
        state = node and node.op is None, tie and tie.base.requires_grad
        self.layouts.append((name, number, type(x), state, self._layout(x), of_grad))
        if node and isinstance(node.hooks, Hooks) and node.hooks:
            self.visit(f"a hook of {name}", node.hooks.functions)
        if not self.names.isdisjoint(vars(x)):
            self._attributes(vars(x), lambda each: each[0] != "_" and each in self.names)

    def _layout(self, x: Tensor) -> tuple[Any, ...]:
        """Offsets count from the first tensor over the storage, so all batches are alike."""
        array = x._array
        storage, start = array.storage, array.offset * array.dtype.itemsize
        number, first = self.storages.setdefault(storage, (len(self.storages), start))
        sharing = storage._is_shared + is_readonly(storage)
        return array.device, array.dtype, array.shape, array.strides, number, start - first, sharing

    def _inside(self, name: Any, value: Any) -> None:
        if isinstance(value, dict):
            self.facts.append((name, len(value)))
            for key, item in value.items():
                if type(key) is not str:
                    self.visit(name, key)
                self.visit(key if type(key) is str else name, item, value, key)
        elif isinstance(value, list | tuple | deque | set | frozenset):
            self.facts.append((name, len(value)))
            for index, item in enumerate(value):
                self.visit(name, item, value if isinstance(value, list) else None, index)
        elif isinstance(value, FunctionType):
            self._function(name, value)
        elif isinstance(value, MethodType):
            self.visit(name, (value.__func__, value.__self__))
        elif isinstance(value, functools.partial):
            self.visit(name, (value.func, value.args, value.keywords))
        elif isinstance(value, property):
            self.visit(name, (value.fget, value.fset))
        elif isinstance(value, staticmethod | classmethod | functools.cached_property):
            self.visit(name, getattr(value, "__func__", None) or vars(value)["func"])
        elif isinstance(value, np.ndarray | np.generic):
            self.facts.append((name, value.dtype, value.shape, zlib.crc32(value.tobytes())))
        elif isinstance(value, np.random.Generator):
            self.facts.append((name, repr(value.bit_generator.state)))
        elif isinstance(value, Iterator) or hasattr(type(value), "random") or self._is_clock(value):
            self.facts.append((name, object()))  # its state is hidden, so it never counts as alike
        elif isinstance(value, Device | Generator):
            self.facts.append((name, SameObject(value)))
        elif isinstance(value, type):
            self._class(name, value)
        elif isinstance(value, ModuleType):
            self.facts.append((name, SameObject(value)))
            if _is_users(vars(value).get("__file__") or "<frozen", value.__name__, self._package):
                self._attributes(vars(value), self.names.__contains__)
        else:
            self._object(name, value)

    def _is_clock(self, value: Any) -> bool:
        """Two readings may well give the same launch: in float32, `time()` moves every 128 s."""
        if any(value is owner for owner in (time, datetime, datetime.datetime, datetime.date)):
            return not self.names.isdisjoint(_CLOCKS)
        return type(value) is BuiltinFunctionType and value.__name__ in _CLOCKS

    def _function(self, name: Any, function: FunctionType) -> None:
        code = function.__code__
        self.facts.append((name, SameObject(code)))
        if _is_users(code.co_filename, function.__module__, self._package):
            globals_, names = _names_in(code)
            self.names |= names
            self.visit(name, (function.__defaults__, function.__kwdefaults__))
            self._attributes(vars(function), self.names.__contains__)
            for each in globals_:
                self.visit(each, function.__globals__.get(each), function.__globals__, each)
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if cell != CellType():  # a variable that has no value yet
                self.visit(variable, cell.cell_contents, cell, None)

    def _class(self, name: Any, kind: type) -> None:
        self.facts.append((name, SameObject(kind)))
        bases = _users_bases(kind, self._package)
        others = [x for x in kind.__mro__ if x not in bases]  # they call what a subclass overrides

        def is_used(member: str) -> bool:
            if member in ("__init__", "__dict__", "__annotations__", "__dataclass_fields__"):
                return False
            return (
                member in self.names or member[:2] == "__" or any(member in vars(x) for x in others)
            )

        for base in bases:
            self._attributes(vars(base), is_used)

    def _module(self, name: Any, module: Any) -> None:
        """All of its attributes count, since our own code reads them too."""
        if _users_bases(module.__class__, self._package):
            self.visit(name, type(module))
        attributes, add = vars(module), self.facts.append
        for attribute, item in attributes.items():
            if (kind := type(item)) in PLAIN:  # as `visit` would, but a model has thousands
                add((attribute, kind, item))
            elif kind not in (dict, set) or item:
                self.visit(attribute, item, attributes, attribute)

    def _object(self, name: Any, value: Any) -> None:
        kind = type(value)
        self.visit(name, kind)
        attributes = getattr(value, "__dict__", None)
        if watched := getattr(kind, "_watched_by_capture", None):
            self.facts.append((name, SameObject(value)))
            watched(value, self)
        elif isinstance(attributes, dict):
            takes_all = is_library(_file_of(kind)) or not self.names.isdisjoint(_ANY_NAME)
            self._attributes(
                attributes, lambda x: takes_all or x in self.names or x == "__wrapped__"
            )
            if not _users_bases(value.__class__, self._package):
                self.facts.append((name, SameObject(value)))
        else:
            self.facts.append((name, SameObject(value)))
        for slot in getattr(kind, "__slots__", ()):
            if isinstance(getattr(kind, slot, None), MemberDescriptorType):
                self.visit(slot, getattr(value, slot, None))

    def _attributes(self, table: Any, is_used: Callable[[str], bool]) -> None:
        for attribute, value in table.items():
            if is_used(attribute):
                self.visit(attribute, value, table if type(table) is dict else None, attribute)


def first_difference(before: tuple[Any, ...], after: tuple[Any, ...]) -> str:
    """The name of the first thing in which two keys differ."""
    return str(next((a[0] for a, b in zip(before, after, strict=False) if a != b), "its inputs"))
