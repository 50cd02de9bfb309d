"""Puts another storage under a tensor. Those who share the old storage keep that."""

from __future__ import annotations

import math
from collections.abc import Sequence

from edutensor.autograd.handlers import traced
from edutensor.core.array import Array, contiguous_strides
from edutensor.core.errors import describe, fits, not_a_tensor, place
from edutensor.core.events import state
from edutensor.core.tensor import AccumulateGrad
from edutensor.ops import Tensor, is_tensor
from edutensor.ops.movement import shape_of
from edutensor.ops.sharing import is_readonly
from edutensor.ops.subclasses import overridable
from edutensor.ops.views import untie
from edutensor.registry import Device, DeviceLike


def _outside_the_graph(name: str, *tensors: Tensor) -> None:
    if not tensors[0].is_leaf or (state.grad_enabled and any(x.requires_grad for x in tensors)):
        raise RuntimeError(
            f"{name} changes which memory a tensor uses, and the graph cannot follow that. "
            "Use it on a leaf inside `with no_grad():`, or after .detach()."
        )


def replace(x: Tensor, array: Array) -> None:
    """Put another array under the same tensor object, as `Module.to` and `set_` do."""
    may_change = not x.requires_grad or (x.is_leaf and array.dtype.is_floating_point)
    if not may_change and not fits(x._array, array):
        raise RuntimeError(
            f"A tensor that requires grad cannot turn from {describe(x)} into {describe(array)}: "
            "its gradient would no longer fit. Use .detach() first."
        )
    untie(x)
    x._array = array
    refit_leaf(x)


def refit_leaf(x: Tensor) -> None:
    """A leaf whose shape, dtype or device has changed gets a new node, with the same hooks."""
    if (old := x._leaf) and not fits(old, x._array):
        x._leaf = AccumulateGrad(None, {}, x._array)
        x._leaf.hooks, x._leaf.owner = old.hooks, old.owner
        x._node = x._leaf if x._node is old else x._node


def _rebind(x: Tensor, array: Array) -> Tensor:
    x._replace(array)
    if (grad := x._grad) is not None and (grad.shape, grad.options()) != (x.shape, x.options()):
        x._grad = None  # it described values that are gone
    return x


@overridable
@traced
def set_(x: Tensor, other: Tensor) -> Tensor:
    """Share the storage, shape, strides and offset of `other`. `copy_` writes through instead."""
    if not is_tensor(other):
        raise not_a_tensor(other)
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
        raise not_a_tensor(other)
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
    has_room = (old.offset + math.prod(sizes)) * old.dtype.itemsize <= old.storage.nbytes()
    if place is old.device and has_room and not is_readonly(old.storage):
        return _rebind(x, old.restride(sizes, contiguous_strides(sizes)))
    return _rebind(x, Array.empty(sizes, old.dtype, place))
