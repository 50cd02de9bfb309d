"""All that a call can depend on: its arguments, and whatever its code can reach from there.

The search gives the tensors, which are a program's inputs, and facts about all else, which must be
the same for a program to be replayed. A tensor's facts are its layout, and never its values. If it
meets an object that it cannot read completely, the step is not closed, and it raises `NotClosed`.
"""

from __future__ import annotations

import gc
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from edutensor.autograd.hooks import Hooks
from edutensor.capturing import known
from edutensor.capturing.classes import Outline, is_our_function
from edutensor.capturing.errors import NotClosed
from edutensor.capturing.known import full_name, is_large, is_ours, is_pure
from edutensor.capturing.mentions import ANY_ATTRIBUTE, BY_TEXT, LENGTH, WHOLE, Mentions
from edutensor.core import dtypes
from edutensor.core.dtypes import DType
from edutensor.core.events import state
from edutensor.core.storage import Storage
from edutensor.nn.modules.module import Module
from edutensor.ops import Tensor, autocasting
from edutensor.ops.sampling import Generator
from edutensor.ops.sharing import is_readonly
from edutensor.ops.views import tie_of
from edutensor.registry import Device, get_default_device

PLAIN = {type(None), bool, int, str, bytes, range, type(...)}
_LAYOUT = {LENGTH, "shape", "ndim", "size", "dtype"}
_TABLES = {"_parameters", "_buffers", "_modules"}
_OF_EVERY_MODULE = {*dir(Module), *Module.__annotations__}


