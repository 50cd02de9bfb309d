"""Subclasses of `Tensor`, and PyTorch's `__torch_function__` protocol.

Every public function looks for arguments whose class has a `__torch_function__`, and lets that
make the call. The default, which each subclass inherits, gives the results the same class.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar, cast

from edutensor.core.dtypes import DType
from edutensor.core.events import state
from edutensor.core.op import Op
from edutensor.ops import Tensor
from edutensor.ops.autocasting import autocast_form
from edutensor.ops.outputs import computed_into
from edutensor.registry import Device

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T", bound=Tensor)

ALIAS = Op("alias", lambda x: x, x=lambda grad: grad)

PLAIN: set[type] = {Tensor, int, float, bool, str, slice, type(None), DType, Device}
"""Types that override nothing, and hold nothing that could. They take the quick way."""


class _Dispatch(threading.local):
    is_paused = False  # inside the default `__torch_function__`, subclasses are plain tensors


_dispatch = _Dispatch()


def overridable(function: F, known_as: Any = None) -> F:
    """A function that first offers each call to its arguments' `__torch_function__`.

    It is also the unit that `autocast` works on, and it takes `out=`.
    """
    if getattr(function, "_is_overridable", None) is function:
        return function

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values()) if kwargs else args
        takers = None
        for x in values:
            if type(x) not in PLAIN:
                takers = _overriding(values)
                break
        if not takers:
            if kwargs and (out := kwargs.pop("out", None)) is not None:
                return computed_into(out, function, args, kwargs)
            if state.handlers:
                return autocast_form(function)(*args, **kwargs)
            return function(*args, **kwargs) if kwargs else function(*args)
        public = known_as or call
        for taker in takers.values():
            result = taker.__torch_function__(public, tuple(takers), args, kwargs)
            if result is not NotImplemented:
                return result
        raise TypeError(
            f"No __torch_function__ of {', '.join(kind.__name__ for kind in takers)} implements "
            f"{public.__name__}. Handle it there, or pass it on to super().__torch_function__."
        )

    vars(call)["_is_overridable"] = call
    return cast(F, call)


def _overriding(values: Iterable[Any]) -> dict[type, Any]:
    """An argument of each class that overrides, from left to right, but subclasses first."""
    found: list[Any] = []
    for value in values:
        for x in value if type(value) in (list, tuple) else (value,):
            kind = type(x)
            if kind in PLAIN or not hasattr(kind, "__torch_function__"):
                continue
            if not isinstance(x, Tensor) or (
                isinstance(x, _Overriding) and not _dispatch.is_paused
            ):
                bases = [n for n, other in enumerate(found) if issubclass(kind, type(other))]
                found.insert(min(bases, default=len(found)), x)
    return {type(x): x for x in found}


def torch_function(
    cls: type[Tensor], func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
) -> Any:
    """Call `func` as if on plain tensors, and give its results this class."""
    if not all(issubclass(cls, kind) for kind in types):
        return NotImplemented
    with as_plain_tensors():
        result = func(*args, **kwargs or {})
    return _converted(result, cls) if cls._keeps_its_class else result


@contextlib.contextmanager
def as_plain_tensors() -> Iterator[None]:
    """Inside, no subclass of `Tensor` is offered a call."""
    before = _dispatch.is_paused
    try:
        _dispatch.is_paused = True
        yield
    finally:
        _dispatch.is_paused = before


def _converted(result: Any, cls: type[Tensor]) -> Any:
    if isinstance(result, Tensor) and not isinstance(result, cls) and not result._parts():
        return as_subclass(result, cls)
    if type(result) in (list, tuple) or hasattr(result, "_make"):
        return getattr(result, "_make", type(result))(_converted(x, cls) for x in result)
    return result


def as_subclass(x: Tensor, cls: type[T]) -> T:
    """A view of the whole tensor that has another class, and stays in the graph."""
    view = ALIAS(x)
    view.__class__ = cls
    return cast(T, view)


def make_subclass(cls: type[T], data: Tensor, require_grad: bool = False) -> T:
    """A leaf of a subclass, over the storage of `data`."""
    leaf = object.__new__(cls)
    Tensor.__init__(leaf, data._array)
    leaf.requires_grad = require_grad
    return leaf


class _Overriding(Tensor):
    """A base of each subclass that takes part. It makes the operators overridable too."""


class _BuiltInNew(_Overriding):
    """In PyTorch a tensor gets its values in `__new__`, and subclasses are written for that."""

    _keeps_its_class = True

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = object.__new__(cls)
        Tensor.__init__(self, *args, **kwargs)
        return self

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`__new__` has done the work."""


def _init_subclass(cls: type[Tensor]) -> None:
    """Put one of the classes above between a program's subclass and `Tensor`."""
    if cls.__module__.startswith("edutensor."):
        PLAIN.add(cls)
    elif Tensor in cls.__bases__:
        cls.__bases__ = tuple(_BuiltInNew if base is Tensor else base for base in cls.__bases__)
    elif "__torch_function__" in vars(cls) and not issubclass(cls, _Overriding):
        cls.__bases__ += (_Overriding,)  # a `Parameter` takes part only if it asks to


_OPERATORS = {"add": "add radd", "sub": "sub", "mul": "mul rmul", "div": "truediv", "neg": "neg"}
_PROTOCOLS = ("__init", "__getattr", "__repr", "__reduce", "__copy", "__deepcopy", "__array")


def enable() -> None:
    """Once the table has attached the methods, give subclasses an overridable form of each.

    On `Tensor` itself, operators and methods with no other tensor stay bare, and so quick. For
    `plain + sub`, Python asks the subclass first.
    """
    for name, member in vars(Tensor).items():
        is_public = name[0] != "_" or (name[1] == "_" and not name.startswith(_PROTOCOLS))
        if name in ("T", "mT", "data"):
            setattr(_Overriding, name, member.getter(overridable(member.fget)))
        elif is_public and inspect.isfunction(member) and member is not as_subclass:
            setattr(_Overriding, name, overridable(member, known_as=member))
    for name, operators in _OPERATORS.items():  # PyTorch reports these as the named method
        for operator in operators.split():
            setattr(_Overriding, f"__{operator}__", vars(Tensor)[name])
    Tensor.__init_subclass__ = classmethod(_init_subclass)  # type: ignore[assignment, method-assign]
