"""Conversion among the strided, COO and CSR layouts. COO is the stop between the other two."""

import math

import numpy as np

from edutensor.autograd.handlers import traced
from edutensor.core import dtypes, launch
from edutensor.core.array import Array, Shape
from edutensor.core.dtypes import DType
from edutensor.ops import Tensor
from edutensor.ops.errors import check_has_values
from edutensor.ops.gathering import GATHER
from edutensor.ops.joining import stack
from edutensor.ops.operands import uploaded_indices
from edutensor.ops.options import Layout
from edutensor.ops.sparse import entries
from edutensor.ops.sparse.core import SparseTensor
from edutensor.registry import Device


def without_entries(shape: Shape, dtype: DType, device: Device) -> SparseTensor:
    """Zeros, in COO."""
    _check_axes(shape)
    indices = Tensor(Array.empty((len(shape), 0), dtypes.int64, device))
    values = Tensor(Array.empty((0,), dtype, device))
    return SparseTensor(shape, {"indices": indices, "values": values}, True)


def _check_axes(shape: Shape) -> None:
    if not shape:
        raise RuntimeError("A sparse tensor needs at least one axis. Use .reshape(1) first.")


def _flat(coordinates: list[Tensor], shape: Shape) -> Tensor:
    places = coordinates[0]
    for along, size in zip(coordinates[1:], shape[1:], strict=True):
        places = places * size + along
    return places


@traced
def to_dense(x: SparseTensor) -> Tensor:
    places = _flat(x._coordinates(), x.shape)
    return entries.summed_at(x._values(), places, math.prod(x.shape)).reshape(x.shape)


@traced
def to_sparse(x: Tensor) -> SparseTensor:
    if isinstance(x, SparseTensor):
        # CSR is in the order of rows, but a row's columns may come in any order.
        parts = {"indices": stack(x._coordinates()), "values": x._values().clone()}
        return SparseTensor(x.shape, parts, False).coalesce()._made_from(x)
    _check_axes(x.shape)
    check_has_values(x)
    indices = uploaded_indices(np.argwhere(launch.download((x != 0)._array, "mask")).T, x, "mask")
    values = GATHER(x.reshape(x.numel()), _flat(list(indices), x.shape), 0)
    return SparseTensor(x.shape, {"indices": indices, "values": values}, True)._made_from(x)


@traced
def to_sparse_csr(x: Tensor) -> SparseTensor:
    if x.ndim != 2:
        fix = "Use .to_sparse()." if x.ndim else "Use .reshape(1, 1) first."
        raise RuntimeError(f"CSR is for matrices, not shape {tuple(x.shape)}. {fix}")
    coo = x.coalesce() if isinstance(x, SparseTensor) else to_sparse(x)
    rows, columns = coo._coordinates()
    parts = {
        "crow_indices": entries.starts_from_rows(rows, x.shape[0]),
        "col_indices": columns.clone(),  # a view would keep the rows' half of the storage alive
        "values": coo._values().clone() if coo is x else coo._values(),
    }
    return SparseTensor(x.shape, parts, True)._made_from(x)


def in_layout(x: Tensor, layout: Layout) -> Tensor:
    """A tensor as it is if it has this layout, and otherwise converted."""
    if layout is x.layout:
        return x
    if layout is Layout.strided:
        assert isinstance(x, SparseTensor)
        return to_dense(x)
    return to_sparse(x) if layout is Layout.sparse_coo else to_sparse_csr(x)


def as_dense(x: Tensor) -> Tensor:
    """The tensor in the strided layout, with every value stored."""
    return in_layout(x, Layout.strided)


def as_coo(x: Tensor) -> Tensor:
    """The tensor in the COO layout: the values that are not zero, each with its coordinates."""
    return in_layout(x, Layout.sparse_coo)


def as_csr(x: Tensor) -> Tensor:
    """The matrix in the CSR layout: the values that are not zero, row after row."""
    return in_layout(x, Layout.sparse_csr)
