"""A program is plain data: numbered buffers, and the steps that read and write them, in order.

It has no tensors and no graph. Forward, backward and the optimizer are all just launches.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from edutensor.core.array import Shape
from edutensor.core.dtypes import DType
from edutensor.core.errors import Position
from edutensor.registry import Device


class BufferInfo(NamedTuple):
    """Memory that a program uses. Only a temporary one is the program's own."""

    device: Device
    nbytes: int
    role: Literal["input", "temporary", "result"]


class Ref(NamedTuple):
    """A way to read a buffer, as an array is a way to read a storage."""

    buffer: int
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int

    @property
    def nbytes(self) -> int:
        """What a kernel moves for it. A broadcast axis is read once."""
        sizes = (n for n, step in zip(self.shape, self.strides, strict=True) if step)
        return math.prod(sizes) * self.dtype.itemsize


class Launch(NamedTuple):
    """One step: a kernel, or else "fused", "move", "constant" or "host"."""

    kernel: str
    name: str
    outs: tuple[Ref, ...]
    inputs: tuple[Ref | np.generic, ...]
    settings: tuple[Any, ...]
    line: Position
    is_backward: bool = False
    function: Callable[..., Any] | None = None
    """What a "host" step calls: it draws numbers, checks labels or counts an optimizer's steps."""
    parts: tuple[Launch, ...] = ()
    """The launches that a "fused" one stands for."""

    @property
    def is_kernel(self) -> bool:
        """Whether a device computes it. The other steps are transfers, or run on the host."""
        return self.kernel not in ("host", "constant", "move")

    @property
    def reads(self) -> list[Ref]:
        return [x for x in self.inputs if isinstance(x, Ref)]

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in (*self.outs, *self.reads))


class Place(NamedTuple):
    """Where a temporary lives: in the block of a result that is not needed yet, or in the arena."""

    result: int | None
    start: int


class Program(NamedTuple):
    buffers: tuple[BufferInfo, ...]
    launches: tuple[Launch, ...]
    places: Mapping[int, Place] = {}
    """For each temporary, once they have been planned."""

    def lifetimes(self) -> dict[int, tuple[int, int]]:
        """For each buffer that is used, the first launch that touches it and the last."""
        spans: dict[int, tuple[int, int]] = {}
        for number, launch in enumerate(self.launches):
            for ref in (*launch.outs, *launch.reads):
                spans[ref.buffer] = spans.get(ref.buffer, (number,))[0], number
        return spans

    def arenas(self) -> dict[Device, int]:
        """The bytes that the temporaries need on each device, beyond the results' blocks."""
        sizes: dict[Device, int] = {}
        for number, place in self.places.items():
            device, nbytes, _ = self.buffers[number]
            if place.result is None:
                sizes[device] = max(sizes.get(device, 0), place.start + nbytes)
        return sizes
