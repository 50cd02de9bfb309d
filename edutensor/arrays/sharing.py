"""Memory that code outside edutensor can reach: imported from numpy, or handed out to it.

Such code counts no versions, so it could change a value that was saved for backward, unseen. While
a block is shared, backward saves a copy. A block that is shared after it was saved gets a checksum.
"""

import weakref
import zlib
from typing import Any

from edutensor.arrays.storage import Storage
from edutensor.events.observer import listener
from edutensor.registry import Device


class Sharing:
    """Who else can reach a storage's memory."""

    imported = False  # the memory is somebody else's, and is not in `memory_stats`
    readonly = False
    owner: object = None  # keeps imported memory alive
    checksum: int | None = None

    def __init__(self) -> None:
        self.exports: list[weakref.ref[Any]] = []

    @property
    def is_open(self) -> bool:
        """Whether outside code can write to the memory now."""
        while self.exports and self.exports[-1]() is None:
            self.exports.pop()
        return self.imported or bool(self.exports)

    def notice_writes(self, storage: Storage) -> None:
        """If the bytes have changed since the checksum was taken, count that as a write."""
        if self.checksum is not None:
            now = _checksum(storage)
            if now != self.checksum:
                storage.version, storage._changed_at = storage.version + 1, None
            self.checksum = now if self.is_open and self.exports else None


def _checksum(storage: Storage) -> int:
    return zlib.crc32(storage.device.backend.allocator.expose(storage.buffer).data)


def sharing_of(storage: Storage) -> Sharing:
    """A storage's `Sharing`, which is made on first use."""
    if storage._sharing is None:
        storage._sharing = Sharing()
    return storage._sharing


def is_shared(storage: Storage) -> bool:
    return storage._sharing is not None and storage._sharing.is_open


def is_imported(storage: Storage) -> bool:
    return storage._sharing is not None and storage._sharing.imported


def is_readonly(storage: Storage) -> bool:
    return storage._sharing is not None and storage._sharing.readonly


def may_be_same_memory(a: Storage, b: Storage) -> bool:
    """Whether two storages can lie over the same bytes, as after `from_numpy(x.numpy())`."""
    if a.device.type == "cpu":
        return is_shared(a) and is_shared(b)
    return is_imported(a) or is_imported(b)  # a plugin can hand a buffer out without our knowing


def export(storage: Storage, owner: object) -> None:
    """Note that numpy can reach a host storage for as long as `owner` lives."""
    sharing = sharing_of(storage)
    if not sharing.is_open or len(sharing.exports).bit_count() == 1:  # now and then, tidy up
        sharing.exports = [each for each in sharing.exports if each() is not None]
    sharing.exports.append(weakref.ref(owner))
    if sharing.checksum is None and storage._was_saved and storage._nbytes:
        sharing.checksum = _checksum(storage)


def adopt(
    device: Device,
    buffer: Any,
    nbytes: int,
    owner: object,
    readonly: bool,
    kind: type[Storage] = Storage,
) -> Storage:
    """A storage over memory that belongs to `owner`."""
    storage = kind(device, buffer, nbytes, None)
    sharing = sharing_of(storage)
    sharing.imported, sharing.owner, sharing.readonly = True, owner, readonly
    if observer := listener.observer:
        observer.allocated(storage)
    return storage
