"""Tensors over memory that numpy, or any DLPack producer, owns. Nothing is copied.

The storage keeps the owner alive. The owner can still write, unseen by any version counter, so
whatever backward needs from such memory is copied when it is saved.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from edutensor.autograd.handlers import traced
from edutensor.core import dtypes, launch
from edutensor.core.array import Array, geometry_of
from edutensor.ops import Tensor
from edutensor.ops.host_data import DataError, as_numpy, not_numbers
from edutensor.ops.sharing import ImportedStorage, extent
from edutensor.plugin import DeviceError, is_float
from edutensor.registry import Device, DeviceLike, host


def _obstacle(values: NDArray[Any]) -> str | None:
    if values.dtype.name not in dtypes.BY_NAME:
        return f"edutensor has no {values.dtype.name}"
    if not values.dtype.isnative:
        return "its byte order is not this machine's"
    if not values.flags.aligned or any(step % values.itemsize for step in values.strides):
        return "its elements are not aligned to their size"
    if isinstance(values, np.ma.MaskedArray):
        return "a tensor has no mask"
    return None


def can_share(values: NDArray[Any]) -> bool:
    return _obstacle(values) is None


def _shared(values: NDArray[Any]) -> Tensor:
    if obstacle := _obstacle(values):
        fix = "Copy it with tensor(array), adding dtype= if need be."
        if isinstance(values, np.ma.MaskedArray):
            fix = "Use array.filled(value) first."
        elif values.dtype.kind not in "biuO" and not is_float(values.dtype):
            fix = not_numbers(values)
        raise DataError(f"This array's memory cannot be shared: {obstacle}. {fix}")
    dtype, steps = (
        dtypes.BY_NAME[values.dtype.name],
        tuple(s // values.itemsize for s in values.strides),
    )
    if not values.size:
        return Tensor(Array.empty(values.shape, dtype, host()))
    # The storage is the whole stretch from the lowest address to the highest, gaps included.
    before, after = extent(values.shape, steps)
    lowest = np.asarray(values)[(*(slice(None, None, -1 if s < 0 else 1) for s in steps), None)]
    stretch = as_strided(
        lowest.view(f"u{dtype.itemsize}"), (after - before + 1,), (dtype.itemsize,)
    )
    buffer, nbytes = host().backend.allocator.wrap(stretch)
    block = ImportedStorage(host(), buffer, nbytes, values, readonly=not values.flags.writeable)
    return Tensor(Array(block, geometry_of(dtype, values.shape, steps), -before))


@traced
def from_numpy(ndarray: NDArray[Any]) -> Tensor:
    """A host tensor that shares a numpy array's memory, with its strides. `tensor` copies."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes an array, not {type(ndarray).__name__}. Use tensor().")
    return _shared(ndarray)


@traced
def frombuffer(buffer: Any, *, dtype: dtypes.DType, count: int = -1, offset: int = 0) -> Tensor:
    """A vector that shares the memory of a `bytearray`, or of any other buffer."""
    return _shared(np.frombuffer(buffer, dtypes.as_dtype(dtype).numpy, count, offset))


class _Capsule:
    """Presents a bare capsule as a producer, which is all that numpy accepts."""

    def __init__(self, capsule: object) -> None:
        self.capsule = capsule

    def __dlpack__(self, **request: object) -> object:
        return self.capsule


@traced
def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Tensor:
    """A tensor from any DLPack producer or capsule. Host memory is shared, unless `copy` is True.

    With `device`, the values are brought there, which takes a copy if they are elsewhere.
    """
    place = None if device is None else Device(device)
    if isinstance(x, Tensor) and not x.requires_grad:
        imported = x.detach()
    else:
        values = _consumed(x, place is not None, copy)
        if copy or (copy is None and place not in (None, host())):  # so widening is allowed
            return Tensor(launch.upload(as_numpy(values), place or host(), "construction"))
        imported = _shared(values)
    if place is None or place is imported.device:
        return imported.clone() if copy else imported
    if copy is False:
        raise CopyNeededError(
            f"Going from {imported.device} to {place} takes a copy. Drop copy=False."
        )
    return imported._convert(place, imported.dtype, "dlpack")


class CopyNeededError(BufferError, ValueError):
    """The array API standard names the first class for producers, and the second for consumers."""


class CapsuleError(BufferError, DeviceError, ValueError):
    """A capsule that cannot be taken."""


def _consumed(x: Any, may_move: bool, copy: bool | None) -> NDArray[Any]:
    is_capsule = type(x).__name__ == "PyCapsule"
    if not is_capsule and not hasattr(x, "__dlpack__"):
        raise TypeError(f"A {type(x).__name__} does not support DLPack. Copy it with tensor(...).")
    producer: Any = _Capsule(x) if is_capsule else x
    is_elsewhere = hasattr(x, "__dlpack_device__") and x.__dlpack_device__()[0] != 1
    try:
        if is_elsewhere and may_move:
            return np.from_dlpack(producer, device="cpu", copy=copy)
        if copy is False:
            with suppress(TypeError):  # a producer from before DLPack 1.0 takes no such request
                return np.from_dlpack(producer, copy=False)
        return np.from_dlpack(producer)
    except (BufferError, RuntimeError, ValueError) as error:
        if is_capsule and "used_" in repr(x):
            raise CapsuleError(
                "This capsule has been consumed, and works once. Export again."
            ) from None
        fix = "Pass device='cpu' for a copy." if is_elsewhere and not may_move else ""
        raise CapsuleError(
            f"This data cannot be imported through DLPack: {error} {fix}".strip()
        ) from error
