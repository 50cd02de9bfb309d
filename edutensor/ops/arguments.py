"""Checks the arguments of a call from a user's program, so that each op need not.

It reads the op's own annotations. It also takes the other spellings that PyTorch takes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from edutensor.ops import Tensor, errors, subclasses

P = ParamSpec("P")
T = TypeVar("T")

_TYPES: dict[str, Any] = {
    "Tensor": Tensor,
    "bool": bool | np.bool_,
    "bool | None": bool | np.bool_ | None,
}
_FROM_NUMPY = {"axis": "dim", "keepdims": "keepdim"}


def checks_arguments(function: Callable[P, T]) -> Callable[P, T]:
    """Refuse a wrong type where a tensor or a bool is expected. `axis=` stands for `dim=`.

    Sizes that can be listed can also be named: `reshape(x, shape=(2, 3))` for `reshape(x, 2, 3)`.
    """
    code, annotations = function.__code__, function.__annotations__
    names = code.co_varnames[: code.co_argcount]
    listed = code.co_varnames[len(names) + code.co_kwonlyargcount] if code.co_flags & 0x04 else None
    texts = {name: getattr(kind, "__name__", str(kind)) for name, kind in annotations.items()}
    kinds = {name: _TYPES[text] for name, text in texts.items() if text in _TYPES}
    placed = [(n, name, kinds[name]) for n, name in enumerate(names) if name in kinds]

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> T:
        if kwargs:
            for theirs, ours in _FROM_NUMPY.items():
                if theirs in kwargs and ours in annotations and ours not in kwargs:
                    kwargs[ours] = kwargs.pop(theirs)
            if listed in kwargs and len(args) <= 1:
                args = (*(args or [kwargs.pop(names[0], None)]), kwargs.pop(listed))
        for position, name, kind in placed:
            if position < len(args) or name in kwargs:
                value = args[position] if position < len(args) else kwargs[name]
                if not isinstance(value, kind):
                    raise errors.wrong_argument(function.__name__, name, kind is Tensor, value)
        return function(*args, **kwargs)

    return subclasses.overridable(call)
