"""`x[key]`. Numbers, slices and None give a view. Index arrays and masks then gather from it.

Where several axes have an index array, the axes are merged and so are their indices. That way a
single gather kernel serves.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from edutensor.autograd.handlers import traced
from edutensor.core import dtypes, launch
from edutensor.core.array import Array, Shape, broadcast_shapes
from edutensor.ops import Tensor, errors, is_tensor
from edutensor.ops.gathering import GATHER, SCATTER, checked
from edutensor.ops.host_data import as_numpy
from edutensor.ops.movement import SLICE
from edutensor.ops.operands import Operand, as_operand, uploaded_indices
from edutensor.ops.subclasses import overridable
from edutensor.ops.writing import assign
from edutensor.plugin import is_float
from edutensor.registry import host


class Slices(NamedTuple):
    """The basic part of a key: for each axis a number or a slice, with None for a new axis."""

    items: tuple[int | slice | None, ...]

    def __call__(self, x: Array) -> Array:
        shape, steps, shift = [], [], 0
        axes = zip(x.shape, x.strides, strict=True)
        for item in self.items:
            size, stride = (1, 1) if item is None else next(axes)
            if isinstance(item, int):
                shift += item % size * stride
            else:
                chosen = range(size)[item or slice(None)]
                shift += chosen.start * stride if chosen else 0
                shape.append(len(chosen))
                steps.append(chosen.step * stride)
        return x.restride(tuple(shape), tuple(steps), shift)


def _item(item: Any, x: Tensor) -> Any:
    """One item of a key as a number, a slice, None, `...`, a numpy array or a tensor beside `x`."""
    if item is None or item is ... or isinstance(item, slice) or type(item) is int:
        return item
    if is_tensor(item) and item.device not in (x.device, host()):
        raise errors.index_elsewhere(item, x)
    if is_tensor(item) and item.device is x.device and item.ndim and item.dtype is not dtypes.bool_:
        return item
    if is_tensor(item):
        errors.check_has_values(item)
        values = launch.download(item._array, "mask" if item.ndim else "index")
    else:
        values = as_numpy(item)
    if is_float(values.dtype) and not values.size:
        return values.astype(np.int64)
    if is_float(values.dtype) or (values.dtype == np.uint8 and values.ndim):
        raise errors.not_indices(dtypes.BY_NAME[values.dtype.name])
    return values if values.ndim or values.dtype == bool else operator.index(values[()])


def _is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype == bool


def _axes_used(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return int(item.ndim) if _is_mask(item) else 1


def _spelled_out(x: Tensor, key: Any) -> list[Any]:
    """The items of a key, with `...` and the axes that it leaves out written as `:`."""
    if isinstance(key, list) and len(key) <= x.ndim and not all(map(np.isscalar, key)):
        raise errors.ambiguous_list()
    items = [_item(item, x) for item in (key if isinstance(key, tuple) else (key,))]
    used = sum(map(_axes_used, items))
    dots = [n for n, item in enumerate(items) if item is ...] or [len(items)]
    if used > x.ndim or len(dots) > 1:
        raise errors.too_many_indices(x, used)
    items[dots[0] : dots[0] + 1] = [slice(None)] * (x.ndim - used)
    return items


def _parse(x: Tensor, key: Any) -> tuple[Slices, dict[int, Tensor]]:
    """Split a key into its basic part, and index arrays for axes of the view that this gives."""
    basic: list[int | slice | None] = []
    arrays: dict[int, Tensor] = {}
    axis = 0
    for item in _spelled_out(x, key):
        place = sum(not isinstance(earlier, int) for earlier in basic)  # its axis in the view
        if _is_mask(item):
            if item.shape != x.shape[axis : axis + item.ndim]:
                raise errors.wrong_mask(item.shape, x, axis)
            for n, places in enumerate(np.nonzero(np.atleast_1d(item))):
                arrays[place + n] = uploaded_indices(places, x, "mask")
                basic.append(slice(None) if item.ndim else None)
        elif isinstance(item, np.ndarray):
            arrays[place] = uploaded_indices(_within(item, x.shape[axis], axis), x, "host index")
            basic.append(slice(None))
        elif is_tensor(item):
            arrays[place] = checked(item, x.shape[axis], axis, wraps=True)
            basic.append(slice(None))
        elif isinstance(item, slice):
            bounds = (item.start, item.stop, item.step)
            basic.append(slice(*(n if n is None else operator.index(n) for n in bounds)))
        else:
            basic.append(None if item is None else _within(item, x.shape[axis], axis))
        axis += _axes_used(item)
    return Slices(tuple(basic)), arrays


def _within(index: Any, size: int, axis: int) -> Any:
    """Check indices that are on the host, and count the negative ones from the front."""
    is_array = isinstance(index, np.ndarray)
    for end in ((index.min(), index.max()) if index.size else ()) if is_array else (index,):
        if not -size <= end < size:
            raise errors.out_of_range(end, -size, size, axis)
    return (index.astype(np.int64) if is_array else index) % (size or 1)


class _Merged(NamedTuple):
    """A view with its indexed axes merged into one, and the index into that."""

    source: Tensor
    places: Tensor
    axis: int
    order: list[int]  # how the view was permuted first
    shape: Shape  # of `x[key]`


def _merge(view: Tensor, arrays: dict[int, Tensor]) -> _Merged:
    axes, sizes = list(arrays), view._array.shape
    rest = [axis for axis in range(view.ndim) if axis not in arrays]
    # The index's axes take the place of those that it indexes, or go first if these lie apart.
    at = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    try:
        inner = broadcast_shapes(*[index._array.shape for index in arrays.values()])
    except RuntimeError as error:
        raise IndexError(f"The index arrays do not fit together. {error}") from None
    index = arrays[axes[0]]
    for axis in axes[1:]:
        index = index * sizes[axis] + arrays[axis]
    order = [*rest[:at], *axes, *rest[at:]]
    before, after = [sizes[a] for a in rest[:at]], [sizes[a] for a in rest[at:]]
    if len(axes) > 1:
        view = view.permute(order).reshape(*before, math.prod(sizes[a] for a in axes), *after)
    if rest or index.ndim > 1:
        index = index.reshape(index.numel(), *[1] * len(after)).expand(*before, -1, *after)
    return _Merged(view, index, at, order, (*before, *inner, *after))


@overridable
def getitem(x: Tensor, key: Any) -> Tensor:
    """`x[key]`: a view, unless the key has index arrays or masks."""
    slices, arrays = _parse(x, key)
    if not arrays:
        return SLICE(x, slices)
    merged = _merge(x if all(i == slice(None) for i in slices.items) else SLICE(x, slices), arrays)
    out = GATHER(merged.source, merged.places, merged.axis)
    return out if out.shape == merged.shape else out.reshape(merged.shape)


@overridable
@traced
def setitem(x: Tensor, key: Any, value: Operand) -> Tensor:
    """`x[key] = value`. Where an index repeats, the last value wins."""
    values = as_operand(value, x)
    if not is_tensor(values):
        errors.check_fits(values, x.dtype)
    elif values.device is not x.device:
        raise errors.value_elsewhere(values, x)
    is_beside = is_tensor(key) and key.shape == x.shape and key.device is x.device
    is_whole_mask = is_beside and key.dtype is dtypes.bool_
    if is_whole_mask and not (is_tensor(values) and values.ndim):  # needs no trip to the host
        assign(x, x.masked_fill(key, values))
        return x
    slices, arrays = _parse(x, key)
    view = SLICE(x, slices)
    if arrays:
        merged = _merge(view, arrays)
        values = values.to(x.dtype) if is_tensor(values) else x._zeros(()).fill_(values)
        values = _trimmed(values, len(merged.shape)).expand(merged.shape)
        values = values.reshape(merged.places.shape)
        view = view.permute(merged.order)
        values = SCATTER(merged.source, merged.places, values, merged.axis).reshape(view.shape)
    assign(view, _trimmed(values, view.ndim) if is_tensor(values) else values)
    return x


def _trimmed(values: Tensor, ndim: int) -> Tensor:
    """The values without leading axes of size 1 that the target lacks."""
    extra = values.ndim - ndim
    return values.squeeze(range(extra)) if extra > 0 else values


def rows(x: Tensor) -> Iterator[Tensor]:
    return map(x.__getitem__, range(len(x)))
