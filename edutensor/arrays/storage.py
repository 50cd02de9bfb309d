"""A storage is one block of a device's memory. It knows nothing of shapes or dtypes.

Any number of arrays may share a storage, and Python counts the references to it. When the last one
goes, the block joins a queue, and the next allocation or query gives it back to its device. A
`__del__` could do that at once, but Python throws away an interrupt that lands in a finalizer.
"""

from __future__ import annotations

import itertools
import threading
import warnings
import weakref
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from edutensor.arrays import errors
from edutensor.events.observer import listener
from edutensor.plugin import OutOfMemoryError
from edutensor.registry import Device

if TYPE_CHECKING:
    from edutensor.arrays.sharing import Sharing
    from edutensor.events.position import Position

Deleter: TypeAlias = Callable[[Any], object]

serials = itertools.count()
blocks: dict[weakref.ref[Storage], tuple[int, Device, int, Any, Deleter | None]] = {}
"""What outlasts each allocated storage: its serial, device and size, and what to free, and how."""
_unused: deque[weakref.ref[Storage]] = deque()
_lock = threading.RLock()


class Storage:
    """A block, its size and its device. `deleter` gives the block back after the last view."""

    buffer: Any = None
    """The block, as the device's allocator knows it. None if the size is 0."""
    version = 0
    """How many times the block has been written in place."""
    _changed_at: Position | None = None
    _was_saved = False
    _sharing: Sharing | None = None  # set once the memory is known outside edutensor

    def __init__(self, device: Device, buffer: Any, nbytes: int, deleter: Deleter | None) -> None:
        self.device = device
        self.buffer = buffer
        self._nbytes = nbytes
        self._serial = next(serials)
        if deleter:
            if device.type == "cpu":  # numpy frees it: out of the table, it goes with its storage
                buffer = deleter = None
            block = self._serial, device, nbytes, buffer, deleter
            blocks[weakref.ref(self, _unused.append)] = block
            device._allocated += nbytes

    def nbytes(self) -> int:
        """The size of the block."""
        return self._nbytes

    def __repr__(self) -> str:
        return f"<storage of {self._nbytes} bytes on {self.device}, version {self.version}>"


def allocate(device: Device, nbytes: int) -> Storage:
    """A new storage, with whatever bytes the block happened to hold."""
    if _unused:
        reclaim()
    allocator = device.backend.allocator
    try:
        if device._capacity is not None and nbytes > device._capacity:
            raise OutOfMemoryError("That is more than the whole device.")
        buffer = allocator.allocate(nbytes) if nbytes else None
    except OutOfMemoryError as reason:
        if observer := listener.observer:
            observer.refused(device, nbytes)
        raise errors.out_of_memory(device, nbytes, reason) from None
    storage = Storage(device, buffer, nbytes, allocator.free if nbytes else None)
    if device._allocated > device._peak:
        device._peak = device._allocated
    if observer := listener.observer:
        observer.allocated(storage)
    return storage


def reclaim() -> None:
    """Give back the blocks whose storages have gone, in the order in which they went."""
    with _lock:
        while _unused:
            # Python delivers an interrupt only at a call or a loop, so not between these lines.
            serial, device, nbytes, buffer, deleter = blocks[_unused[0]]
            del blocks[_unused[0]], _unused[0]
            device._allocated -= nbytes
            try:
                if deleter:
                    deleter(buffer)
            except Exception as error:  # the caller asked for something else, and can have it
                warnings.warn(f"{device} could not free a block: {error!r}", stacklevel=2)
            if observer := listener.observer:
                observer.freed(serial)
