"""Tensor methods that only older programs, or those for CUDA, call."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from edutensor.arrays import transfer
from edutensor.registry import DeviceLike, handle, host
from edutensor.tensors.construction import as_pytorch_reads
from edutensor.tensors.core import Tensor
from edutensor.tensors.factories import empty, tensor
from edutensor.tensors.options import Settings, chosen


def cuda(x: Tensor, device: DeviceLike | None = None, non_blocking: bool = False) -> Tensor:
    """`to("cuda")`."""
    return x.to("cuda" if device is None else device, non_blocking=non_blocking)


def _is_cuda(x: Tensor) -> bool:
    """Whether the tensor is on a device that "cuda" stands for."""
    return x.device in handle.cuda.chosen if handle.cuda.chosen else x.device.kind == "gpu"


def _is_cpu(x: Tensor) -> bool:
    """Whether the tensor is on the host."""
    return x.device is host()


def _nbytes(x: Tensor) -> int:
    """The bytes that the elements take."""
    return x.numel() * x.element_size()


is_cuda, is_cpu, nbytes = property(_is_cuda), property(_is_cpu), property(_nbytes)


def get_device(x: Tensor) -> int:
    """The N of "cuda:N", or -1 for a tensor on another device."""
    return handle.cuda_devices().index(x.device) if _is_cuda(x) else -1


def pin_memory(x: Tensor) -> Tensor:
    """A hint for faster transfers. As in PyTorch it gives a copy, which here is not pinned."""
    return x.clone()


def data_ptr(x: Tensor) -> int:
    """The address of the first element. Off the host it is made up, and good only for comparing."""
    if x.device is host():
        return int(transfer.download(x._array, "address").ctypes.data)
    return ((x.storage()._serial + 1) << 40) + x.storage_offset() * x.element_size()


def byte(x: Tensor) -> Tensor:
    """`to(uint8)`."""
    return x.to(np.uint8)


def new(x: Tensor, *data: Any) -> Tensor:
    """A tensor with this one's dtype and device: from data, or of zeros from sizes."""
    return tensor(as_pytorch_reads(data), options=x.options())


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """`data.detach().requires_grad_(requires_grad)`, as programs for PyTorch 0.3 write it."""
    if not isinstance(data, Tensor):
        raise TypeError(f"Variable takes a tensor, not {type(data).__name__}. Use tensor(...).")
    return data.detach().requires_grad_(requires_grad)


def new_tensor(x: Tensor, data: Any, **settings: Unpack[Settings]) -> Tensor:
    """`tensor`, with this tensor's dtype and device unless others are given."""
    return tensor(data, options=chosen(settings, x.options()))


def new_empty(x: Tensor, *size: Any, **settings: Unpack[Settings]) -> Tensor:
    """`empty`, with this tensor's dtype and device unless others are given."""
    return empty(*size, options=chosen(settings, x.options()))


numel, ndimension, is_floating_point = Tensor.numel, Tensor.dim, Tensor.is_floating_point
