"""An array is a way to read a storage: a dtype, a shape, strides and an offset.

Element `[i, j]` is number `offset + i * strides[0] + j * strides[1]` of the storage. Transposing,
slicing, broadcasting and most reshaping only change these numbers. The result is a view: a new
array that shares the storage. Nothing in this file reads or writes an element.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

from edutensor.core import errors
from edutensor.core.dtypes import DType
from edutensor.core.storage import Storage
from edutensor.plugin import View
from edutensor.registry import Device

Shape: TypeAlias = tuple[int, ...]


class Geometry:
    """A dtype, a shape and strides. Without strides, the elements lie row after row."""

    def __init__(self, dtype: DType, shape: Shape, strides: Shape | None = None) -> None:
        self.dtype, self.shape = dtype, tuple(map(int, shape))
        self.strides = tuple(map(int, contiguous_strides(shape) if strides is None else strides))
        self.size = math.prod(self.shape)
        self.nbytes = self.size * dtype.itemsize
        self.is_contiguous = is_contiguous(shape, self.strides)


# A training loop meets the same few geometries in every step, so each is made once and shared.
geometry_of = lru_cache(maxsize=4096)(Geometry)


class Array:
    """Numbers on a device, with no history. Its fields never change."""

    def __init__(self, storage: Storage, geometry: Geometry, offset: int = 0) -> None:
        # A kernel gets the array as a `View`. This is `View(*fields)`, but takes half the time.
        fields = storage.buffer, geometry.dtype.numpy, geometry.shape, geometry.strides, offset
        self.view = tuple.__new__(View, fields)
        self.storage, self.device, self.offset = storage, storage.device, offset
        self.geometry, self.dtype, self.size = geometry, geometry.dtype, geometry.size
        self.shape, self.strides = geometry.shape, geometry.strides

    @staticmethod
    def empty(shape: Shape, dtype: DType, device: Device) -> Array:
        """A contiguous array on a new storage, with no values yet."""
        geometry = geometry_of(dtype, shape)
        if dtype.name not in device.backend.description.dtypes:
            raise errors.unsupported_dtype(dtype, device)
        return Array(Storage(device, geometry.nbytes), geometry)

    def restride(self, shape: Shape, strides: Shape, shift: int = 0) -> Array:
        """Any other view of the storage, starting `shift` elements further on."""
        return Array(self.storage, geometry_of(self.dtype, shape, strides), self.offset + shift)

    def permute(self, order: Sequence[int]) -> Array:
        """The view whose axis n is axis `order[n]` of this array."""
        shape = tuple(self.shape[axis] for axis in order)
        return self.restride(shape, tuple(self.strides[axis] for axis in order))

    def expand(self, shape: Shape) -> Array:
        """The view that is broadcast to a larger shape."""
        if shape == self.shape:
            return self
        return self.restride(shape, broadcast_strides(self.shape, self.strides, shape))

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> Array:
        """The view of `length` positions along an axis: `start`, `start + step`, and so on."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis] = length
        strides[axis] *= step
        return self.restride(tuple(shape), tuple(strides), start * self.strides[axis])

    def begin_write(self, where: errors.Position) -> None:
        """Count a write in place, so that a node which has saved the old values can tell."""
        if not self.geometry.is_contiguous and may_overlap(self.shape, self.strides):
            raise errors.overlapping_write(self)
        self.storage.version += 1
        self.storage._changed_at = where


def contiguous_strides(shape: Shape) -> Shape:
    """The strides that lay the elements out row after row: (12, 4, 1) for the shape (2, 3, 4)."""
    sizes = [max(size, 1) for size in shape]
    return tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(shape)))


def is_contiguous(shape: Shape, strides: Shape) -> bool:
    """Whether the elements lie row after row. The stride of an axis of size 1 is never used."""
    axes = zip(shape, strides, contiguous_strides(shape), strict=True)
    return 0 in shape or all(size == 1 or stride == wanted for size, stride, wanted in axes)


@lru_cache(maxsize=4096)
def broadcast_shapes(*shapes: Shape) -> Shape:
    """Align the shapes at the right. In each column, a size of 1 stretches to match the others."""
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(sizes) > 1:
            raise errors.no_broadcast(shapes, axis)
        result.append(sizes.pop() if sizes else 1)
    return tuple(result)


@lru_cache(maxsize=4096)
def stretches_to(shape: Shape, target: Shape) -> bool:
    """Whether broadcasting alone can turn `shape` into `target`."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


@lru_cache(maxsize=4096)
def broadcast_strides(shape: Shape, strides: Shape, target: Shape) -> Shape:
    """A new or stretched axis gets stride 0: every step along it reads the same element."""
    if not stretches_to(shape, target):
        raise errors.no_stretch(shape, target)
    added = len(target) - len(shape)
    kept = zip(shape, strides, target[added:], strict=True)
    return (0,) * added + tuple(stride if size == wanted else 0 for size, stride, wanted in kept)


@lru_cache(maxsize=4096)
def reshaped_strides(shape: Shape, strides: Shape, target: Shape) -> Shape | None:
    """The strides that show the same elements in another shape, or None if that takes a copy."""
    if math.prod(shape) != math.prod(target):
        raise errors.bad_reshape(shape, target)
    if is_contiguous(shape, strides):
        return contiguous_strides(target)
    # Going from the right, merge old axes into a run of evenly spaced elements, and cut the new
    # axes from that run. An axis can join the run only if its stride continues the spacing.
    old_axes = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size != 1]
    result, run_length, spacing = [], 1, 1
    for new_size in reversed(target):
        while run_length % new_size:
            size, stride = old_axes.pop()
            if run_length == 1:
                spacing = stride
            elif stride != run_length * spacing:
                return None
            run_length *= size
        result.append(spacing)
        run_length //= new_size
        spacing *= new_size
    return tuple(reversed(result))


def may_overlap(shape: Shape, strides: Shape) -> bool:
    """Whether two elements may share an address, as after `expand`."""
    reach = 0  # how far the axes with smaller strides get from the first element
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride <= reach:
            return 0 not in shape
        reach += stride * (size - 1)
    return False


def axis_of(dim: int, ndim: int) -> int:
    """The axis that `dim` names, where -1 is the last. As in PyTorch, 0-d counts as 1-d here."""
    count = max(ndim, 1)
    if isinstance(dim, bool) or not -count <= operator.index(dim) < count:
        raise errors.bad_dim(dim, count)
    return operator.index(dim) % count


def axes_of(dim: int | Sequence[int] | None, ndim: int) -> Shape:
    """The axes that one `dim` or several name, in order. None names them all, and so does `()`."""
    if dim is None:
        return tuple(range(ndim))
    axes = sorted(axis_of(one, ndim) for one in (dim if isinstance(dim, Sequence) else [dim]))
    if len(set(axes)) < len(axes):
        raise errors.repeated_dim(dim)
    return tuple(axes) if axes and ndim else tuple(range(ndim))
