"""Ops that need an order. Devices cannot sort, so the host does, by recorded copies."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from edutensor.core import dtypes
from edutensor.core.array import Array, axis_of
from edutensor.core.op import Op
from edutensor.ops import Tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_not_bool
from edutensor.ops.gathering import GATHER
from edutensor.ops.host_steps import on_host
from edutensor.ops.reduction import ValuesAndIndices


def _first_places(x: Array, k: int, axis: int, largest: bool) -> Array:
    def places(values: Any) -> Any:
        if largest:  # sorting the reversed row, and reversing that, leaves ties in their order
            backward = np.argsort(np.flip(values, axis), axis, stable=True)
            return (values.shape[axis] - 1 - np.flip(backward, axis)).take(np.arange(k), axis)
        return np.argsort(values, axis, stable=True).take(np.arange(k), axis)

    out = Array.empty((*x.shape[:axis], k, *x.shape[axis + 1 :]), dtypes.int64, x.device)
    on_host(places, "sorting", x, out)
    return out


TOPK = Op("topk", _first_places)
SORT = Op("sort", _first_places)


def _in_order(op: Op, x: Tensor, k: int | None, axis: int, largest: bool) -> ValuesAndIndices:
    if not x.ndim:
        found = _in_order(op, x.reshape(1), 1, 0, largest)
        return ValuesAndIndices(found.values.reshape(()), found.indices.reshape(()))
    indices = op(x, x.shape[axis] if k is None else k, axis, largest)
    return ValuesAndIndices(GATHER(x, indices, axis), indices)


@checks_arguments
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices:
    """The k largest values along an axis, always in order. Equal values keep their order."""
    check_not_bool("topk", input)
    axis = axis_of(dim, input.ndim)
    if not 0 <= k <= (length := input.shape[axis] if input.ndim else 1):
        raise RuntimeError(f"k={k} is out of range: dim {dim} has {length} elements.")
    return _in_order(TOPK, input, operator.index(k), axis, largest)


@checks_arguments
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> ValuesAndIndices:
    """The values in order along an axis, with NaN as the largest. The sort is always stable."""
    return _in_order(SORT, input, None, axis_of(dim, input.ndim), descending)


@checks_arguments
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The indices of `sort`."""
    return sort(input, dim, descending, stable=stable).indices
