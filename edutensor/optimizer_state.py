"""Finds the tensors that optimizers keep for a parameter, such as its momentum.

`Module.to` moves them, `load_state_dict` converts them, and a recording names them. An optimizer of
one's own may keep a bare tensor, or containers of them to any depth.
"""

import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

from edutensor.ops import Tensor

# A model does not know its optimizers, and must not keep them alive. So they are listed weakly.
_optimizers: set[weakref.ref[Any]] = set()


def register(optimizer: Any) -> None:
    """From now on, this optimizer's `state` moves with its parameters."""
    _optimizers.add(weakref.ref(optimizer, _optimizers.discard))


def optimizers() -> list[Any]:
    """The optimizers that are alive."""
    return [each for ref in _optimizers.copy() if (each := ref()) is not None]


def of_all_optimizers() -> list[dict[Tensor, Any]]:
    """The `state` of each live optimizer: a dict from a parameter to what is kept for it."""
    states = [getattr(each, "state", None) for each in optimizers()]
    return [state for state in states if isinstance(state, dict)]


def named_tensors(state: Any, path: str = "") -> Iterator[tuple[str, Tensor]]:
    """Each tensor in a state, with the keys and indices that lead to it added to `path`."""
    stack, visited = [(path, state)], set[int]()
    while stack:
        path, value = stack.pop()
        if issubclass(type(value), Tensor):
            yield path, value
        elif issubclass(type(value), dict | list | tuple | deque) and id(value) not in visited:
            visited.add(id(value))
            items = value.items() if isinstance(value, dict) else enumerate(value)
            stack += reversed([(f"{path}.{key}" if path else str(key), x) for key, x in items])
