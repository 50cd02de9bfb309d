"""What the core reports as it works, and to whom. This module imports nothing else of edutensor.

Normally nobody listens, and `listener.observer` is None. `record()` puts an observer there, for its
own thread. So each thing that the core does costs one test, unless a recording is on.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    from edutensor.arrays.array import Array
    from edutensor.arrays.storage import Storage
    from edutensor.autograd.graph import Node, Slot
    from edutensor.capturing.tracer import Tracer
    from edutensor.plugin import Work
    from edutensor.registry import Device
    from edutensor.tensors.core import Tensor

P = ParamSpec("P")
T = TypeVar("T")


class Observer:
    """The reports. This class ignores them all. A method that gets `run` must call it, once."""

    tracer: Tracer | None = None
    """Set while `capture` listens, which must also know what the host does."""

    def op(
        self, run: Callable[[], T], name: str, args: Sequence[Any], user_code: bool = False
    ) -> T:
        """An op runs. Its tensors are among the arguments and the result. Ops can nest."""
        return run()

    def module(self, run: Callable[[], T], module: Any) -> T:
        """A module's forward runs."""
        return run()

    def move(self, run: Callable[[], T], tensor: Tensor, path: str, role: str) -> T:
        """`Module.to` converts one tensor, and `run` returns the array that it will get."""
        return run()

    def role(self, tensor: Tensor, role: str) -> None:
        """A tensor is a "parameter", a "buffer" or "optimizer state"."""

    def access(self, name: str, tensors: Sequence[Tensor]) -> None:
        """`item` or `tolist` reads a tensor that wants a gradient, or `zero_grad` clears some."""

    def kernel(
        self, run: Callable[[], None], name: str, out: Array, inputs: Sequence[Any], cause: str
    ) -> None:
        """A kernel is launched. `inputs` are arrays and numbers; `cause` is often empty."""
        run()

    def cast(self, run: Callable[[], T], source: Any, target: Any, cause: str) -> T:
        """Values change their dtype: arrays by a `copy` kernel, or numpy arrays on their way in."""
        return run()

    def copy(self, run: Callable[[], T], source: Any, target: Any, cause: str, blocking: bool) -> T:
        """Bytes move between devices. Either end is an array, or a numpy array on the host."""
        return run()

    def wait(self, run: Callable[[], None], device: Device, cause: str) -> None:
        """The host waits for a device."""
        run()

    def allocated(self, storage: Storage) -> None:
        """A storage has been allocated, or wrapped around imported memory."""

    def refused(self, device: Device, nbytes: int) -> None:
        """A device had no block of this size."""

    def freed(self, serial: int) -> None:
        """The block of a storage that has gone is back with its device."""

    def work(self, work: Work) -> None:
        """A device says what it did for the kernel, copy or wait that is running."""

    def walk(self, run: Callable[[], T], nodes: Sequence[Node], seeds: Mapping[Slot, Tensor]) -> T:
        """A backward walk starts from `seeds`, and will visit `nodes` in this order."""
        return run()

    def derivative(self, run: Callable[[], T], node: Node) -> T:
        """A node turns its outputs' gradients into its inputs', then lets go of what it saved."""
        return run()

    def contribution(self, node: Node, position: int, gradient: Tensor, total: Tensor) -> None:
        """A gradient has reached `node.edges[position]`, where the sum so far is `total`."""

    def stored(self, slot: Slot, tensor: Tensor) -> None:
        """The walk has put a slot's gradient into `tensor.grad`."""


class Listener(threading.local):
    """Holds this thread's observer."""

    observer: Observer | None = None


listener = Listener()


def capturing() -> Tracer | None:
    return observer.tracer if (observer := listener.observer) else None


def traced(function: Callable[P, T]) -> Callable[P, T]:
    """Report each call of a function as one op, under the function's name."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if observer := listener.observer:
            run = functools.partial(function, *args, **kwargs)
            return observer.op(run, function.__name__, [*args, *kwargs.values()])
        return function(*args, **kwargs)

    return call
