"""Trade time for memory: drop what part of the forward pass saved, and recompute it in backward.

The graph is built as usual. Only the saved arrays are taken away, and the first node that misses
its own runs the function again, which fills them all back in, in the order that they were saved.
"""

import copy
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from edutensor.autograd import errors
from edutensor.autograd.graph import Saved
from edutensor.autograd.modes import Switch, mode
from edutensor.autograd.variable import is_tensor
from edutensor.ops.sampling import stream
from edutensor.registry import get_default_device
from edutensor.trace.events import listener
from edutensor.trace.position import caller

__all__ = ["checkpoint"]

T = TypeVar("T")


def checkpoint(
    function: Callable[..., T],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> T:
    """Return `function(*args, **kwargs)`, keeping only the arguments for backward.

    The gradients are the same, and dropout draws the same mask again. Anything else that the
    function does, such as updating running statistics, happens twice.
    """
    if use_reentrant:
        raise ValueError("use_reentrant=True is not supported. Pass False, which PyTorch advises.")
    if not mode.grad:
        return function(*args, **kwargs)
    args, kwargs = tuple(map(_private, args)), {k: _private(x) for k, x in kwargs.items()}
    stretch = _Stretch(function, args, kwargs, preserve_rng_state)
    with Switch(on_save=stretch.drop):
        return function(*args, **kwargs)


def _private(x: Any) -> Any:
    """An argument as it is, or a copy if numpy could change it unseen before it is used again."""
    return x.clone() if is_tensor(x) and x.storage()._is_shared else x


class _Stretch:
    """What it takes to run the function again. It lives as long as a node may need that."""

    def __init__(
        self, function: Callable[..., Any], args: Any, kwargs: Any, keeps_random: bool
    ) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        tensors = filter(is_tensor, (*args, *kwargs.values()))
        self.inputs = [(x._array, x._array.storage.version) for x in tensors]
        self.random = copy.deepcopy(stream(None).bit_generator.state) if keeps_random else None
        self.device, self.source = get_default_device(), caller()
        self.dropped: list[tuple[weakref.ref[Saved], str, weakref.ref[Any]]] = []

    def drop(self, saved: Saved) -> None:
        assert saved.array
        self.dropped.append(
            (weakref.ref(saved), errors.describe(saved.array), weakref.ref(saved.array.storage))
        )
        saved.array, saved.restore = None, self.restore

    def restore(self) -> None:
        for array, version in self.inputs:
            if array.storage.version != version:
                raise self._changed(f"an argument was modified at {array.storage._changed_at}")
        again = self._run_again()
        if [errors.describe(new.array) for new in again] != [was for _, was, _ in self.dropped]:
            raise self._changed("it saved other tensors the second time")
        for (reference, _, storage), new in zip(self.dropped, again, strict=True):
            if (saved := reference()) and new.array:
                # A parameter is the same storage both times, and must still have its old version.
                version = saved.version if new.array.storage is storage() else new.version
                saved.array, saved.version = new.array, version

    def _run_again(self) -> list[Saved]:
        again: list[Saved] = []
        generator = stream(None).bit_generator
        now = generator.state
        try:
            generator.state = self.random or now
            with self.device, Switch(grad=True, on_save=again.append):
                listener.observer.op(self.function, "recompute", *self.args, **self.kwargs)
        finally:
            if self.random:
                generator.state = now
        return again

    def _changed(self, reason: str) -> RuntimeError:
        return RuntimeError(
            f"The checkpoint at {self.source} cannot recompute its values: {reason}. "
            "It needs a function that gives the same result again, on unchanged arguments."
        )
