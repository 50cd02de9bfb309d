"""What a tensor can say about itself without a kernel: its shape, its place and its storage."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, overload

from edutensor.arrays.dtypes import DType
from edutensor.arrays.errors import bad_dim
from edutensor.arrays.storage import Storage
from edutensor.arrays.strides import Shape
from edutensor.autograd.variable import Variable
from edutensor.registry import Device
from edutensor.tensors.options import Layout, TensorOptions

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


class Size(tuple[int, ...]):
    """A shape. It is a tuple."""

    def numel(self) -> int:
        """The number of elements in this shape."""
        return math.prod(self)

    if not TYPE_CHECKING:  # a part of a shape, or two joined, is a shape

        def __getitem__(self, key):
            found = tuple.__getitem__(self, key)
            return Size(found) if isinstance(key, slice) else found

        def __add__(self, other):
            return Size(tuple(self) + other)

    def __repr__(self) -> str:
        return f"edutensor.Size({list(self)})"


def _entry(entries: Shape, dim: int | None) -> Any:
    if dim is not None and not -len(entries) <= dim < len(entries):
        raise bad_dim(dim, len(entries))
    return entries if dim is None else entries[dim]


class Attributes(Variable):
    """The descriptive half of `Tensor`."""

    @property
    def shape(self) -> Size:
        """The size of each axis."""
        return Size(self._array.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._array.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._array.dtype

    @property
    def device(self) -> Device:
        """Where the elements are."""
        return self._array.device

    @property
    def layout(self) -> Layout:
        """How the elements are kept: `strided`, `sparse_coo` or `sparse_csr`."""
        return Layout.strided

    def options(self) -> TensorOptions:
        """The device, dtype and layout, for making another tensor like this one."""
        return TensorOptions(device=self.device, dtype=self.dtype, layout=self.layout)

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one axis."""
        return _entry(self.shape, dim)

    def dim(self) -> int:
        """The number of axes."""
        return self.ndim

    def numel(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def element_size(self) -> int:
        """The bytes that one element takes."""
        return self.dtype.itemsize

    def is_floating_point(self) -> bool:
        """Whether the elements are floats."""
        return self.dtype.is_floating_point

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("A 0-d tensor has no length and no rows. Use .item() for its value.")
        return self.shape[0]

    def storage(self) -> Storage:
        """The block of memory that holds the elements. Views share it."""
        return self._array.storage

    @overload
    def stride(self, dim: None = None) -> Shape: ...
    @overload
    def stride(self, dim: int) -> int: ...
    def stride(self, dim: int | None = None) -> Any:
        """How many elements of the storage one step along each axis, or one axis, passes."""
        return _entry(self._array.strides, dim)

    def storage_offset(self) -> int:
        """How many elements of the storage come before this tensor's first."""
        return self._array.offset

    def is_contiguous(self) -> bool:
        """Whether the elements lie row after row, with no gaps."""
        return self._array.is_contiguous

    def shares_storage(self, other: Attributes) -> bool:
        """Whether two tensors are views of one storage."""
        return self._array.storage is other._array.storage

    # Only sparse tensors have an answer to the rest.

    @property
    def is_sparse(self) -> bool:
        """Whether the layout is COO."""
        return self.layout is Layout.sparse_coo

    def _parts(self) -> dict[str, Tensor]:
        """The dense tensors that a sparse one is made of."""
        return {}

    def _lacks(self, name: str) -> RuntimeError:
        fix = "to_sparse_csr" if name in ("crow_indices", "col_indices") else "to_sparse"
        return RuntimeError(f"A {self.layout.name} tensor has no {name}(). Use .{fix}() first.")

    def _index(self, name: str) -> Tensor:
        raise self._lacks(name)

    def indices(self) -> Tensor:
        """COO's coordinates, read-only: a row for each axis, and a column for each entry."""
        return self._index("indices")

    def crow_indices(self) -> Tensor:
        """Where each row's entries start in CSR, and at the end their number. Read-only."""
        return self._index("crow_indices")

    def col_indices(self) -> Tensor:
        """The column of each entry in CSR. Read-only."""
        return self._index("col_indices")

    def values(self) -> Tensor:
        """A view of a sparse tensor's entries."""
        raise self._lacks("values")

    def coalesce(self) -> Tensor:
        """A sparse tensor with its entries in order, and those for one place added up."""
        raise self._lacks("coalesce")

    def is_coalesced(self) -> bool:
        """Whether a sparse tensor is known to have one entry at most for each place, in order."""
        raise self._lacks("is_coalesced")
