"""The switches of autograd. Each belongs to its thread, and is put back even after an error."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Generator
from types import GeneratorType
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

if TYPE_CHECKING:
    from edutensor.utils.checkpoint import Segment

F = TypeVar("F", bound=Callable[..., Any])


class Mode(threading.local):
    """This thread's switches."""

    grad = True
    anomaly = False
    checkpoint: Segment | None = None  # the checkpointed function that is running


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
        @functools.wraps(function)
        def switched(*args: Any, **kwargs: Any) -> Any:
            with Switch(**self._settings):
                result = function(*args, **kwargs)
            return self._steps(result) if isinstance(result, GeneratorType) else result

        return cast(F, switched)

    def _steps(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """A generator's body runs after its call, in steps. The switches are set for each."""
        sent = None
        with contextlib.closing(generator):
            while True:
                try:
                    value = Switch(**self._settings)(generator.send)(sent)
                except StopIteration as end:
                    return end.value
                sent = yield value


class GradSwitch(Switch):
    """As a decorator, it works with parentheses and without."""

    _enabled: bool

    def __new__(cls, function: Callable[..., Any] | None = None) -> Self:
        return super().__new__(cls) if function is None else cast(Self, cls()(function))

    def __init__(self, function: Callable[..., Any] | None = None) -> None:
        super().__init__(grad=self._enabled)


class no_grad(GradSwitch):
    """Build no graph: results need no gradient, and parameters can be changed in place."""

    _enabled = False


class enable_grad(GradSwitch):
    """Build the graph again, inside `no_grad`."""

    _enabled = True


class set_grad_enabled(Switch):
    """`enable_grad` or `no_grad`, by a flag. Without `with`, it holds until the next call."""

    def __init__(self, mode: bool) -> None:
        super().__init__(grad=bool(mode))
        super().__enter__()

    def __enter__(self) -> None:
        """The switch is set already."""

    def __call__(self, function: F) -> F:
        self.__exit__()
        return Switch(**self._settings)(function)


class detect_anomaly(Switch):
    """Raise at the first op, forward or backward, that makes a NaN. This reads every result."""

    def __init__(self, check_nan: bool = True) -> None:
        super().__init__(anomaly=check_nan)


def is_grad_enabled() -> bool:
    """Whether ops are adding to the graph, in this thread."""
    return mode.grad
