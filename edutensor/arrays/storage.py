"""A storage is one block of a device's memory. It knows nothing of shapes or dtypes.

Any number of arrays may share a storage. Python counts the references to it, so the block goes
back to its device at the very moment that the last of them goes.
"""

import itertools
import zlib
from collections.abc import Callable
from typing import Any

from edutensor.arrays import errors
from edutensor.events.observer import listener
from edutensor.events.position import Position, caller
from edutensor.plugin import OutOfMemoryError
from edutensor.registry import Device

serials = itertools.count()


class Storage:
    """A block, its size, its device, and a deleter that runs once, when the last view goes."""

    def __init__(
        self, device: Device, buffer: Any, nbytes: int, deleter: Callable[[Any], object] | None
    ) -> None:
        self.device = device
        self.version = 0
        """How many times the block has been written in place."""
        self._buffer = buffer
        self._nbytes = nbytes
        self._deleter = deleter
        self._serial = next(serials)
        self._changed_at: Position | None = None
        self._imported = False  # the memory is somebody else's, and is not in `memory_stats`
        self._readonly = False
        self._exports = 0  # how many numpy arrays look at it
        self._was_saved = False
        self._checksum: int | None = None  # of a saved block, while numpy can write to it
        self._arriving: Callable[[], None] | None = None  # waits for a download under way

    def nbytes(self) -> int:
        """The size of the block."""
        return self._nbytes

    @property
    def buffer(self) -> Any:
        """The block, as the device's allocator knows it. None if the size is 0."""
        if self._arriving:
            self._arriving()
            self._arriving = None
        return self._buffer

    @property
    def _is_shared(self) -> bool:
        """Whether code outside edutensor can write to the block, which no version would count."""
        return self._imported or self._exports > 0

    def _note_write(self) -> None:
        """Count a write, so that a value that was saved for backward can tell that it is stale."""
        if self._readonly:
            raise errors.read_only()
        self.version += 1
        self._changed_at, self._checksum = caller(), None  # what was saved is stale anyway

    def _notice_foreign_writes(self, start: bool = False) -> None:
        """numpy counts no versions, so a saved block that it gets is watched by a checksum."""
        if self._checksum is not None or (start and self._was_saved and self._nbytes):
            now = zlib.crc32(self.device.backend.allocator.expose(self.buffer).data)
            if self._checksum not in (None, now):
                self.version, self._changed_at = self.version + 1, None
            self._checksum = now if self._exports else None

    def __repr__(self) -> str:
        return f"<storage of {self._nbytes} bytes on {self.device}, version {self.version}>"

    def __del__(self) -> None:
        if self._imported:
            self._buffer = None  # our hold on it ends first: an mmap cannot be closed while in use
        else:
            self.device._allocated -= self._nbytes
        if self._deleter:
            self._deleter(self.buffer)
        listener.observer.freed(self)


def allocate(device: Device, nbytes: int) -> Storage:
    """A new storage, with whatever bytes the block happened to hold."""
    allocator = device.backend.allocator
    try:
        if device._capacity is not None and nbytes > device._capacity:
            raise OutOfMemoryError("That is more than the whole device.")
        buffer = allocator.allocate(nbytes) if nbytes else None
    except OutOfMemoryError as reason:
        listener.observer.refused(device, nbytes)
        raise errors.out_of_memory(device, nbytes, reason) from None
    storage = Storage(device, buffer, nbytes, allocator.free if nbytes else None)
    device._allocated += nbytes
    if device._allocated > device._peak:
        device._peak = device._allocated
    listener.observer.allocated(storage)
    return storage


def adopt(
    device: Device, buffer: Any, nbytes: int, deleter: Callable[[Any], object], readonly: bool
) -> Storage:
    """A storage over memory that somebody else allocated."""
    storage = Storage(device, buffer, nbytes, deleter)
    storage._imported, storage._readonly = True, readonly
    listener.observer.allocated(storage)
    return storage
