"""Decides which members of a class a step can get at. That holds until the class is changed."""

from __future__ import annotations

from operator import is_
from types import (
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
)
from typing import Any

from edutensor.capturing.known import is_large, is_native, is_ours, is_pure
from edutensor.capturing.mentions import Mentions


class Outline:
    """A class, as one step sees it."""

    def __init__(self, kind: type, mentions: Mentions) -> None:
        self.native: Any = kind  # its nearest base that is written in C
        while not is_native(self.native):
            self.native = self.native.__base__
        self.can_be_called = is_pure(self.native)
        written = [x for x in kind.__mro__ if not is_native(x) and not is_pure(x)]
        self.has_members = bool(written)
        self.ours = [x for x in written if is_ours(x.__module__)]
        self._tables = [vars(x) for x in written]
        self._sizes = list(map(len, self._tables))
        self.slots: list[Any] = []
        self.searched: list[tuple[Any, str, bool]] = []  # a table, a name, and if it counts whole
        self.methods: tuple[Any, ...] = ()  # these need no search, and only have to stay the same
        self._places: tuple[list[Any], list[str]] = [], []
        for base in written:
            for name, member in vars(base).items():
                self._sort(base, name, member, mentions)
        self._members = list(map(MappingProxyType.get, *self._places))

    def _sort(self, base: type, name: str, member: Any, mentions: Mentions) -> None:
        is_named, is_whole = name in mentions.attributes, mentions.any_attribute
        if type(member) is MemberDescriptorType and member.__objclass__ is base:
            self.slots += [member] if is_named or is_whole or self.ours else []
            return
        if base in self.ours and not is_named:
            return
        if functions := _functions_in(member):  # Python calls some unnamed, as `dict` does `keys`
            is_searched = any(_needs_search(x, mentions) for x in functions)
            self.methods += () if is_searched else (member,)
        elif name[:2] == "__":
            is_searched = is_named or callable(member) or _is_descriptor(member)
        else:
            is_whole |= bool(self.ours) and not is_large(member)  # our code may read it
            is_searched = is_named or is_whole
        if is_searched:
            self.searched.append((vars(base), name, is_whole or not is_named))
        elif functions or name[:2] == "__":
            self._places[0].append(vars(base))
            self._places[1].append(name)

    def is_current(self) -> bool:
        members = map(MappingProxyType.get, *self._places)
        return list(map(len, self._tables)) == self._sizes and all(map(is_, members, self._members))


def _is_descriptor(member: Any) -> bool:
    return hasattr(type(member), "__get__") and type(member) is not GetSetDescriptorType


def _functions_in(member: Any) -> list[Any]:
    """The functions of a method or a property, if it consists of nothing else."""
    parts = [member.__func__] if type(member) in (classmethod, staticmethod) else [member]
    if type(member) is property:
        parts = [x for x in (member.fget, member.fset, member.fdel) if x]
    return parts if all(type(x) is FunctionType or x is GenericAlias for x in parts) else []


def _needs_search(function: Any, mentions: Mentions) -> bool:
    if function is GenericAlias or is_our_function(function):
        return False
    is_wrapper = is_ours(function.__globals__.get("__name__"))  # as `no_grad` makes
    is_read = mentions.any_attribute or not mentions.attributes.isdisjoint(vars(function))
    return is_wrapper or function.__code__ in mentions.ran or is_read


def is_our_function(value: Any) -> bool:
    """`functools.wraps` gives a wrapper another's module, so its globals must be ours as well."""
    if type(value) is not FunctionType:
        return False
    return is_ours(value.__module__) and is_ours(value.__globals__.get("__name__"))
