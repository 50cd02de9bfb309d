"""What a tensor can say about itself without a kernel."""

from __future__ import annotations

import math
from typing import Any, overload

from edutensor.core import launch
from edutensor.core.array import Array, Shape
from edutensor.core.errors import bad_dim
from edutensor.core.op import PERMUTE
from edutensor.core.storage import Storage
from edutensor.ops import Tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.options import Layout, TensorOptions
from edutensor.ops.size import Size
from edutensor.registry import handle, host


def _entry(entries: Shape, dim: int | None) -> Any:
    if dim is not None and not -len(entries) <= dim < len(entries):
        raise bad_dim(dim, len(entries))
    return entries if dim is None else entries[dim]


@overload
def size(x: Tensor, dim: None = None) -> Size: ...
@overload
def size(x: Tensor, dim: int) -> int: ...
def size(x: Tensor, dim: int | None = None) -> Any:
    """The shape, or the size of one axis."""
    return _entry(x.shape, dim)


@overload
def stride(x: Tensor, dim: None = None) -> Shape: ...
@overload
def stride(x: Tensor, dim: int) -> int: ...
def stride(x: Tensor, dim: int | None = None) -> Any:
    """How many elements of the storage one step along each axis, or one axis, passes."""
    return _entry(x._array.strides, dim)


def dim(x: Tensor) -> int:
    """The number of axes."""
    return x.ndim


@checks_arguments
def numel(input: Tensor) -> int:
    """The number of elements."""
    return math.prod(input.shape)


def length(x: Tensor) -> int:
    if not x.ndim:
        raise TypeError("A 0-d tensor has no length and no rows. Use .item() for its value.")
    return x.shape[0]


def element_size(x: Tensor) -> int:
    """The bytes that one element takes."""
    return x.dtype.itemsize


@checks_arguments
def is_floating_point(input: Tensor) -> bool:
    """Whether the elements are floats."""
    return input.dtype.is_floating_point


def options(x: Tensor) -> TensorOptions:
    """The device, dtype and layout, for making another tensor like this one."""
    return TensorOptions(device=x.device, dtype=x.dtype, layout=x.layout)


def storage(x: Tensor) -> Storage:
    """The block of memory that holds the elements. Views share it."""
    return x._array.storage


def storage_offset(x: Tensor) -> int:
    """How many elements of the storage come before this tensor's first."""
    return x._array.offset


def shares_storage(x: Tensor, other: Tensor) -> bool:
    """Whether two tensors are views of one storage."""
    return x._array.storage is other._array.storage


def get_device(x: Tensor) -> int:
    """The N of "cuda:N", or -1 for a tensor on another device."""
    return handle.cuda_devices().index(x.device) if x.is_cuda else -1


def data_ptr(x: Tensor) -> int:
    """The address of the first element. Off the host it is made up, and good only for comparing."""
    if x.device is host():
        return int(launch.download(x._array, "address").ctypes.data)
    return ((x.storage()._serial + 1) << 40) + x.storage_offset() * x.element_size()


class Properties:
    """`Tensor` gets these through its table."""

    _array: Array

    @property
    def shape(self) -> Size:
        """The size of each axis."""
        return Size(self._array.shape)

    @property
    def layout(self) -> Layout:
        """How the elements are kept: `strided`, `sparse_coo` or `sparse_csr`."""
        return Layout.strided

    @property
    def T(self: Any) -> Tensor:
        """The view with the axes in reverse order."""
        out: Tensor = PERMUTE(self, tuple(reversed(range(self.ndim))))
        return out

    @property
    def is_sparse(self) -> bool:
        """Whether the layout is COO."""
        return self.layout is Layout.sparse_coo

    @property
    def is_leaf(self: Any) -> bool:
        """Whether the graph starts here. Only leaves keep their gradient unasked."""
        return self.grad_fn is None

    @property
    def is_cuda(self: Any) -> bool:
        """Whether the tensor is on a device that "cuda" stands for."""
        chosen = handle.cuda.chosen
        return bool(self.device in chosen if chosen else self.device.kind == "gpu")

    @property
    def is_cpu(self: Any) -> bool:
        """Whether the tensor is on the host."""
        return self.device is host()

    is_xpu = is_mps = is_xla = property(lambda self: False, doc="No device has this type.")

    @property
    def real(self: Any) -> Tensor:
        """The tensor itself, since no dtype is complex."""
        return self  # type: ignore[no-any-return]

    @property
    def is_meta(self: Any) -> bool:
        """Whether the tensor is on a device that keeps shapes and no values."""
        return bool(self.device.kind == "meta")

    @property
    def itemsize(self: Any) -> int:
        """The bytes that one element takes."""
        return element_size(self)

    @property
    def is_quantized(self) -> bool:
        """False: there are no quantized tensors."""
        return False

    @property
    def nbytes(self: Any) -> int:
        """The bytes that the elements take."""
        return math.prod(self.shape) * element_size(self)
