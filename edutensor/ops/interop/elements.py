"""What all checkpoint formats share: elements on their way between a file and a device."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any, TypeAlias

import numpy as np

from edutensor.core import dtypes, launch
from edutensor.core.array import Array, Shape
from edutensor.core.errors import describe
from edutensor.ops import Tensor
from edutensor.ops.errors import check_has_values
from edutensor.ops.host_data import WIDENED
from edutensor.ops.host_room import room_for
from edutensor.ops.interop.storages import UntypedStorage
from edutensor.plugin import DeviceError
from edutensor.plugin.dtypes import numpy_dtype
from edutensor.registry import Device, DeviceLike, get_default_device, host
from edutensor.registry.handle import present

File: TypeAlias = str | os.PathLike[str] | IO[bytes]
MapLocation: TypeAlias = (
    DeviceLike | Mapping[str, DeviceLike] | Callable[[UntypedStorage, str], Any] | None
)

_CHUNK = 2**18  # elements that are read at a time


class CheckpointError(ValueError, RuntimeError):
    """A file is not a checkpoint that we can read. PyTorch raises a RuntimeError for that."""


def damaged(label: str, reason: object) -> CheckpointError:
    return CheckpointError(
        f"{label} starts as a checkpoint does, but is cut off or damaged ({reason!s:.200}). If it "
        "is a copy or a download, get it again."
    )


def bytes_of(x: Array) -> memoryview:
    """The elements, row after row. For a contiguous array on the host this is no copy."""
    check_has_values(x)
    with room_for(x.size, 0 if x.geometry.is_contiguous else x.dtype.itemsize):
        values = np.asarray(launch.download(x, "save"), order="C")
    return values.reshape(-1).view(np.uint8).data


def read_array(
    label: str, file: IO[bytes], shape: Shape, dtype: str, device: Device, swap: bool = False
) -> Array:
    """The file's next elements, in new memory on the device. `swap` is for big-endian ones."""
    out = Array.empty(shape, dtypes.BY_NAME[WIDENED.get(dtype, dtype)], device)
    if device.kind == "meta":
        return out
    is_here = device is host()
    values = launch.download(out, "load") if is_here else np.empty(out.shape, out.dtype.numpy)
    # Bools are read as bytes, so that any byte but 0 becomes a proper True.
    stored = numpy_dtype("uint8" if dtype == "bool" else dtype)
    flat = values.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        chunk = flat[start : start + _CHUNK]
        if len(data := file.read(size := chunk.size * stored.itemsize)) < size:
            raise CheckpointError(f"{label} was cut off while it was being read.")
        if swap:
            data = np.frombuffer(data, f"u{stored.itemsize}").byteswap().tobytes()
        chunk[:] = np.frombuffer(data, stored)
    return out if is_here else launch.upload_into(out, values, "load")


class Placer:
    """Puts what is read where `map_location` says, or else where it was saved from."""

    def __init__(self, label: str, map_location: MapLocation) -> None:
        is_rule = (
            map_location is None or isinstance(map_location, Mapping) or callable(map_location)
        )
        self._label = label
        self._rule: Any = map_location if is_rule else Device(map_location)  # type: ignore[arg-type]

    def __call__(self, read: Callable[[Device], Array], saved_from: str | None) -> Array:
        if not callable(self._rule):
            return read(self._device(saved_from))
        array = read(host())
        moved = self._rule(UntypedStorage(array), saved_from or "cpu")
        if moved is None:
            return Tensor(array).to(self._device(saved_from))._array
        if not isinstance(moved, UntypedStorage) or len(moved) != array.storage.nbytes():
            raise TypeError(
                f"map_location returned {describe(moved)}. Return the storage that it was given, "
                "or storage.to(device=...), or pass the device itself as map_location."
            )
        return Array(moved._elements.storage, array.geometry)

    def _device(self, saved_from: str | None) -> Device:
        if isinstance(self._rule, Device):
            return self._rule
        for source, target in self._rule.items() if isinstance(self._rule, Mapping) else ():
            if _is_same(source, saved_from or "cpu"):
                return Device(target)
        try:
            return get_default_device() if saved_from is None else present(saved_from)
        except DeviceError as error:
            raise type(error)(
                f"{self._label} was saved from {saved_from}, which cannot be used here. Choose a "
                f"device, as in load(path, map_location='cpu').\n{error}"
            ) from None


def _is_same(a: str, b: str) -> bool:
    with suppress(DeviceError):
        return a == b or Device(a) is Device(b)
    return False
