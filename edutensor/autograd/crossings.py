"""Tensors on two devices never meet in an op. PyTorch programs count on one exception to that.

There a 0-d tensor on the host goes to any device, as a number does. `compat.install` allows it.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from edutensor.autograd import errors
from edutensor.autograd.variable import is_tensor
from edutensor.registry import Device, host

host_scalars = SimpleNamespace(may_cross=False)


def crossed(x: Any, device: Device) -> Any:
    """`x` on the device if the exception holds for it, and otherwise as it is."""
    may_cross = host_scalars.may_cross and is_tensor(x) and not x.ndim and x.device is host()
    return x._convert(device, x.dtype, "0-d operand") if may_cross else x


def on_one_device(name: str, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """For an op that was given tensors on several devices: its new arguments, or the error."""
    tensors = list(filter(is_tensor, args))
    device = next(x.device for x in tensors if x.device is not host())
    moved = tuple(crossed(x, device) for x in args)
    if any(is_tensor(x) and x.device is not device for x in moved):
        raise errors.two_devices(name, tensors)
    return moved
