"""An array is a way to read a storage: a dtype, a shape, strides and an offset.

Element `[i, j]` is number `offset + i * strides[0] + j * strides[1]` of the storage. An array's
fields never change; a method returns a new array that shares the storage.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from edutensor.arrays import errors, strides
from edutensor.arrays.dtypes import DType
from edutensor.arrays.storage import Storage, allocate
from edutensor.arrays.strides import Shape
from edutensor.events.position import caller
from edutensor.plugin import View
from edutensor.registry import Device


class Array:
    """Numbers on a device, with no history."""

    __slots__ = ("_view", "device", "dtype", "offset", "shape", "storage", "strides")

    def __init__(
        self, storage: Storage, dtype: DType, shape: Shape, strides: Shape, offset: int
    ) -> None:
        self.storage = storage
        self.device = storage.device
        self.dtype = dtype
        self.shape = shape
        self.strides = strides
        self.offset = offset
        self._view: View | None = None

    @staticmethod
    def empty(shape: Shape, dtype: DType, device: Device) -> Array:
        """A contiguous array on a new storage, with no values yet."""
        if dtype.name not in device.backend.description.dtypes:
            raise errors.unsupported_dtype(dtype, device)
        storage = allocate(device, math.prod(shape) * dtype.itemsize)
        return Array(storage, dtype, shape, strides.contiguous_strides(shape), 0)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return strides.is_contiguous(self.shape, self.strides)

    def restride(self, shape: Shape, steps: Shape, shift: int = 0) -> Array:
        """Any other view of the storage, starting `shift` elements further on."""
        return Array(self.storage, self.dtype, shape, steps, self.offset + shift)

    def permute(self, order: Sequence[int]) -> Array:
        shape, steps = [self.shape[axis] for axis in order], [self.strides[axis] for axis in order]
        return self.restride(tuple(shape), tuple(steps))

    def with_last(self, axes: Shape) -> Array:
        """Move axes to the end, which is where kernels reduce, gather and scatter."""
        if axes == tuple(range(len(self.shape) - len(axes), len(self.shape))):
            return self
        return self.permute([*(a for a in range(len(self.shape)) if a not in axes), *axes])

    def expand(self, shape: Shape) -> Array:
        if shape == self.shape:
            return self
        return self.restride(shape, strides.broadcast_strides(self.shape, self.strides, shape))

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> Array:
        """`length` of the positions along an axis: `start`, `start + step`, and so on."""
        shape, steps = list(self.shape), list(self.strides)
        shape[axis], steps[axis] = length, steps[axis] * step
        return self.restride(tuple(shape), tuple(steps), start * self.strides[axis])

    def view(self) -> View:
        """The array as a kernel gets it."""
        if self._view is None:
            buffer = self.storage.buffer
            self._view = View(buffer, self.dtype.numpy, self.shape, self.strides, self.offset)
        return self._view

    def begin_write(self) -> None:
        """Count a write, so that a value that was saved for backward can tell that it is stale."""
        storage = self.storage
        if strides.may_overlap(self.shape, self.strides):
            raise errors.overlapping_write(self)
        if sharing := storage._sharing:
            if sharing.readonly:
                raise errors.read_only()
            sharing.checksum = None  # what was saved is stale anyway
        storage.version += 1
        storage._changed_at = caller()
