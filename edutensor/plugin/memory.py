"""The memory half of the contract: flat buffers of bytes that only their own device understands.

A buffer is any object that the allocator likes. The core never looks inside one: it only hands it
back to the allocator or, inside a `View`, to the kernels.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edutensor.plugin.errors import DeviceError

Bytes = NDArray[np.uint8]
"""Host memory: a flat, contiguous array of bytes."""


class Region(NamedTuple):
    """One stretch of a device's address space."""

    address: int
    nbytes: int
    state: Literal["used", "cached", "free"]


class Allocator(ABC):
    """Hands out buffers, and moves bytes between them and the host.

    Four methods are required. Sizes are never zero, and offsets count bytes. `free` may be called
    from any thread. It comes at the first allocation or memory query after a tensor has gone.
    """

    @abstractmethod
    def allocate(self, nbytes: int) -> Any:
        """Return a buffer of at least `nbytes`, with any contents, or raise `OutOfMemoryError`."""

    @abstractmethod
    def free(self, buffer: Any) -> None:
        """Take back a buffer from `allocate`. Work that is already queued may still use it."""

    @abstractmethod
    def upload(self, buffer: Any, offset: int, data: Bytes) -> None:
        """Copy `data` into the buffer. The caller may change `data` as soon as this returns."""

    @abstractmethod
    def download(self, buffer: Any, offset: int, data: Bytes) -> None:
        """Fill `data` from the buffer, after all the work that was queued before."""

    # The rest is optional.

    def start_upload(self, buffer: Any, offset: int, data: Bytes) -> None:
        """Upload without waiting. `data` is the device's to keep: nobody else will change it."""
        self.upload(buffer, offset, data)

    def start_download(self, buffer: Any, offset: int, data: Bytes) -> Callable[[], None]:
        """Download without waiting. Return a function that waits until `data` is filled."""
        self.download(buffer, offset, data)
        return lambda: None

    def start_peer_copy(
        self, buffer: Any, offset: int, source: Any, source_offset: int, nbytes: int
    ) -> bool:
        """Copy from another device's buffer, without the host and without waiting.

        Return False, having done nothing, if that buffer is of a kind that this cannot reach.
        """
        return False

    def reserved(self) -> int | None:
        """Bytes taken from the device, in use or cached. None means just those in use."""
        return None

    def empty_cache(self) -> None:  # noqa: B027 - optional on purpose
        """Give cached blocks back to the device."""

    def address(self, buffer: Any) -> int | None:
        """Where a buffer starts in the address map, if the device has one."""
        return None

    def address_map(self) -> Sequence[Region] | None:
        """The whole address space, in order, if the device knows it."""
        return None

    def set_capacity(self, nbytes: int) -> None:
        """Change how much memory the device has."""
        raise DeviceError("its capacity is fixed")

    def wrap(self, foreign: Any) -> tuple[Any, int]:
        """Return a buffer over memory made elsewhere, and its size. It is never given to `free`."""
        raise DeviceError("it cannot wrap memory that was made elsewhere")

    def expose(self, buffer: Any) -> Bytes:
        """Return a buffer's own bytes, without a copy. Only the host has to."""
        raise DeviceError("the host cannot touch its memory")
