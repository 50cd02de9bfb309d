"""Transfers that do not block. The host goes on, and waits only when it first uses the bytes."""

import copy
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.core import launch
from edutensor.core.array import Array, Shape, geometry_of
from edutensor.core.events import intercept, notify
from edutensor.core.storage import Storage, blocks
from edutensor.plugin import View
from edutensor.registry import Device, host


def upload_into(out: Array, values: NDArray[Any], cause: str) -> Array:
    """Start to fill a contiguous array from a numpy array, which must not change afterwards."""
    if out.device is host() or not out.size:
        return launch.upload_into(out, values, cause)
    notify("uploading", out, values)
    intercept("copy", partial(_start_upload, values, out), values, out, cause, False)
    return out


def move(x: Array, device: Device, cause: str) -> Array:
    """Start a contiguous copy of an array on another device."""
    out = Array.empty(x.shape, x.dtype, device)
    if out.size:
        x, start = launch.contiguous(x, cause), _move_down if device is host() else _move_up
        intercept("copy", partial(start, x, out, cause), x, out, cause, False)
    return out


def _start_upload(values: NDArray[Any], out: Array) -> None:
    start, data = out.offset * out.dtype.itemsize, launch.to_bytes(values, out.dtype)
    out.device.backend.allocator.start_upload(out.storage.buffer, start, data)


def _move_up(x: Array, out: Array, cause: str) -> None:
    if x.device is not host():
        places = out.storage.buffer, 0, x.storage.buffer, x.offset * x.dtype.itemsize
        if out.device.backend.allocator.start_peer_copy(*places, out.geometry.nbytes):
            return
        launch.wait(x.device, cause)
    # A staging copy, so that a later write to `x` cannot change what arrives.
    _start_upload(launch.fetch(x, np.empty(x.shape, x.dtype.numpy)), out)


def _move_down(x: Array, out: Array, cause: str) -> None:
    memory = launch.as_numpy(out).reshape(-1).view(np.uint8)
    start = x.device.backend.allocator.start_download
    finish = start(x.storage.buffer, x.offset * x.dtype.itemsize, memory)
    # If the storage goes first, `reclaim` waits, and the memory stays until then.
    wait = partial(_wait, finish, x.device, cause, memory)
    _when_gone(out.storage, wait)
    vars(out.storage)["_wait"] = wait
    out.storage.__class__, out.__class__ = ArrivingStorage, _ArrivingArray


def _wait(finish: Callable[[], None], origin: Device, cause: str, memory: object) -> None:
    intercept("wait", finish, origin, cause)


def _when_gone(storage: Storage, call: Callable[[], None] | None) -> None:
    key = weakref.ref(storage)
    blocks[key] = (*blocks[key][:3], call)


class ArrivingStorage(Storage):
    """It turns back into a plain storage, by waiting, when its buffer is first read."""

    @property
    def buffer(self) -> Any:
        vars(self)["_wait"]()
        _when_gone(self, None)
        del vars(self)["_wait"]
        self.__class__ = Storage  # type: ignore[assignment]
        return self.buffer


class _ArrivingArray(Array):
    """An array of such a storage. Making a view does not wait, but launching a kernel does."""

    @property
    def view(self) -> View:  # type: ignore[override]
        return Array(self.storage, self.geometry, self.offset).view

    def restride(self, shape: Shape, strides: Shape, shift: int = 0) -> Array:
        if not isinstance(self.storage, ArrivingStorage):
            return super().restride(shape, strides, shift)
        other, new = copy.copy(self), geometry_of(self.dtype, shape, strides)
        other.geometry, other.offset = new, self.offset + shift
        other.shape, other.strides, other.size = new.shape, new.strides, new.size
        return other
