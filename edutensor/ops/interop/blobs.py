"""`from_blob`: a tensor over any buffer, with a layout that the caller describes and we check."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from edutensor.autograd.handlers import traced
from edutensor.core import errors
from edutensor.core.array import Array, contiguous_strides, geometry_of
from edutensor.core.dtypes import DTypeLike, as_dtype
from edutensor.ops import Tensor
from edutensor.ops.movement import shape_of, sizes_of
from edutensor.ops.sharing import ImportedStorage, extent
from edutensor.plugin import DeviceError
from edutensor.registry import Device, DeviceLike, host


class _WithDeleter(ImportedStorage):
    """The caller's deleter must run the moment that the last view goes, so it cannot queue."""

    def __del__(self) -> None:
        self.buffer = None  # our hold on it ends first: an mmap cannot be closed while in use
        self._owner()


@traced
def from_blob(
    buffer: Any,
    shape: Sequence[int],
    strides: Sequence[int] | None = None,
    offset: int = 0,
    *,
    dtype: DTypeLike,
    device: DeviceLike | None = None,
    deleter: Callable[[Any], object] | None = None,
) -> Tensor:
    """A tensor that shares a buffer, and keeps it alive. Strides and offset count elements.

    The buffer is host memory, such as a `bytearray` or an `mmap`, or with `device` a buffer of that
    device. `deleter(buffer)` is called once, when the last view goes; not if this call raises.
    """
    kind, place = as_dtype(dtype), host() if device is None else Device(device)
    sizes, offset = shape_of([shape]), operator.index(offset)
    steps = contiguous_strides(sizes) if strides is None else sizes_of([strides])
    if len(steps) != len(sizes):
        raise ValueError(f"The shape {sizes} needs {len(sizes)} strides, not {steps}.")
    if deleter is not None and not callable(deleter):
        raise TypeError(f"deleter must be a function, not {deleter!r}.")
    if kind.name not in place.backend.description.dtypes:
        raise errors.unsupported_dtype(kind, place)
    memory, readonly = _host_bytes(buffer, kind.itemsize) if place is host() else (buffer, False)
    try:
        block, nbytes = place.backend.allocator.wrap(memory)
    except DeviceError as reason:
        raise DeviceError(f"{place} cannot use this buffer: {reason}") from None
    before, after = (0, -1) if 0 in sizes else extent(sizes, steps)
    if offset + before < 0 or (offset + after + 1) * kind.itemsize > nbytes:
        raise ValueError(
            f"Shape {sizes} with strides {steps} and offset {offset} reaches elements "
            f"{offset + before} to {offset + after}, but the buffer's {nbytes} bytes hold "
            f"{nbytes // kind.itemsize} of {kind.name}. "
            "Strides and offset count elements, not bytes."
        )
    if deleter is None:
        adopted = ImportedStorage(place, block, nbytes, buffer, readonly)
    else:
        adopted = _WithDeleter(place, block, nbytes, partial(deleter, buffer), readonly)
    return Tensor(Array(adopted, geometry_of(kind, sizes, steps), offset))


def _host_bytes(buffer: Any, alignment: int) -> tuple[Any, bool]:
    try:
        view = memoryview(buffer)
    except TypeError:
        raise TypeError(
            f"A {type(buffer).__name__} is not host memory. Give bytes, a bytearray, an mmap or an "
            "array, or name the buffer's device with device=."
        ) from None
    if not view.c_contiguous or np.asarray(view).dtype.hasobject:
        raise ValueError("from_blob needs one unbroken stretch of plain bytes. Use from_numpy.")
    memory = np.frombuffer(view, np.uint8)
    if memory.size and memory.ctypes.data % alignment:
        raise ValueError(
            f"The buffer must start at a multiple of {alignment} bytes. Copy it first."
        )
    return memory, view.readonly
