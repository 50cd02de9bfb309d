"""Trade time for memory: drop what part of the forward pass saved, and recompute it in backward.

The graph is built as usual. Only the saved arrays are taken away, and the first node that misses
its own runs the function again, which fills them all back in, in the order that they were saved.
"""

import copy
import weakref
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from edutensor.arrays import storage, transfer
from edutensor.arrays.array import Array
from edutensor.arrays.sharing import is_shared
from edutensor.autograd import errors
from edutensor.autograd.graph import Saved
from edutensor.autograd.modes import Switch, mode
from edutensor.autograd.variable import is_tensor
from edutensor.events.observer import listener
from edutensor.events.position import caller
from edutensor.ops.sampling import Generator, default_generators, stream
from edutensor.registry import get_default_device
from edutensor.tensors.core import Tensor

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
    function does, such as updating running statistics, happens twice. Until backward, the graph
    holds the function: a result that is stored on that module, and never goes through backward,
    waits for the garbage collector.
    """
    if use_reentrant:
        raise ValueError("use_reentrant=True is not supported. Pass False, which PyTorch advises.")
    if not mode.grad:
        return function(*args, **kwargs)
    args, kwargs = tuple(map(_private, args)), {k: _private(x) for k, x in kwargs.items()}
    segment = Segment(function, args, kwargs, preserve_rng_state)
    with Switch(checkpoint=segment):
        result = function(*args, **kwargs)
    segment.finish()
    return result


def _private(x: Any) -> Any:
    """An argument as it is, or a copy if numpy could change it unseen before it is used again."""
    return x.clone() if is_tensor(x) and any(is_shared(a.storage) for a in _arrays(x)) else x


def _arrays(x: Tensor) -> list[Array]:
    return [part._array for part in x._parts().values() or [x]]


def _version(array: Array) -> int:
    if sharing := array.storage._sharing:
        sharing.notice_writes(array.storage)
    return array.storage.version


def _checksum(array: Array) -> int:
    return zlib.crc32(transfer.download(array, "checkpoint").tobytes())


class _Reading(NamedTuple):
    """How an array stood after the first run. Writes to shared memory escape the version."""

    array: Array
    version: int
    checksum: int | None

    def is_stale(self) -> bool:
        if _version(self.array) != self.version:
            return True
        return self.checksum is not None and self.checksum != _checksum(self.array)


def _random_states() -> dict[Generator, Any]:
    return {each: stream(each).bit_generator.state for each in default_generators()}


def _set_random_states(states: dict[Generator, Any]) -> None:
    for generator, state in states.items():
        stream(generator).bit_generator.state = state


class Segment:
    """What it takes to run the function again. It lives as long as a node may need that."""

    def __init__(
        self, function: Callable[..., Any], args: Any, kwargs: Any, keeps_random: bool
    ) -> None:
        # New leaves stand in for the tensors, which may come to hold this graph and close a cycle.
        leaves = {id(x): copy.copy(x) for x in (*args, *kwargs.values()) if is_tensor(x)}
        self.function, self.args = function, [leaves.get(id(x), x) for x in args]
        self.kwargs = {name: leaves.get(id(x), x) for name, x in kwargs.items()}
        self.inputs = [array for x in leaves.values() for array in _arrays(x)]
        self.random = _random_states() if keeps_random else {}
        self.device, self.source = get_default_device(), caller()
        self.first_own = next(storage.serials)
        # All that the function uses and did not make, with the version that it first saw.
        self.read = {array: _version(array) for array in self.inputs}
        self.readings: list[_Reading] | None = None
        self.dropped: list[tuple[weakref.ref[Saved], str]] = []
        self.recomputed: list[Saved] | None = None  # a list during the second run

    def note_reads(self, tensors: list[Tensor]) -> None:
        if mode.grad and self.readings is None:
            for x in tensors:
                if x.storage()._serial < self.first_own:
                    self.read.setdefault(x._array, _version(x._array))

    def take(self, saved: Saved) -> None:
        if self.recomputed is None:
            self.drop(saved)
        else:
            self.recomputed.append(saved)

    def drop(self, saved: Saved) -> None:
        self.dropped.append((weakref.ref(saved), errors.describe(saved.array)))
        saved.array, saved.restore = None, self.restore

    def finish(self) -> None:
        self.readings = []
        for array, version in self.read.items():
            block = array.storage
            if block.version != version and array not in self.inputs:
                continue  # its own state, such as a running average
            block._was_saved = True
            checksum = _checksum(array) if is_shared(block) else None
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
            with self.device, Switch(grad=True, checkpoint=self):
                run = partial(self.function, *self.args, **self.kwargs)
                if observer := listener.observer:
                    observer.op(run, "recompute", [*self.args, *self.kwargs.values()], True)
                else:
                    run()
            return self.recomputed
        finally:
            self.recomputed = None
            _set_random_states(now)

    def _refusal(self, reason: str) -> RuntimeError:
        return RuntimeError(
            f"The checkpoint at {self.source} cannot recompute its values: {reason}. It needs a "
            "plain forward function that gives the same result again, on unchanged tensors."
        )
