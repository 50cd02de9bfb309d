"""Adds members to a class of the core, so that the core need not know about them."""

from collections.abc import Callable
from typing import TypeVar, cast

C = TypeVar("C", bound=type)

_OWN = {"__module__", "__doc__", "__dict__", "__weakref__", "__annotations__", "__firstlineno__"}


def extends(target: type) -> Callable[[C], C]:
    """Decorate a subclass of `target`. Its members go to `target`, which then takes its name.

    So editors and type checkers see an ordinary subclass, and at run time there is one class.
    """

    def attach(subclass: C) -> C:
        for part in reversed(subclass.__mro__):
            for name, member in vars(part).items() if part not in target.__mro__ else ():
                if name not in _OWN:
                    setattr(target, name, member)
                if "<locals>" in getattr(member, "__qualname__", ""):  # pickle must find it by name
                    member.__module__ = target.__module__
                    member.__qualname__ = f"{target.__name__}.{name}"
        return cast(C, target)

    return attach