class Signature:
    """One search. It adds the code that it meets to `mentions`, which is kept between searches."""

    def __init__(self, function: Any, args: Any, kwargs: Any, mentions: Mentions) -> None:
        self._mentions, self.names = mentions, mentions.asked
        extent = None
        while extent != mentions.extent():  # new code may name more, in what has been searched
            extent = mentions.extent()
            self._search(function, args, kwargs)

    def _search(self, function: Any, args: Any, kwargs: Any) -> None:
        self.facts: list[Any] = [
            ("grad mode", state.grad_enabled),
            ("device", get_default_device()),
            ("default dtype", dtypes.default),
            ("autocast", *autocasting.settings().items()),
        ]
        self.tensors: list[Tensor] = []
        self.holders: list[tuple[Any, Any]] = []  # where each was found: a container, a key
        self.layouts: list[Any] = []
        self.storages: dict[Storage, tuple[int, int]] = {}  # its number, and its first byte
        self.optimizers: set[type] = set()  # the classes that say themselves what matters
        self.has_arrays = False
        self._seen: dict[int, int] = {}
        self.objects: list[tuple[Any, Any]] = []  # by name; it keeps the ids in `_seen` in use
        self._kinds: dict[type, _Kind] = {}
        self._parts: list[tuple[str, int]] = []
        try:
            self.visit("an argument", args)
            self.visit("an argument", kwargs or None)
            self.visit("the function", function)
        except RecursionError:
            raise NotClosed("a very long chain of objects") from None
        # What was read only in part may be the object that is written under another name.
        for name, address in self._parts:
            self.facts.append((name, self._seen.setdefault(address, len(self._seen))))

    def key(self) -> tuple[Any, ...]:
        return (*self.facts, *self.layouts)

    def visit(self, name: Any, value: Any, holder: Any = None, key: Any = None) -> None:
        """Search a value, with which the code may do anything."""
        kind = type(value)
        if kind in PLAIN:
            self.facts.append((name, kind, value))
        elif kind is float:
            self.facts.append((name, kind, value or repr(value)))  # -0.0 equals 0.0
        elif issubclass(kind, Tensor) and "_array" in vars(value):
            self._tensor(name, value, holder, key)
        elif kind is tuple:
            self.facts.append((name, kind, len(value)))
            for item in value:
                self.visit(name, item)
        elif id(value) in self._seen:
            self.facts.append((name, self._seen[id(value)]))
        else:
            self._seen[id(value)] = len(self._seen)
            self.objects.append((name, value))
            self.facts.append((name, kind))
            try:
                if kind is dict:
                    self._mapping(name, value, dict)
                else:
                    self._object(name, value, kind)
            except NotClosed as reason:
                if not reason.where:  # the innermost name that the user's code mentions
                    reason.where = self._mentions.lines.get(name)
                    reason.through = f" through `{name}`" if reason.where else " in this call"
                raise

    def _variable(self, name: str, value: Any, holder: Any = None, key: Any = None) -> None:
        """Search a value that the code gets only by this name, as far as it uses it."""
        kind = type(value)
        if kind not in _IN_PARTS or WHOLE in (uses := self._mentions.uses[name]):
            self.visit(name, value, holder, key)
        elif kind is np.ndarray and _LAYOUT.issuperset(uses):
            self.facts.append((name, value.dtype, value.shape))
        elif kind in (ModuleType, SimpleNamespace) and all(type(use) is str for use in uses):
            self._parts.append((name, id(value)))
            self._namespace(name, value, list(uses))
        elif kind in (dict, list, tuple) and all(type(x) is tuple or x is LENGTH for x in uses):
            self._parts.append((name, id(value)))
            self._items(name, value, list(uses))
        else:
            self.visit(name, value, holder, key)

    def _items(self, name: str, value: Any, uses: Iterable[Any]) -> None:
        self.facts.append((name, type(value), LENGTH in uses and len(value)))
        keys = value if type(value) is dict else range(-len(value), len(value))
        for key in (use[-1] for use in uses if use is not LENGTH):
            if key in keys and (keys is value or isinstance(key, int)):
                self.facts.append((name, key))
                self.visit(name, value[key], None if type(value) is tuple else value, key)

    # Tensors

    def _tensor(self, name: Any, x: Tensor, holder: Any, key: Any) -> None:
        self.facts.append((name, Tensor))
        self.tensors.append(x)
        self.holders.append((holder, key))
        number = self._seen.setdefault(id(x), -len(self.tensors))
        if number != -len(self.tensors):  # it has been met before
            self.layouts.append((name, number))
            return
        node, grad, tie = x._node, x._grad, tie_of(x)
        of_grad = grad is not None and (not grad.requires_grad, self._layout(grad))
        history = node and node.op is None, tie and tie.base.requires_grad
        self.layouts.append((name, number, type(x), history, self._layout(x), of_grad))
        if node and isinstance(node.hooks, Hooks) and node.hooks:
            self.visit(f"a hook of {name}", node.hooks.functions)
        if type(x) not in self._kinds:
            self._kind(type(x))
        named = self._mentions.attributes
        if self._mentions.any_attribute or not named.isdisjoint(vars(x)):
            self._attributes(vars(x), lambda each: each in named or each[0] != "_")

    def _layout(self, x: Tensor) -> tuple[Any, ...]:
        """Offsets count from the first tensor over the storage, so all batches are alike."""
        array = x._array
        storage, start = array.storage, array.offset * array.dtype.itemsize
        number, first = self.storages.setdefault(storage, (len(self.storages), start))
        sharing = storage._is_shared + is_readonly(storage)
        return array.device, array.dtype, array.shape, array.strides, number, start - first, sharing

    # Objects: each has a class, attributes, and a part that its base in C holds.

    def _kind(self, kind: type) -> _Kind:
        """Search the members of a class, and give the way to search its instances."""
        how = self._mentions.kinds.get(kind)
        if not how or (how.outline.has_members and not how.outline.is_current()):
            how = self._mentions.kinds[kind] = _how_to_search(kind, self._mentions)
        self._kinds[kind] = how
        if how.outline.has_members:
            self.facts.append(("a method", how.outline.methods))
            for members, name, is_whole in how.outline.searched:
                (self.visit if is_whole else self._variable)(name, members.get(name))
        return how

    def _object(self, name: Any, value: Any, kind: type) -> None:
        outline, read, attributes = self._kinds.get(kind) or self._kind(kind)
        if read:
            read(self, name, value, outline.native)
        if attributes:
            attributes(self, value, outline)
        for slot in outline.slots:
            with suppress(AttributeError):  # it may have no value yet
                self.visit(slot.__name__, slot.__get__(value))

    def _is_named(self, attribute: str) -> bool:
        return self._mentions.any_attribute or attribute in self._mentions.attributes

    def _attributes(self, table: Any, is_used: Callable[[str], Any]) -> None:
        search = self.visit if self._mentions.any_attribute else self._variable
        holder = table if type(table) is dict else None
        for attribute, value in tuple(table.items()):
            if is_used(attribute):
                is_named = attribute in self._mentions.attributes
                (search if is_named else self.visit)(attribute, value, holder, attribute)

    def _named(self, value: Any, kind: Outline) -> None:
        if attributes := vars(value):
            self._attributes(attributes, self._is_named)
            if traits := attributes.get("_trait_values"):
                self._attributes(traits, self._is_named)

    def _all(self, value: Any, kind: Outline) -> None:
        self.visit(type(value).__name__, vars(value))

    def _layer(self, module: Module, kind: Outline) -> None:
        """Our own layers may read any attribute, and `Module` only those that it defines."""
        attributes, add = vars(module), self.facts.append
        for attribute, item in attributes.items():
            if (what := type(item)) in PLAIN:  # as `visit` would, but a model has thousands
                add((attribute, what, item))
            elif attribute in _TABLES:
                if item:
                    add((attribute, len(item)))
                    for name, member in item.items():
                        self.visit(name, member, item, name)
            elif (what is dict or what is set) and not item:
                add((attribute, what))
            elif (
                attribute in _OF_EVERY_MODULE
                or attribute.endswith("_hooks")
                or self._mentions.any_attribute
                or (len(kind.ours) > 1 and not is_large(item))
            ):
                self.visit(attribute, item, attributes, attribute)
            elif attribute in self._mentions.attributes:
                self._variable(attribute, item, attributes, attribute)

    def _optimizer(self, value: Any, kind: Outline) -> None:
        """It leaves out what a replay works out afresh, unless the step has asked for that."""
        self.facts.append((type(value).__name__, id(value), value))
        self.optimizers.add(kind.ours[-1])
        value._watched_by_capture(self)
        takes_all = not ANY_ATTRIBUTE.isdisjoint(self.names)
        for attribute, item in vars(value).items():
            if takes_all or attribute in self.names:
                self.visit(attribute, item, vars(value), attribute)

    # The types that are written in C

    def _refuse(self, name: Any, value: Any, native: type) -> None:
        raise NotClosed(f"an object of type `{full_name(type(value)).removeprefix('builtins.')}`")

    def _identity(self, name: Any, value: Any, native: type) -> None:
        self.facts.append((name, value))

    def _scalar(self, name: Any, value: Any, native: Any) -> None:
        self.facts.append((name, native.__repr__(value)))

    def _mapping(self, name: Any, value: Any, native: Any) -> None:
        self.facts.append((name, native.__len__(value)))
        holder = value if type(value).__setitem__ is native.__setitem__ else None
        for key, item in tuple(native.items(value)):
            if type(key) is not str:
                self.visit(name, key)
            self.visit(key if type(key) is str else name, item, holder, key)
        if native is defaultdict:
            self.visit(name, value.default_factory)

    def _collection(self, name: Any, value: Any, native: Any) -> None:
        items = tuple(native.__iter__(value))
        self.facts.append((name, len(items), native is deque and value.maxlen))
        for index, item in enumerate(items):
            self.visit(name, item, value if type(value) is list else None, index)

    def _array(self, name: Any, value: Any, native: type) -> None:
        array, self.has_arrays = np.asarray(value), self.has_arrays or native is np.ndarray
        if is_large(array):
            raise NotClosed(f"the values of a numpy array of {array.nbytes:,} bytes")
        self.facts.append((name, array.dtype, array.shape, array.strides))
        self.visit(name, tuple(array.flat) if array.dtype.hasobject else array.tobytes())
        if self._is_named("base"):
            self.visit(name, value.base)

    def _wrapper(self, name: Any, value: Any, native: type) -> None:
        attributes = vars(value) if type(value).__dictoffset__ else None
        for part in gc.get_referents(value):
            if part is not attributes and part is not type(value):
                self.visit(name, part)

    def _reference(self, name: Any, value: Any, native: Any) -> None:
        self.visit(name, native.__call__(value))

    def _builtin(self, name: Any, value: Any, native: type) -> None:
        """A method in C is pure if its object is one that the search can read."""
        owner = getattr(value, "__self__", getattr(value, "__objclass__", None))
        self.facts.append((name, value.__name__))
        self._mentions.note(value.__name__)
        if owner is not None and not isinstance(owner, ModuleType):
            self.visit(name, owner)
        elif is_pure(value) or value.__name__ == "warn":  # the watch sees whether that is called
            self.facts.append((name, value))
        else:
            raise NotClosed(f"`{value.__name__}`")

    def _class(self, name: Any, kind: type, native: type) -> None:
        self.facts.append((name, kind))
        self._mentions.note(kind.__name__)
        if not (self._kinds.get(kind) or self._kind(kind)).outline.can_be_called:
            raise NotClosed(f"`{full_name(kind)}`")

    def _module(self, name: Any, module: Any, native: type) -> None:
        self._namespace(name, module, [x for x in vars(module) if self._is_named(x)])

    def _namespace(self, name: Any, value: Any, attributes: Iterable[str]) -> None:
        table, mentions = vars(value), self._mentions
        self.facts.append((name, type(value), table.get("__name__")))
        if is_ours(table.get("__name__")):
            for each in mentions.attributes.intersection(attributes):
                if is_our_function(member := getattr(value, each, None)):  # which may import it
                    self.facts.append((each, member))
                else:
                    self._variable(each, member)
            return
        for each in (*attributes, "__getattr__"):
            is_used = each[:2] != "__" or each in mentions.attributes or each == "__getattr__"
            if is_used and each in table:
                search = self._variable if each in mentions.attributes else self.visit
                (self.visit if mentions.any_attribute else search)(each, table[each], table, each)

    def _function(self, name: Any, function: Any, native: type) -> None:
        code, table, mentions = function.__code__, function.__globals__, self._mentions
        self.facts.append((name, code))
        search = self.visit
        if not is_ours(table.get("__name__")):
            if code not in mentions.globals:
                if code not in mentions.ran or is_pure(function):
                    return
                mentions.read(code, table)
            search = self._variable
            if function.__defaults__ or function.__kwdefaults__:
                self.visit(name, (function.__defaults__, function.__kwdefaults__))
            for each in mentions.globals[code]:
                try:
                    value = table[each]
                except KeyError:
                    if each not in BY_TEXT:  # how those are used is in `mentions`
                        self.visit(each, function.__builtins__.get(each))
                else:
                    search(each, value, table, each)
            for each in mentions.imports.get(code, ()):
                self.visit(each, sys.modules.get(each))
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            for value in gc.get_referents(cell):  # a variable may have no value yet
                search(variable, value, cell, None)


