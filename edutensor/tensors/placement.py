"""Puts another storage under a tensor. Those who share the old storage keep that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from edutensor.arrays.array import Array
from edutensor.arrays.sharing import is_readonly
from edutensor.arrays.strides import contiguous_strides
from edutensor.autograd.errors import place
from edutensor.autograd.modes import mode
from edutensor.autograd.variable import is_tensor
from edutensor.events.observer import traced
from edutensor.ops import errors
from edutensor.ops.movement import shape_of
from edutensor.registry import Device, DeviceLike

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


def _outside_the_graph(name: str, *tensors: Tensor) -> None:
    if not tensors[0].is_leaf or (mode.grad and any(x.requires_grad for x in tensors)):
        raise RuntimeError(
            f"{name} changes which memory a tensor uses, and the graph cannot follow that. "
            "Use it on a leaf inside `with no_grad():`, or after .detach()."
        )


def _rebind(x: Tensor, array: Array) -> Tensor:
    x._replace(array)
    if (grad := x._grad) is not None and (grad.shape, grad.options()) != (x.shape, x.options()):
        x._grad = None  # it described values that are gone
    return x


@traced
def set_(x: Tensor, other: Tensor) -> Tensor:
    """Share the storage, shape, strides and offset of `other`. `copy_` writes through instead."""
    if not is_tensor(other):
        raise errors.not_a_tensor(other)
    _outside_the_graph("set_", x, other)
    if (other.device, other.dtype) != (x.device, x.dtype):
        raise RuntimeError(
            f"set_ keeps a tensor's dtype and device, but this one is {x.dtype.name} on {place(x)} "
            f"and the other is {other.dtype.name} on {place(other)}. To convert, use copy_."
        )
    return _rebind(x, other._array)


def set_data(x: Tensor, other: Tensor) -> None:
    """`x.data = other`."""
    if not is_tensor(other):
        raise errors.not_a_tensor(other)
    x._replace(other._array)


@traced
def mutable_data(
    x: Tensor, device: DeviceLike | None = None, shape: Sequence[int] | None = None
) -> Tensor:
    """Make the tensor a contiguous place to write `shape` on `device`, and return it.

    It keeps its block and offset if the device is the same and the elements fit after the offset.
    Otherwise it takes a new block, whose values are not defined, and its offset becomes 0.
    """
    _outside_the_graph("mutable_data", x)
    old = x._array
    place = old.device if device is None else Device(device)
    sizes = old.shape if shape is None else shape_of([shape])
    fits = (old.offset + math.prod(sizes)) * old.dtype.itemsize <= old.storage.nbytes()
    if place is old.device and fits and not is_readonly(old.storage):
        return _rebind(x, old.restride(sizes, contiguous_strides(sizes)))
    return _rebind(x, Array.empty(sizes, old.dtype, place))
