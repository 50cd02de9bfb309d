"""Listens to one eager call, and writes down its launches and transfers as a program."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from edutensor.autograd.graph import running
from edutensor.capturing import errors
from edutensor.capturing.program import BufferInfo, Launch, Ref
from edutensor.core import storage as storages
from edutensor.core.array import Array
from edutensor.core.backward import Walk
from edutensor.core.errors import Position
from edutensor.core.events import caller
from edutensor.core.storage import Storage
from edutensor.core.tensor import Node
from edutensor.ops.sharing import ImportedStorage
from edutensor.plugin import ELEMENTWISE_OPS, REDUCE_OPS, View

T = TypeVar("T")


class _Factors(list[Callable[[], Sequence[float]]]):
    def __call__(self) -> list[float]:
        return [factor for function in self for factor in function()]


class Tracer:
    """It holds no storage, so that memory comes and goes as in any eager call."""

    def __init__(self, inputs: Mapping[Storage, tuple[int, int]], is_strict: bool = True) -> None:
        self.is_strict, self.refused = is_strict, ""
        self.buffers = [BufferInfo(x.device, x.nbytes(), "input") for x in inputs]
        self.launches: list[Launch] = []
        self.made: dict[int, weakref.ref[Storage]] = {}
        self._known = {x._serial: place for x, place in inputs.items()}
        self._first_serial = next(storages.serials)  # of the storages and nodes that the call makes
        self._in_host_step, self._last_host_step = False, -1
        self._deriving: Position | None = None
        self.unseen: Position | None = None  # where it used a tensor that the search did not find

    def refuse(self, error: errors.CaptureError) -> None:
        """The call cannot be replayed. Under `compile` it goes on, and its trace is dropped."""
        if self.is_strict:
            raise error
        self.refused = self.refused or str(error)

    def ref(self, x: Array, view: View | None = None) -> Ref:
        """How an array, or a kernel's view of its storage, reads one of the program's buffers."""
        storage, layout = x.storage, view or x
        if storage._serial not in self._known:
            if storage._serial < self._first_serial:
                self.unseen = self.unseen or caller()
            elif isinstance(storage, ImportedStorage):
                self.refuse(errors.imported())
            self._known[storage._serial] = len(self.buffers), 0
            self.made[len(self.buffers)] = weakref.ref(storage)
            self.buffers.append(BufferInfo(storage.device, storage.nbytes(), "temporary"))
        number, first = self._known[storage._serial]
        offset = layout.offset - first // x.dtype.itemsize
        return Ref(number, x.dtype, tuple(layout.shape), tuple(layout.strides), offset)

    def _add(self, kernel: str, name: str, *operands: Any, function: Any = None) -> None:
        if not self._in_host_step:
            outs, inputs, settings = map(tuple, operands)
            where = self._deriving or caller(), self._deriving is not None
            self.launches.append(Launch(kernel, name, outs, inputs, settings, *where, function))

    def kernel(
        self, run: Callable[[], None], name: str, out: Array, inputs: Sequence[Any], cause: str
    ) -> None:
        if not isinstance(run, partial) or callable(run.args[0]):  # another handler is within
            self.refuse(
                errors.refusal("it starts a recording. Put `with record():` around the call.")
            )
        if self.refused or not isinstance(run, partial):
            run()
            return
        kernel = (
            "elementwise" if name in ELEMENTWISE_OPS else "reduce" if name in REDUCE_OPS else name
        )
        given, count = run.args[kernel != name :], 1 + len(inputs)
        if not self._in_host_step:
            refs = [
                self.ref(x, view) if isinstance(view, View) else view
                for x, view in zip((out, *inputs), given[:count], strict=True)
            ]
            self._add(kernel, name, refs[:1], refs[1:], given[count:])
        run()

    def copy(
        self, run: Callable[[], T], source: Any, target: Any, cause: str, blocking: bool = True
    ) -> T:
        if isinstance(source, Array) and isinstance(target, Array):
            self._add(
                "move", f"move to {target.device}", [self.ref(target)], [self.ref(source)], ()
            )
        return run()

    def walk(self, run: Callable[[], T], walk: Walk) -> T:
        for node in running(walk):
            if node.serial < self._first_serial:
                self.refuse(errors.outside_graph(node.position))
        return run()

    def derivative(self, run: Callable[[], T], node: Node) -> T:
        before, self._deriving = self._deriving, node.position
        try:
            return run()
        finally:
            self._deriving = before

    def reading(self, cause: str) -> None:
        if not self._in_host_step:
            self.refuse(errors.host_read(cause))

    def uploading(self, out: Array, values: NDArray[Any]) -> None:
        if out.size and not self._in_host_step:
            data = np.ascontiguousarray(values, out.dtype.numpy).tobytes()
            self._add("constant", "constant", [self.ref(out)], (), [data])

    def on_host(
        self,
        run: Callable[[], T],
        function: Any,
        cause: str,
        source: Array | None,
        out: Array | None,
    ) -> T:
        if not (out and cause == "factors" and self._joined_the_last(function, out)):
            refs = ([self.ref(x)] if x else [] for x in (out, source))
            self._last_host_step = len(self.launches)
            self._add(
                "host",
                cause,
                *refs,
                (),
                function=_Factors([function]) if cause == "factors" else function,
            )
        before, self._in_host_step = self._in_host_step, True
        try:
            return run()
        finally:
            self._in_host_step = before

    def _joined_the_last(self, function: Any, out: Array) -> bool:
        """An optimizer asks for factors for each parameter. One upload brings them all."""
        last = self.launches[self._last_host_step] if self._last_host_step >= 0 else None
        if not last or not isinstance(last.function, _Factors):
            return False
        ref, buffer = last.outs[0], self.buffers[last.outs[0].buffer]
        if (ref.dtype, buffer.device) != (out.dtype, out.device):
            return False
        last.function.append(function)
        self._known[out.storage._serial] = ref.buffer, -buffer.nbytes
        self.buffers[ref.buffer] = buffer._replace(nbytes=buffer.nbytes + out.storage.nbytes())
        longer = ref._replace(shape=(ref.shape[0] + out.size,))
        self.launches[self._last_host_step] = last._replace(outs=(longer,))
        return True
