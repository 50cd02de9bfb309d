"""A download that does not block: the host goes on, and waits only when it first uses the bytes."""

import weakref
from collections.abc import Callable
from typing import Any

from edutensor.arrays.storage import Storage, blocks
from edutensor.events.observer import listener
from edutensor.registry import Device


class _Download:
    """Holds the memory that a device is writing to, even if the storage goes first."""

    def __init__(self, memory: Any, finish: Callable[[], None], origin: Device, cause: str) -> None:
        self.memory, self.finish, self.origin, self.cause = memory, finish, origin, cause

    def wait(self) -> None:
        if observer := listener.observer:
            observer.wait(self.finish, self.origin, self.cause)
        else:
            self.finish()


class Arriving(Storage):
    """A storage that turns back into a plain one, by waiting, when its buffer is first read."""

    _download: _Download

    @property
    def buffer(self) -> Any:
        self._download.wait()
        _when_gone(self, None, None)
        del self._download
        self.__class__ = Storage  # type: ignore[assignment]
        return self.buffer


def _when_gone(storage: Storage, argument: Any, deleter: Callable[[Any], object] | None) -> None:
    key = weakref.ref(storage)
    blocks[key] = (*blocks[key][:3], argument, deleter)


def arrive_later(storage: Storage, finish: Callable[[], None], origin: Device, cause: str) -> None:
    """Mark a host storage as being filled. `finish` waits until it is."""
    download = _Download(storage.buffer, finish, origin, cause)
    _when_gone(storage, download, _Download.wait)
    vars(storage)["_download"], storage.__class__ = download, Arriving
