"""An allocator that keeps freed blocks for the next request of the same size.

Asking a driver for memory is slow, and a training loop asks for the same sizes in every step. The
price is that a device's reserved bytes exceed those in use.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from edutensor.plugin.errors import OutOfMemoryError
from edutensor.plugin.memory import Allocator, Bytes, Region


def _size_class(nbytes: int) -> int:
    """Round up, by an eighth at most, so that requests of nearly one size share their blocks."""
    step = max(256, 1 << max(0, nbytes.bit_length() - 4))
    return -(-nbytes // step) * step


class CachingAllocator(Allocator):
    """Wraps another allocator, and hands out its buffers unchanged.

    A block is reused at once, which is safe when the device runs its work in order.
    """

    def __init__(self, inner: Allocator) -> None:
        self.inner = inner
        self._cached: defaultdict[int, list[Any]] = defaultdict(list)
        self._sizes: dict[int, int] = {}  # of every block that we hold, by the buffer's id
        self._reserved = 0
        self._lock = threading.RLock()  # re-entrant: the collector may free during `allocate`

    def allocate(self, nbytes: int) -> Any:
        size = _size_class(nbytes)
        with self._lock:
            if blocks := self._cached[size]:
                return blocks.pop()
            try:
                buffer = self.inner.allocate(size)
            except OutOfMemoryError:
                self.empty_cache()
                size = nbytes
                buffer = self.inner.allocate(size)
            self._sizes[id(buffer)] = size
            self._reserved += size
            return buffer

    def free(self, buffer: Any) -> None:
        with self._lock:
            self._cached[self._sizes[id(buffer)]].append(buffer)

    def empty_cache(self) -> None:
        with self._lock:
            for blocks in list(self._cached.values()):
                while blocks:
                    buffer = blocks.pop()
                    self._reserved -= self._sizes.pop(id(buffer))
                    self.inner.free(buffer)
            self.inner.empty_cache()

    def reserved(self) -> int:
        return self._reserved

    def address_map(self) -> Sequence[Region] | None:
        with self._lock:
            regions = self.inner.address_map()
            if regions is None:
                return None
            idle = {self.address(b) for blocks in list(self._cached.values()) for b in blocks}
        return [r._replace(state="cached") if r.address in idle else r for r in regions]

    def set_capacity(self, nbytes: int) -> None:
        self.empty_cache()
        self.inner.set_capacity(nbytes)

    def upload(self, buffer: Any, offset: int, data: Bytes) -> None:
        self.inner.upload(buffer, offset, data)

    def download(self, buffer: Any, offset: int, data: Bytes) -> None:
        self.inner.download(buffer, offset, data)

    def start_upload(self, buffer: Any, offset: int, data: Bytes) -> None:
        self.inner.start_upload(buffer, offset, data)

    def start_download(self, buffer: Any, offset: int, data: Bytes) -> Callable[[], None]:
        return self.inner.start_download(buffer, offset, data)

    def address(self, buffer: Any) -> int | None:
        return self.inner.address(buffer)

    def wrap(self, foreign: Any) -> tuple[Any, int]:
        return self.inner.wrap(foreign)

    def expose(self, buffer: Any) -> Bytes:
        return self.inner.expose(buffer)
