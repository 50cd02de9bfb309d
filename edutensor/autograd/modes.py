"""The switches of autograd. Each belongs to its thread, and is put back even after an error."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Generator
from types import GeneratorType
from typing import Any, Self, TypeVar, cast

from edutensor.core.events import state
from edutensor.moved import earlier_names

F = TypeVar("F", bound=Callable[..., Any])


class Switch:
    """Changes a setting in a `with` block, or for each call of a function that it decorates.

    `swap(value)` makes the change, and returns the value that was there before.
    """

    def __init__(self, swap: Callable[[Any], Any], value: object) -> None:
        self._swap, self._value = swap, value
        self._before: list[object] = []

    def __enter__(self) -> None:
        self._before.append(self._swap(self._value))

    def __exit__(self, *exception: object) -> None:
        self._swap(self._before.pop())

    def __call__(self, function: F) -> F:
        @functools.wraps(function)
        def switched(*args: Any, **kwargs: Any) -> Any:
            result = self._run(function, *args, **kwargs)
            return self._steps(result) if isinstance(result, GeneratorType) else result

        return cast(F, switched)

    def _run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with Switch(self._swap, self._value):
            return function(*args, **kwargs)

    def _steps(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """A generator's body runs after its call, in steps. The switches are set for each."""
        sent = None
        with contextlib.closing(generator):
            while True:
                try:
                    value = self._run(generator.send, sent)
                except StopIteration as end:
                    return end.value
                sent = yield value


class ImmediateSwitch(Switch):
    """It acts when it is made. Without `with`, the setting holds until the next change."""

    def __init__(self, swap: Callable[[Any], Any], value: object) -> None:
        super().__init__(swap, value)
        super().__enter__()

    def __enter__(self) -> None:
        """The setting has been changed already."""

    def __call__(self, function: F) -> F:
        self.__exit__()
        return super().__call__(function)


def _swap_grad(enabled: bool) -> bool:
    before, state.grad_enabled = state.grad_enabled, enabled
    return before


class GradSwitch(Switch):
    """As a decorator, it works with parentheses and without."""

    _enabled: bool

    def __new__(cls, function: Callable[..., Any] | None = None) -> Self:
        return super().__new__(cls) if function is None else cast(Self, cls()(function))

    def __init__(self, function: Callable[..., Any] | None = None) -> None:
        super().__init__(_swap_grad, self._enabled)

    def _run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A Ctrl-C can land in the `__exit__` of a `with`, and leave the graph switched off.

        These lines make no call to switch it, so the library uses `no_grad` only as a decorator.
        """
        before = state.grad_enabled
        try:
            state.grad_enabled = self._enabled
            return function(*args, **kwargs)
        finally:
            state.grad_enabled = before


class no_grad(GradSwitch):
    """Build no graph: results need no gradient, and parameters can be changed in place."""

    _enabled = False


class enable_grad(GradSwitch):
    """Build the graph again, inside `no_grad`."""

    _enabled = True


class set_grad_enabled(ImmediateSwitch):
    """`enable_grad` or `no_grad`, by a flag. Without `with`, it holds until the next call."""

    def __init__(self, mode: bool) -> None:
        super().__init__(_swap_grad, bool(mode))


class inference_mode(Switch):
    """`no_grad`. Its results are ordinary tensors, which a later graph may use."""

    def __new__(cls, mode: bool | Callable[..., Any] = True) -> Self:
        return cast(Self, cls()(mode)) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: bool = True) -> None:
        super().__init__(_swap_grad, not mode)


def is_grad_enabled() -> bool:
    """Whether ops are adding to the graph, in this thread."""
    return state.grad_enabled


__getattr__ = earlier_names(__name__)  # for pickles that name `detect_anomaly` here
