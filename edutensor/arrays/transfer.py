"""Moves values between devices. Each transfer is reported with the reason that it ran.

An allocator can only upload from the host and download to it, and only flat stretches of bytes. So
a strided array is compacted first, and a move between two accelerators passes through the host,
unless it need not block and the two can reach each other.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.arrays import dtypes, launch, sharing
from edutensor.arrays.array import Array
from edutensor.arrays.arriving import arrive_later
from edutensor.arrays.storage import Storage
from edutensor.events.observer import capturing, listener
from edutensor.plugin import Bytes
from edutensor.registry import Device, host


def _bytes_of(values: NDArray[Any]) -> Bytes:
    return values.reshape(-1).view(np.uint8)


def _outgoing(data: Bytes, out: Array) -> Bytes:
    """To numpy any byte but 0 is True, and Pillow writes 255. A device gets only 0 and 1."""
    return _bytes_of(data != 0) if out.dtype is dtypes.bool_ else data


def _in_place(x: Array) -> NDArray[Any]:
    """A numpy array over a host array's own memory. It does not keep the storage alive."""
    if 0 in x.shape:
        return np.empty(x.shape, x.dtype.numpy)
    size, memory = x.dtype.itemsize, x.device.backend.allocator.expose(x.storage.buffer)
    return np.ndarray(
        x.shape, x.dtype.numpy, memory, x.offset * size, [s * size for s in x.strides]
    )


def wait(device: Device, cause: str) -> None:
    """Hold the host until a device has emptied its queue."""
    if device is host():
        return
    if observer := listener.observer:
        observer.wait(device.backend.queue.synchronize, device, cause)
    else:
        device.backend.queue.synchronize()


def _carry(run: Callable[[], None], source: Any, target: Any, cause: str, blocking: bool) -> None:
    if observer := listener.observer:
        observer.copy(run, source, target, cause, blocking)
    else:
        run()


def upload(values: NDArray[Any], device: Device, cause: str) -> Array:
    """Copy a numpy array, whose dtype is one of ours, to a device."""
    out = Array.empty(values.shape, dtypes.BY_NAME[values.dtype.name], device)
    return upload_into(out, values, cause)


def upload_into(out: Array, values: NDArray[Any], cause: str, blocking: bool = True) -> Array:
    """Fill a new array from a numpy array of its shape. Unless it blocks, it keeps that array."""
    if tracer := capturing():
        tracer.uploading(out, values)
    if out.device is host():
        _in_place(out)[...] = values
    elif values.size:
        data = _outgoing(_bytes_of(np.ascontiguousarray(values, out.dtype.numpy)), out)
        _carry(partial(_send, out, data, blocking), values, out, cause, blocking)
    return out


def download(x: Array, cause: str) -> NDArray[Any]:
    """An array's values, to be read at once. On the host this is no copy."""
    if tracer := capturing():
        tracer.reading(cause)
    if x.device is host() or 0 in x.shape:
        return _in_place(x)
    x, values = launch.contiguous(x, cause), np.empty(x.shape, x.dtype.numpy)
    wait(x.device, cause)
    _carry(partial(_fetch, x, _bytes_of(values)), x, values, cause, True)
    return values


def _send(out: Array, data: Bytes, blocking: bool) -> None:
    allocator = out.device.backend.allocator
    send = allocator.upload if blocking else allocator.start_upload
    send(out.storage.buffer, out.offset * out.dtype.itemsize, data)


def _fetch(x: Array, data: Bytes) -> None:
    x.device.backend.allocator.download(x.storage.buffer, x.offset * x.dtype.itemsize, data)


def move(x: Array, device: Device, cause: str, blocking: bool = True) -> Array:
    """A contiguous copy of an array on another device."""
    if x.device is device:
        return x
    return move_into(Array.empty(x.shape, x.dtype, device), x, cause, blocking)


def move_into(out: Array, x: Array, cause: str, blocking: bool) -> Array:
    if out.size:
        x, device = launch.contiguous(x, cause), out.device
        if x.device is not host() and blocking:
            wait(x.device, cause)
        step = _move_down if device is host() else _move_up
        _carry(partial(step, x, out, cause, blocking), x, out, cause, blocking)
    return out


def _move_up(x: Array, out: Array, cause: str, blocking: bool) -> None:
    if not blocking and x.device is not host():
        size = out.dtype.itemsize
        places = out.storage.buffer, out.offset * size, x.storage.buffer, x.offset * size
        if out.device.backend.allocator.start_peer_copy(*places, out.size * size):
            return
        wait(x.device, cause)
    if x.device is host() and blocking:
        data = _bytes_of(_in_place(x))
    else:  # a staging copy, so that a later write to `x` cannot change what arrives
        data = np.empty(out.size * out.dtype.itemsize, np.uint8)
        _fetch(x, data)
    _send(out, _outgoing(data, out), blocking)


def _move_down(x: Array, out: Array, cause: str, blocking: bool) -> None:
    data = _bytes_of(_in_place(out))
    if blocking:
        return _fetch(x, data)
    start = x.device.backend.allocator.start_download
    finish = start(x.storage.buffer, x.offset * x.dtype.itemsize, data)
    arrive_later(out.storage, finish, x.device, cause)
    return None


class _Export:
    """The owner of a numpy array's memory. It keeps a storage alive for as long as that array."""

    def __init__(self, storage: Storage, values: NDArray[Any]) -> None:
        self.__array_interface__ = values.__array_interface__
        self.storage = storage
        sharing.export(storage, self)


def share(x: Array) -> NDArray[Any]:
    """A numpy array that shares a host array's memory."""
    if tracer := capturing():
        tracer.reading("numpy")
    values = np.asarray(_Export(x.storage, _in_place(x)))
    if sharing.is_readonly(x.storage):
        values.flags.writeable = False
    return values
