"""The switches of autograd. Each belongs to its thread, and is put back even after an error."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from edutensor.autograd.graph import Saved

F = TypeVar("F", bound=Callable[..., Any])


class Mode(threading.local):
    """This thread's switches."""

    grad = True
    anomaly = False
    on_save: Callable[[Saved], None] | None = None  # lets `checkpoint` take saved values away


mode = Mode()


class Switch:
    """Sets switches inside a `with` block, or for each call of a function that it decorates."""

    def __init__(self, **settings: object) -> None:
        self._settings = settings
        self._before: list[dict[str, object]] = []

    def __enter__(self) -> None:
        self._before.append({name: getattr(mode, name) for name in self._settings})
        vars(mode).update(self._settings)

    def __exit__(self, *exception: object) -> None:
        vars(mode).update(self._before.pop())

    def __call__(self, function: F) -> F:
        import inspect

        if inspect.isgeneratorfunction(function):
            raise TypeError("A generator runs after its call returns. Use `with` inside it.")

        @functools.wraps(function)
        def switched(*args: Any, **kwargs: Any) -> Any:
            with Switch(**self._settings):
                return function(*args, **kwargs)

        return cast(F, switched)


class no_grad(Switch):
    """Build no graph: results need no gradient, and parameters can be changed in place."""

    def __init__(self) -> None:
        super().__init__(grad=False)


class enable_grad(Switch):
    """Build the graph again, inside `no_grad`."""

    def __init__(self) -> None:
        super().__init__(grad=True)


class detect_anomaly(Switch):
    """Raise at the first op, forward or backward, that makes a NaN. This reads every result."""

    def __init__(self, check_nan: bool = True) -> None:
        super().__init__(anomaly=check_nan)


def is_grad_enabled() -> bool:
    """Whether ops are adding to the graph, in this thread."""
    return mode.grad