class _Kind(NamedTuple):
    outline: Outline
    read: Callable[..., None] | None  # searches the part that the base in C holds
    attributes: Callable[..., None] | None


def _how_to_search(kind: type, mentions: Mentions) -> _Kind:
    if issubclass(kind, Device | DType | Generator | np.dtype) or known.is_trait(kind):
        return _Kind(Outline(object, mentions), Signature._identity, None)
    outline = Outline(kind, mentions)
    read = _READERS.get(full_name(outline.native), Signature._refuse)
    if issubclass(kind, np.generic):
        read = Signature._array
    if issubclass(kind, type | ModuleType) or not kind.__dictoffset__:
        return _Kind(outline, read, None)
    if issubclass(kind, Module):
        return _Kind(outline, read, Signature._layer)
    if hasattr(kind, "_watched_by_capture"):
        return _Kind(outline, read, Signature._optimizer)
    takes_all = outline.ours or outline.native is SimpleNamespace  # whose `==` reads them all
    return _Kind(outline, read, Signature._all if takes_all else Signature._named)


def _readers(read: Callable[..., None] | None, *names: str) -> dict[str, Any]:
    return {name if "." in name else f"builtins.{name}": read for name in names}


_IN_PARTS = {dict, list, tuple, np.ndarray, ModuleType, SimpleNamespace}
_READERS = {
    **_readers(None, "object", "types.SimpleNamespace", "typing.Generic", *known.CONSTANTS),
    **_readers(Signature._wrapper, *known.WRAPPERS),
    **_readers(Signature._scalar, "int", "float", "complex", "str", "bytes", "bytearray"),
    **_readers(Signature._mapping, "dict", "collections.OrderedDict", "collections.defaultdict"),
    **_readers(Signature._collection, "list", "tuple", "set", "frozenset", "collections.deque"),
    **_readers(Signature._builtin, "builtin_function_or_method", "method-wrapper"),
    **_readers(Signature._builtin, "method_descriptor", "wrapper_descriptor"),
    **_readers(Signature._builtin, "classmethod_descriptor"),
    **_readers(Signature._builtin, "numpy.ufunc", full_name(type(np.sum))),
    "builtins.function": Signature._function,
    "builtins.module": Signature._module,
    "builtins.type": Signature._class,
    "numpy.ndarray": Signature._array,
    "weakref.ReferenceType": Signature._reference,
}


def first_difference(before: Iterable[Any], after: Iterable[Any]) -> str:
    """The name of the first thing in which two keys differ."""
    return str(next((a[0] for a, b in zip(before, after, strict=False) if a != b), "its inputs"))
