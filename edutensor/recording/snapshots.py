"""Reads a few values for a recording, without the program or the device noticing.

A read goes straight to the allocator, so nothing is allocated or launched. On a real device it
only joins the queue, and its bytes are collected when the recording ends. Large tensors are read
too, and reduced to their statistics once enough bytes have accumulated.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from edutensor.core.array import Array
from edutensor.core.events import state
from edutensor.ops.nonblocking import ArrivingStorage
from edutensor.plugin.timing import watchers
from edutensor.recording.log import Statistics
from edutensor.recording.statistics import statistics_of

T = TypeVar("T")

SMALL = 16
"""A tensor of up to so many elements has its values recorded."""
SAMPLE = 1024
"""So many elements of a cast are examined."""

_LONGEST_READ = 1 << 16  # a few elements can lie far apart
_LONGEST_CHECKSUM = 1 << 22
_BUDGET = 1 << 26
_PILE = 1 << 25  # the most bytes of large tensors that wait to be summarized
_LARGEST_TENSOR = 1 << 30
_ALL_LARGE_TENSORS = 1 << 33  # bytes. Reading more would take minutes


def _unrecorded(run: Callable[..., T], *args: Any) -> T:
    """A device times and reports only what is being recorded, which a read is not."""
    before = state.handlers, watchers.functions
    try:
        state.handlers = watchers.functions = ()
        return run(*args)
    finally:
        state.handlers, watchers.functions = before


class Snapshot:
    """The stretch of bytes that an array's elements lie in, and how to pick them out."""

    __slots__ = ("data", "dtype", "offset", "shape", "statistics", "strides")

    def __init__(self, array: Array, first: int, length: int) -> None:
        self.dtype, self.shape, self.strides = array.dtype.numpy, array.shape, array.strides
        self.offset = array.offset - first
        self.data: Any = np.empty(length * array.dtype.itemsize, np.uint8)
        self.statistics: Statistics | None = None

    def _values(self) -> NDArray[Any]:
        size = self.dtype.itemsize
        steps = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, self.dtype, self.data, self.offset * size, steps)

    def summarize(self) -> Statistics | None:
        """Compute the statistics, and free the bytes."""
        if self.data is not None:
            self.statistics, self.data = statistics_of(self._values()), None
        return self.statistics

    def elements(self) -> NDArray[Any] | None:
        """The values, row by row. None if the device could not deliver them."""
        return None if self.data is None else self._values().flatten()


class Reader:
    """Takes snapshots, until they fill its budget of host memory."""

    def __init__(self) -> None:
        self._arriving: list[tuple[Snapshot, Callable[[], None]]] = []
        self._room = _BUDGET
        self._pile: list[Snapshot] = []
        self._piled = self._read_in_all = 0

    def read(self, array: Array) -> Snapshot | None:
        """The array's values as they are now, or None if reading them would cost too much."""
        first, length = _span(array)
        nbytes = length * array.dtype.itemsize
        has_values = 0 not in array.shape and array.device.kind != "meta"
        if not has_values or nbytes > min(_LONGEST_READ, self._room):
            return None
        self._room -= nbytes
        return self._start(array, first, length)

    def read_large(self, array: Array) -> Snapshot | None:
        """Like `read`, for a tensor of which only statistics are kept."""
        if array.device.kind == "meta":
            return None
        (first, length), count = _span(array), array.size
        nbytes = max(length, count) * array.dtype.itemsize
        is_scattered = length > 64 * count + _LONGEST_READ  # as a column of a data set is
        if is_scattered or nbytes > min(_LARGEST_TENSOR, _ALL_LARGE_TENSORS - self._read_in_all):
            return None
        snapshot = self._start(array, first, length)
        self._pile += filter(None, [snapshot])
        self._piled, self._read_in_all = self._piled + nbytes, self._read_in_all + nbytes
        if self._piled > _PILE:
            self.finish()
            for each in self._pile:
                each.summarize()
            self._pile, self._piled = [], 0
        return snapshot

    def _start(self, array: Array, first: int, length: int) -> Snapshot | None:
        if isinstance(array.storage, ArrivingStorage):
            return None
        snapshot, device = Snapshot(array, first, length), array.device
        allocator = device.backend.allocator
        request = array.storage.buffer, first * array.dtype.itemsize, snapshot.data
        try:
            if device.type == "cpu" or device.kind == "simulated":
                _unrecorded(allocator.download, *request)
            else:
                self._arriving.append((snapshot, _unrecorded(allocator.start_download, *request)))
        except Exception:  # a device that a student is still writing must not fail because of us
            return None
        return snapshot

    def read_start(self, array: Array, limit: int) -> Snapshot | None:
        """The first elements of an array: at most `limit`."""
        shape = []
        for length in reversed(array.shape):
            shape.append(min(length, max(limit, 1)))
            limit //= max(length, 1)
        return self.read(array.restride(tuple(reversed(shape)), array.strides))

    def finish(self) -> None:
        """Wait for the reads that are under way."""
        for snapshot, wait in self._arriving:
            data, snapshot.data = snapshot.data, None
            with suppress(Exception):
                _unrecorded(wait)
                snapshot.data = data
        self._arriving.clear()

    def incomplete(self) -> set[Snapshot]:
        """The snapshots whose bytes may not have arrived yet."""
        return {snapshot for snapshot, _ in self._arriving}


def _span(array: Array) -> tuple[int, int]:
    """The lowest place in the storage that an array reads, and how many follow up to the last."""
    if array.geometry.is_contiguous:
        return array.offset, array.size
    first = last = array.offset
    for length, stride in zip(array.shape, array.strides, strict=True):
        if stride < 0:
            first += (length - 1) * stride
        else:
            last += (length - 1) * stride
    return first, last - first + 1


def checksum(end: Array | NDArray[Any], nbytes: int) -> int | None:
    """A checksum of one end of a copy, if that is on the host. It identifies repeated uploads."""
    if nbytes > _LONGEST_CHECKSUM:
        return None
    if not isinstance(end, Array):
        return zlib.crc32(np.ascontiguousarray(end).view(np.uint8).data)
    if end.device.type != "cpu" or isinstance(end.storage, ArrivingStorage):
        return None
    start = end.offset * end.dtype.itemsize
    memory = end.device.backend.allocator.expose(end.storage.buffer)
    return zlib.crc32(memory[start : start + nbytes].data)
