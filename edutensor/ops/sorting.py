"""Ops that need an order. Devices have no sort kernel, so the host finds it, by recorded copies."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from edutensor.arrays import transfer
from edutensor.arrays.array import Array
from edutensor.arrays.strides import axis_of
from edutensor.autograd.op import Op
from edutensor.ops.gathering import GATHER
from edutensor.ops.reduction import ValuesAndIndices

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


def _first_places(x: Array, k: int, axis: int, largest: bool) -> Array:
    values = transfer.download(x, "sorting")
    if largest:  # sorting the reversed row, and reversing that, leaves ties in their order
        backward = np.argsort(np.flip(values, axis), axis, stable=True)
        order = x.shape[axis] - 1 - np.flip(backward, axis)
    else:
        order = np.argsort(values, axis, stable=True)
    return transfer.upload(order.take(np.arange(k), axis).astype(np.int64), x.device, "sorting")


TOPK = Op("topk", _first_places)


def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices:
    """The k largest values along an axis, always in order. Of equal values, the first comes first."""
    x, axis = input if input.ndim else input.reshape(1), axis_of(dim, input.ndim)
    if not 0 <= k <= x.shape[axis]:
        raise RuntimeError(f"k={k} is out of range: dim {dim} has {x.shape[axis]} elements.")
    indices = TOPK(x, k if input.ndim else 1, axis, largest)
    found = (GATHER(x, indices, axis), indices)
    return ValuesAndIndices(*(t if input.ndim else t.reshape(()) for t in found))
