"""A storage is one block of a device's memory. It knows nothing of shapes or dtypes.

Any number of arrays may share a storage, and Python counts the references to it. When the last one
goes, the block joins a queue, and the next allocation or memory query gives it back to its device.
(A `__del__` method would be simpler, but Python ignores a Ctrl-C that arrives inside one, and a
notebook's stop button would then often do nothing.)
"""

from __future__ import annotations

import itertools
import threading
import warnings
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from edutensor.core import errors
from edutensor.core.events import notify, state
from edutensor.plugin import OutOfMemoryError
from edutensor.registry import Device

serials = itertools.count()  # numbers storages and nodes in the order in which they are made

# For each allocated storage, what is needed after it has gone: its serial, device and size, and
# the call that frees its block.
blocks: dict[weakref.ref[Storage], tuple[int, Device, int, Callable[[], None] | None]] = {}
_unused: deque[weakref.ref[Storage]] = deque()
_lock = threading.RLock()


class Storage:
    """A block of memory on a device. A new one holds whatever bytes were there before."""

    buffer: Any = None  # whatever the allocator gives; only its own device looks inside
    version = 0  # counts the writes in place
    _changed_at: errors.Position | None = None  # the user's line that made the latest write
    _was_saved = False  # whether a node has kept these values for backward
    _is_shared = False  # whether numpy can write here too, which `version` would not count

    def __init__(self, device: Device, nbytes: int) -> None:
        self.device, self._nbytes, self._serial = device, nbytes, next(serials)
        if _unused:
            reclaim()
        if nbytes:
            allocator = device.backend.allocator
            try:
                if device._capacity is not None and nbytes > device._capacity:
                    raise OutOfMemoryError("That is more than the whole device.")
                self.buffer = allocator.allocate(nbytes)
            except OutOfMemoryError as reason:
                notify("refused", device, nbytes)
                raise errors.out_of_memory(device, nbytes, reason) from None
            # numpy frees the host's buffers by itself, as soon as nothing refers to them.
            free = None if device.type == "cpu" else partial(allocator.free, self.buffer)
            blocks[weakref.ref(self, _unused.append)] = self._serial, device, nbytes, free
            device._allocated += nbytes
            if device._allocated > device._peak:
                device._peak = device._allocated
        if state.handlers:
            notify("allocated", self)

    def nbytes(self) -> int:
        """The size of the block."""
        return self._nbytes

    def __repr__(self) -> str:
        return f"<storage of {self._nbytes} bytes on {self.device}, version {self.version}>"


def reclaim() -> None:
    """Give back the blocks whose storages have gone, in the order in which they went."""
    while _unused:  # Not inside the `with`: there, a Ctrl-C on Python 3.13.0 can leave it locked.
        with _lock:
            if not _unused:  # another thread was quicker
                return
            # These three lines make no call, so a Ctrl-C cannot leave the count half updated.
            serial, device, nbytes, free = blocks[_unused[0]]
            del blocks[_unused[0]], _unused[0]
            device._allocated -= nbytes
            try:
                if free:
                    free()
            except Exception as error:  # the caller asked for something else, and can still have it
                warnings.warn(f"{device} could not free a block: {error!r}", stacklevel=2)
            if state.handlers:
                notify("freed", serial)
