"""Trade time for memory: drop what part of the forward pass saved, and recompute it in backward.

The graph is built as usual. Only the saved arrays are taken away, and the first node that misses
its own runs the function again, which fills them all back in, in the order that they were saved.
"""

import copy
import weakref
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from edutensor.autograd import handlers
from edutensor.autograd.modes import enable_grad
from edutensor.core import errors, launch, storage
from edutensor.core.array import Array
from edutensor.core.events import caller, intercept, state
from edutensor.core.op import Op, Saved
from edutensor.core.tensor import Node
from edutensor.ops import Tensor, autocasting, is_tensor
from edutensor.ops.sampling import Generator, default_generators, stream
from edutensor.registry import get_default_device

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

    The gradients are the same: dropout draws the same mask again, and `autocast` is as it was.
    Anything else that the function does, such as updating running statistics, happens twice. Until
    backward, the graph holds the function: a result that is stored on that module, and never goes
    through backward, waits for the garbage collector.
    """
    if use_reentrant:
        raise ValueError("use_reentrant=True is not supported. Pass False, which PyTorch advises.")
    if not state.grad_enabled:
        return function(*args, **kwargs)
    args, kwargs = tuple(map(_private, args)), {k: _private(x) for k, x in kwargs.items()}
    segment = Segment(function, args, kwargs, preserve_rng_state)
    with handlers.handled_by(segment):
        result = function(*args, **kwargs)
    segment.finish()
    return result


def _private(x: Any) -> Any:
    """An argument as it is, or a copy if numpy could change it unseen before it is used again."""
    return x.clone() if is_tensor(x) and any(a.storage._is_shared for a in _arrays(x)) else x


def _arrays(x: Tensor) -> list[Array]:
    return [part._array for part in x._parts().values() or [x]]


def _checksum(array: Array) -> int:
    return zlib.crc32(launch.download(array, "checkpoint").tobytes())


class _Reading(NamedTuple):
    """How an array stood after the first run. Writes to shared memory escape the version."""

    array: Array
    version: int
    checksum: int | None

    def is_stale(self) -> bool:
        if self.array.storage.version != self.version:
            return True
        return self.checksum is not None and self.checksum != _checksum(self.array)


def _random_states() -> dict[Generator, Any]:
    return {each: stream(each).position for each in default_generators()}


def _set_random_states(states: dict[Generator, Any]) -> None:
    for generator, saved in states.items():
        stream(generator).position = saved


class Dropped(Saved):
    """Takes the place of a saved value. It has no array until the segment has run again."""

    def __init__(self, saved: Saved, segment: "Segment") -> None:
        vars(self).update(vars(saved), array=None, segment=segment)

    def unpack(self, holder: Node) -> Any:
        if vars(self)["array"] is None:
            vars(self)["segment"].restore()
        return super().unpack(holder)


class Segment:
    """A handler, and what it takes to run the function again, for as long as a node may need it."""

    needs_every_op = True

    def __init__(
        self, function: Callable[..., Any], args: Any, kwargs: Any, keeps_random: bool
    ) -> None:
        # New leaves stand in for the tensors, which may come to hold this graph and close a cycle.
        leaves = {id(x): copy.copy(x) for x in (*args, *kwargs.values()) if is_tensor(x)}
        self.function, self.args = function, [leaves.get(id(x), x) for x in args]
        self.kwargs = {name: leaves.get(id(x), x) for name, x in kwargs.items()}
        self.inputs = [array for x in leaves.values() for array in _arrays(x)]
        self.random = _random_states() if keeps_random else {}
        self.device, self.position = get_default_device(), caller()
        self.autocast = autocasting.settings()
        self.first_own = next(storage.serials)
        # All that the function uses and did not make, with the version that it first saw.
        self.read = {array: array.storage.version for array in self.inputs}
        self.readings: list[_Reading] | None = None
        self.dropped: list[tuple[weakref.ref[Dropped], str]] = []
        self.recomputed: list[Saved] | None = None  # a list during the second run

    def op(self, run: Callable[[], Tensor], op: Op, args: Sequence[Any]) -> Tensor:
        out = run()
        self.reused(*args)
        if out._node:
            self.function_node(out._node)
        return out

    def reused(self, *values: Any) -> None:
        if state.grad_enabled and self.readings is None:
            for x in values:
                if is_tensor(x) and x._array.storage._serial < self.first_own:
                    self.read.setdefault(x._array, x._array.storage.version)

    def function_node(self, node: Node) -> None:
        for name, saved in node.saved.items():
            if type(saved) is not Saved:  # a setting, or a value that an inner checkpoint has taken
                continue
            if self.recomputed is None:
                node.saved[name] = self.drop(saved)
            else:
                self.recomputed.append(saved)

    def walk(self, run: Callable[[], T], walk: object) -> T:
        """A backward pass inside the function is no part of what it will recompute."""
        return handlers.without(self, run)

    def drop(self, saved: Saved) -> Dropped:
        dropped = Dropped(saved, self)
        self.dropped.append((weakref.ref(dropped), errors.describe(saved.array)))
        return dropped

    def finish(self) -> None:
        self.readings = []
        for array, version in self.read.items():
            block = array.storage
            if block.version != version and array not in self.inputs:
                continue  # its own state, such as a running average
            block._was_saved = True
            checksum = _checksum(array) if block._is_shared else None
            self.readings.append(_Reading(array, version, checksum))

    def restore(self) -> None:
        if self.readings is None:
            raise self._refusal("its function asks for gradients itself, before it has returned")
        for reading in self.readings:
            if reading.is_stale():
                where = reading.array.storage._changed_at or "a write through shared memory"
                raise self._refusal(f"a tensor that it uses was modified, by {where}")
        again = self._run_again()
        if [errors.describe(new.array) for new in again] != [was for _, was in self.dropped]:
            raise self._refusal("it saved other tensors the second time")
        for (reference, _), new in zip(self.dropped, again, strict=True):
            if saved := reference():
                saved.array, saved.version = new.array, new.version

    def _run_again(self) -> list[Saved]:
        now, self.recomputed = _random_states() if self.random else {}, []
        try:
            _set_random_states(self.random)
            run = partial(self.function, *self.args, **self.kwargs)
            autocast = autocasting.restored(self.autocast)
            with self.device, enable_grad(), autocast, handlers.handled_by(self):
                intercept("user_code", run, "recompute", [*self.args, *self.kwargs.values()])
            return self.recomputed
        finally:
            self.recomputed = None
            _set_random_states(now)

    def _refusal(self, reason: str) -> RuntimeError:
        return RuntimeError(
            f"The checkpoint at {self.position} cannot recompute its values: {reason}. It needs a "
            "plain forward function that gives the same result again, on unchanged tensors."
        )
