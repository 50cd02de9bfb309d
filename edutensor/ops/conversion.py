"""`to`: another device or another dtype. Each is an ordinary op, whose gradient is the way back."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from edutensor.core import dtypes
from edutensor.core.dtypes import DType, DTypeLike, as_dtype
from edutensor.core.op import CAST, MOVE, Op
from edutensor.ops import Tensor, is_tensor, nonblocking
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_has_values
from edutensor.ops.memory_formats import MemoryFormat, in_format
from edutensor.ops.subclasses import overridable
from edutensor.registry import Device, DeviceLike, host
from edutensor.registry.handle import present

START_MOVE = Op(
    "to", nonblocking.move, x=lambda grad, source: MOVE(grad, source.device, "gradient")
)
# Between two meta devices, no byte may pass through the host, in backward either.
PEER_MOVE: Op = Op(
    "to", nonblocking.move, x=lambda grad, source: PEER_MOVE(grad, source.device, "gradient")
)


def convert(x: Tensor, device: Device, dtype: DType, cause: str, blocking: bool = True) -> Tensor:
    """Cast on whichever side makes the transfer smaller, as far as both devices have the dtypes."""
    old = x._array
    if old.device is not device:
        move = MOVE if blocking else START_MOVE
        if old.device.kind == device.kind == "meta":
            move = PEER_MOVE
        else:
            check_has_values(old)
        can_cast_first = dtype.name in old.device.backend.description.dtypes
        must_cast_first = old.dtype.name not in device.backend.description.dtypes
        if (
            can_cast_first
            and dtype is not old.dtype
            and (must_cast_first or dtype.itemsize < old.dtype.itemsize)
        ):
            x = CAST(x, dtype, cause)
        x = move(x, device, cause)
    return x if x._array.dtype is dtype else CAST(x, dtype, cause)


class Conversion(NamedTuple):
    """What a call of `to` asks for. None leaves that part as it is."""

    device: Device | None
    dtype: DType | None
    blocking: bool


def is_blocking(blocking: bool | None, non_blocking: bool | None) -> bool:
    for name, flag in (("blocking", blocking), ("non_blocking", non_blocking)):
        if flag is not None and not isinstance(flag, bool):
            raise TypeError(f"{name} must be True or False, not {flag!r}.")
    if blocking is not None and non_blocking is not None:
        raise TypeError("Give blocking or non_blocking, not both.")
    return not non_blocking if blocking is None else blocking


def is_dtype_name(spelling: object) -> bool:
    """Whether something is meant as a dtype, where it could also be meant as a device."""
    if isinstance(spelling, str):
        is_code = re.fullmatch(r"[<>=|]?[biuf]\d|b?float\d+|u?int\d+|complex\d*", spelling)
        return bool(is_code) or spelling.lower() in dtypes.BY_NAME | dtypes.ALIASES
    return isinstance(spelling, DType | type | np.dtype)


def parse(
    device: Any, dtype: DTypeLike | None, blocking: bool | None, non_blocking: bool | None
) -> Conversion:
    """Check the arguments of `to`. The first may also be a dtype, or a tensor to be like."""
    if dtype is None and is_tensor(device):
        device, dtype = device.device, device.dtype
    elif dtype is None and is_dtype_name(device):
        device, dtype = None, device
    return Conversion(
        None if device is None else present(device),
        None if dtype is None else as_dtype(dtype),
        is_blocking(blocking, non_blocking),
    )


@overridable
def to(
    x: Tensor,
    device: DeviceLike | DTypeLike | Tensor | None = None,
    dtype: DTypeLike | None = None,
    *,
    blocking: bool | None = None,
    non_blocking: bool | None = None,
    copy: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """The tensor on another device, in another dtype, or both. If it is so already, it is returned.

    `blocking=False` lets the host go on while the copy is under way. It never changes a value.
    """
    wanted = parse(device, dtype, blocking, non_blocking)
    out = x._convert(wanted.device or x.device, wanted.dtype or x.dtype, "to", wanted.blocking)
    if memory_format is not None:
        out = in_format(out, memory_format)
    return in_format(out.clone(), memory_format) if copy and out is x else out


@checks_arguments
def detach(input: Tensor) -> Tensor:
    """The same storage, without the history. No gradient passes back through the result."""
    return input.detach()


def cpu(x: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
    """`to("cpu")`."""
    return x.to(host(), memory_format=memory_format)


def cuda(
    x: Tensor,
    device: DeviceLike | None = None,
    non_blocking: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """`to("cuda")`."""
    return x.to(
        "cuda" if device is None else device, non_blocking=non_blocking, memory_format=memory_format
    )


@checks_arguments
def type_as(x: Tensor, other: Tensor) -> Tensor:
    """`to(other.device, other.dtype)`."""
    return x.to(other)


def to_dtype(dtype: DType) -> Callable[[Tensor], Tensor]:
    """A method such as `float`, which converts to one dtype."""

    def method(x: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
        return x.to(dtype) if memory_format is None else x.to(dtype, memory_format=memory_format)

    method.__doc__ = f"`to({dtype.name})`."
    return method


def pin_memory(x: Tensor) -> Tensor:
    """A hint for faster transfers. As in PyTorch it gives a copy, which here is not pinned."""
    return x.clone()
