"""Memory that code outside edutensor can reach: imported from numpy, or handed out to it.

Such code counts no versions, so it could change a value that was saved for backward, unseen. While
a block is shared, backward saves a copy. A block that is shared after it was saved gets a checksum.
"""

import weakref
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.core import dtypes, launch
from edutensor.core.array import Array, Shape
from edutensor.core.events import notify
from edutensor.core.storage import Storage, serials
from edutensor.registry import Device


class SharedStorage(Storage):
    """What a storage turns into once its memory is known outside, or is read-only."""

    _readonly, _writes = False, 0
    _exports: tuple[weakref.ref[Any], ...] | list[weakref.ref[Any]] = ()
    _checksum: int | None = None

    @property
    def _is_shared(self) -> bool:  # type: ignore[override]
        return any(export() for export in reversed(self._exports))

    @property
    def version(self) -> int:
        """Bytes that have changed since the checksum was taken count as a write."""
        if self._checksum is not None:
            now = self._sum_of_bytes()
            if now != self._checksum:
                self._writes, self._changed_at = self._writes + 1, None
            self._checksum = now if any(export() for export in self._exports) else None
        return self._writes

    @version.setter
    def version(self, version: int) -> None:
        """Every write begins by raising the version."""
        if self._readonly:
            raise RuntimeError(
                "This tensor cannot be written: it shares memory that its owner marked read-only. "
                "Write to a copy, from .clone()."
            )
        self._writes, self._checksum = version, None  # what was saved is stale anyway

    def _sum_of_bytes(self) -> int:
        return zlib.crc32(self.device.backend.allocator.expose(self.buffer).data)


class ImportedStorage(SharedStorage):
    """A storage over memory that belongs to `owner`. It is not counted in `memory_stats`."""

    _is_shared = True

    def __init__(self, device: Device, buffer: Any, nbytes: int, owner: Any, readonly: bool):
        self.device, self._nbytes, self._serial = device, nbytes, next(serials)
        self.buffer, self._owner, self._readonly = buffer, owner, readonly
        notify("allocated", self)


def _as_shared(storage: Storage) -> SharedStorage:
    if not isinstance(storage, SharedStorage):
        storage.buffer  # noqa: B018  (a download that is under way must arrive first)
        vars(storage)["_writes"], storage.__class__ = storage.version, SharedStorage
    return storage  # type: ignore[return-value]


def make_readonly(storage: Storage) -> None:
    _as_shared(storage)._readonly = True


def is_readonly(storage: Storage) -> bool:
    return isinstance(storage, SharedStorage) and storage._readonly


def may_be_same_memory(a: Storage, b: Storage) -> bool:
    """Whether two storages can lie over the same bytes, as after `from_numpy(x.numpy())`."""
    if a.device.type == "cpu":
        return a._is_shared and b._is_shared
    return a._is_shared or b._is_shared  # a plugin can hand a buffer out without our knowing


class _Export:
    """The owner of a numpy array's memory. It keeps a storage alive for as long as that array."""

    def __init__(self, storage: SharedStorage, values: NDArray[Any]) -> None:
        self.__array_interface__, self.storage = values.__array_interface__, storage
        exports = storage._exports
        if not isinstance(exports, list) or len(exports).bit_count() == 1:  # tidy up now and then
            exports = storage._exports = [each for each in exports if each()]
        exports.append(weakref.ref(self))
        if storage._checksum is None and storage._was_saved and storage._nbytes:
            storage._checksum = storage._sum_of_bytes()


def share(x: Array) -> NDArray[Any]:
    """A numpy array that shares a host array's memory."""
    values = launch.download(x, "numpy")
    values = np.asarray(_Export(_as_shared(x.storage), values))
    if x.dtype is dtypes.bfloat16:  # which the array interface has no code for
        values = values.view(x.dtype.numpy)
    if is_readonly(x.storage):
        values.flags.writeable = False
    return values


def extent(shape: Shape, strides: Shape) -> tuple[int, int]:
    """How far before and after its first element a view reaches, in elements."""
    reaches = [(n - 1) * step for n, step in zip(shape, strides, strict=True)]
    return sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
