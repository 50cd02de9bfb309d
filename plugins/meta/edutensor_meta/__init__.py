"""The device `meta`: its tensors have shapes and dtypes, and no values.

A block has a size and no bytes, and a kernel does nothing. All the rest of the library runs as on
any device, so a model of any size shows what it would allocate, save and launch.
"""

import threading
from dataclasses import dataclass
from typing import Any

from edutensor.plugin import (
    DTYPES,
    EXTRA_DTYPES,
    Allocator,
    Backend,
    Bytes,
    Description,
    DeviceError,
    Kernels,
    NoValuesError,
    OutOfMemoryError,
    Plugin,
)

__all__ = ["make_backend", "plugin"]


@dataclass
class Block:
    """A buffer. Once it is freed, its size is 0."""

    nbytes: int


class Counter(Allocator):
    """Adds up sizes. It has no addresses, so it neither rounds a request nor fragments."""

    def __init__(self, capacity: int | None) -> None:
        self._used, self._capacity = 0, capacity
        self._lock = threading.RLock()

    def allocate(self, nbytes: int) -> Block:
        with self._lock:
            if self._capacity is not None and nbytes > (free := self._capacity - self._used):
                raise OutOfMemoryError(f"Memory is exhausted: only {free:,} bytes are free.")
            block = Block(nbytes)
            self._used += nbytes
            return block

    def free(self, buffer: Block) -> None:
        with self._lock:
            self._used, buffer.nbytes = self._used - buffer.nbytes, 0

    def upload(self, buffer: Block, offset: int, data: Bytes) -> None:
        """The values are dropped."""

    def download(self, buffer: Block, offset: int, data: Bytes) -> None:
        raise NoValuesError

    def start_peer_copy(
        self, buffer: Block, offset: int, source: Any, source_offset: int, nbytes: int
    ) -> bool:
        """From another meta device there is nothing to copy, so a model can be split over two."""
        return isinstance(source, Block)

    def set_capacity(self, nbytes: int) -> None:
        with self._lock:
            if nbytes < self._used:
                raise DeviceError(f"its tensors take {self._used:,} bytes. Delete them first")
            self._capacity = nbytes


class IdleKernels(Kernels):
    """Like `sim`, it has none of the fast kernels, so both allocate the same temporaries."""

    extra_dtypes = tuple(EXTRA_DTYPES)

    def _nothing(self, *arguments: Any, **named: Any) -> None:
        pass

    elementwise = reduce = matmul = gather = scatter = _nothing


def make_backend(capacity: int | None = None) -> Backend:
    """A new device without values, which refuses to hold more than `capacity` bytes."""
    if capacity is not None and (type(capacity) is not int or capacity <= 0):
        raise ValueError(f"A capacity is a positive whole number of bytes, not {capacity!r}.")
    description = Description("Shapes without values", "meta", DTYPES, capacity)
    return Backend(description, Counter(capacity), IdleKernels())


plugin = Plugin(contract=1, backends=lambda: [make_backend()])
