"""Classes and functions that a program vouches for, so that the default `load` may use them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_allowed: list[Any] = []


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """From now on, a file may call these and set up their objects. A pair is `(object, path)`."""
    _allowed.extend(safe_globals)


@contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals`, for a `with` block."""
    added = list(safe_globals)
    add_safe_globals(added)
    try:
        yield
    finally:
        for entry in added:
            _allowed.remove(entry)


def is_allowed(value: Any) -> bool:
    return any(value is (x[0] if isinstance(x, tuple) else x) for x in _allowed)


def allowed_at(module: str, name: str) -> Any:
    """What is allowed under a name, or None. Nothing is imported to find out."""
    for x in _allowed:
        if isinstance(x, tuple):
            if x[1] == f"{module}.{name}":
                return x[0]
        elif x.__qualname__ == name:
            # One of our layers may be saved under PyTorch's inner module, which is not ours.
            tops = module.partition(".")[0], x.__module__.partition(".")[0]
            if module == x.__module__ or tops == ("torch", "edutensor"):
                return x
    return None
