"""An allocator that keeps freed blocks for the next request of the same size.

Asking a driver for memory is slow, and a training loop asks for the same sizes in every step. The
price is that a device's reserved bytes exceed those in use.
"""

import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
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
        # A buffer goes by its id. Each change is one step, so an interrupt leaves none half done.
        self._sizes: dict[int, int] = {}
        self._held: defaultdict[int, dict[int, object]] = defaultdict(dict)  # in use or cached
        self._cached: defaultdict[int, dict[int, Any]] = defaultdict(dict)  # both are by size
        self._lock = threading.RLock()  # re-entrant: the collector may free during `allocate`

    def allocate(self, nbytes: int) -> Any:
        size = _size_class(nbytes)
        with self._lock:
            if blocks := self._cached[size]:
                return blocks.popitem()[1]
            try:
                return self._new(size)
            except OutOfMemoryError:
                self.empty_cache()
                return self._new(nbytes)

    def _new(self, size: int) -> Any:
        buffer = self.inner.allocate(size)
        self._sizes[id(buffer)] = size
        self._count(buffer, size)
        return buffer

    def _count(self, buffer: Any, size: int) -> None:
        held = self._held[size]
        try:  # a buffer that is dropped and never freed, as by an interrupt, stops being counted
            held[id(buffer)] = weakref.ref(buffer, partial(held.pop, id(buffer)))
        except TypeError:  # a number or a bytearray has no weak references
            held[id(buffer)] = None

    def free(self, buffer: Any) -> None:
        """Keep a buffer for later. Freeing it again, before it is handed out, does nothing."""
        with self._lock:
            if size := self._sizes.get(id(buffer)):
                # The collector clears a cycle's weak references before its tensors are freed.
                if id(buffer) not in self._held[size]:
                    self._count(buffer, size)
                self._cached[size][id(buffer)] = buffer

    def empty_cache(self) -> None:
        with self._lock:
            self._free_cached()  # on Python 3.13.0, a Ctrl-C in a loop here would keep the lock
            self.inner.empty_cache()

    def _free_cached(self) -> None:
        for size, blocks in list(self._cached.items()):
            while blocks:
                key, buffer = blocks.popitem()
                del self._sizes[key]
                del self._held[size][key]
                self.inner.free(buffer)

    def reserved(self) -> int:
        with self._lock:
            return sum(size * len(blocks) for size, blocks in self._held.items())

    def address_map(self) -> Sequence[Region] | None:
        with self._lock:
            regions = self.inner.address_map()
            if regions is None:
                return None
            cached = [b for blocks in list(self._cached.values()) for b in list(blocks.values())]
            idle = set(map(self.address, cached))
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

    def start_peer_copy(
        self, buffer: Any, offset: int, source: Any, source_offset: int, nbytes: int
    ) -> bool:
        return self.inner.start_peer_copy(buffer, offset, source, source_offset, nbytes)

    def address(self, buffer: Any) -> int | None:
        return self.inner.address(buffer)

    def wrap(self, foreign: Any) -> tuple[Any, int]:
        return self.inner.wrap(foreign)

    def expose(self, buffer: Any) -> Bytes:
        return self.inner.expose(buffer)
