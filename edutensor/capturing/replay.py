"""Runs a planned program: each launch is bound to its memory once, and then simply called."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from edutensor.capturing.program import Launch, Program, Ref
from edutensor.core.array import Array, geometry_of
from edutensor.core.events import caller, intercept, notify, state
from edutensor.core.launch import move
from edutensor.core.storage import Storage
from edutensor.ops import nonblocking
from edutensor.ops.host_steps import on_host
from edutensor.plugin.kernels import offers
from edutensor.recording.arithmetic import flops
from edutensor.registry import Device

Block = tuple[Storage, int]
"""A storage, and the byte at which a buffer starts in it."""


class Workspace:
    """The memory that the programs of one function take turns to use."""

    def __init__(self) -> None:
        self.arenas: dict[Device, Storage] = {}
        self.spare: dict[int, Storage] = {}  # the last call's results
        self.user: Replay | None = None

    def release(self) -> None:
        if self.user:
            self.user.unbind()
        self.user, self.arenas, self.spare = None, {}, {}


class Replay:
    def __init__(self, program: Program, outlasting: Iterable[int]) -> None:
        self.program, self._arenas = program, program.arenas()
        roles = [buffer.role for buffer in program.buffers]
        self._users: defaultdict[int, set[int]] = defaultdict(set)  # of each input and result
        for step, launch in enumerate(program.launches):
            for ref in (*launch.outs, *launch.reads):
                place = program.places.get(ref.buffer)
                if (owner := place.result if place else ref.buffer) is not None:
                    self._users[owner].add(step)
        self.inputs = {n for n in (*self._users, *outlasting) if roles[n] == "input"}
        self._results = [n for n, role in enumerate(roles) if role == "result"]
        self.written = self.inputs & {out.buffer for x in program.launches for out in x.outs}
        self.unbind()

    def unbind(self) -> None:
        self._calls: list[Any] = [None] * len(self.program.launches)
        self._bound_to: dict[int, tuple[int, int]] = {}
        self._stale = set(range(len(self._calls)))
        self._blocks: dict[Any, Block] = {}

    def run(self, inputs: dict[int, Block], space: Workspace, finish: Callable[..., Any]) -> Any:
        """`finish` gets a function that turns a `Ref` into an array, and gives what is returned."""
        try:
            self._blocks = self._memory(space) | inputs
            self._bind()
            where = caller()
            for number in self.written:  # a graph outside may have saved the old values
                storage = inputs[number][0]
                storage.version, storage._changed_at = storage.version + 1, where
            with np.errstate(all="ignore"):
                if state.handlers:
                    changed = [inputs[number][0] for number in self.written]
                    notify("replaying", [*space.arenas.values()], [*space.spare.values()], changed)
                    self._run_watched()
                else:
                    for call in self._calls:
                        call()
            return finish(self._array)
        finally:
            self._blocks = {}

    def _memory(self, space: Workspace) -> dict[Any, Block]:
        if space.user is not self:
            space.release()
            space.arenas = {device: Storage(device, n) for device, n in self._arenas.items()}
            space.user = self
        spare = space.spare
        for number in self._results:
            # If only this table and this call refer to the last result, nobody can see it change.
            if (
                number not in spare
                or sys.getrefcount(spare[number]) > 2
                or type(spare[number]) is not Storage
            ):
                spare[number] = Storage(*self.program.buffers[number][:2])
        return {key: (x, 0) for table in (space.arenas, spare) for key, x in table.items()}

    def _bind(self) -> None:
        """Bind again whatever touches an input or a result that is not the last call's."""
        for number, steps in self._users.items():
            storage, start = self._blocks[number]
            if self._bound_to.get(number) != (storage._serial, start):
                self._stale |= steps
                self._bound_to[number] = storage._serial, start
        for step in self._stale:
            self._calls[step] = self._bound(self.program.launches[step])
        self._stale = set()

    def _array(self, ref: Ref) -> Array:
        if place := self.program.places.get(ref.buffer):
            owner = (
                self.program.buffers[ref.buffer].device if place.result is None else place.result
            )
            storage, start = self._blocks[owner][0], place.start
        else:
            storage, start = self._blocks[ref.buffer]
        offset = ref.offset + start // ref.dtype.itemsize
        return Array(storage, geometry_of(ref.dtype, ref.shape, ref.strides), offset)

    def _operands(self, refs: Iterable[Ref | np.generic]) -> list[Any]:
        return [self._array(x) if isinstance(x, Ref) else x for x in refs]

    def _bound(self, launch: Launch, directly: bool = False) -> Callable[[], Any]:
        """A kernel is bound to views, which keep no storage alive."""
        if not launch.is_kernel:
            return partial(self._transfer, launch)
        outs = self._operands(launch.outs)
        views = [
            x.view if isinstance(x, Array) else x for x in outs + self._operands(launch.inputs)
        ]
        arguments: list[Any] = [*views, *launch.settings]
        if launch.kernel == "fused":
            arguments = [*launch.settings, views[: len(outs)], views[len(outs) :]]
        elif launch.kernel != launch.name:
            arguments.insert(0, launch.name)
        kernels: Any = outs[0].device.backend.kernels
        if not directly and offers(kernels, "bind", launch.kernel):
            bound: Callable[[], None] = kernels.bind(launch.kernel, *arguments)
            return bound
        return partial(getattr(kernels, launch.kernel), *arguments)

    def _transfer(self, launch: Launch) -> None:
        out, source = (self._array(x[0]) if x else None for x in (launch.outs, launch.reads))
        if launch.function:
            on_host(launch.function, launch.name, source, out, blocking=False)
        elif out and source:
            move(source, out, "replay")
        elif out:
            values = np.frombuffer(launch.settings[0], out.dtype.numpy).reshape(out.shape)
            nonblocking.upload_into(out, values, "constant")

    def _run_watched(self) -> None:
        for launch in self.program.launches:
            call = self._bound(launch, directly=True)
            if launch.is_kernel:
                out, *operands = self._operands((*launch.outs, *launch.inputs))
                call = partial(intercept, "kernel", call, launch.name, out, operands, "replay")
            reads, writes = (
                [(x.buffer, self._array(x), x.buffer in self.program.places) for x in refs]
                for refs in (launch.reads, launch.outs)
            )
            each = [
                flops(x.name, x.outs[0].shape, [y.shape for y in x.reads]) for x in launch.parts
            ]
            intercept("replayed", call, launch.line, reads, writes, sum(each) if each else None)
