"""The wording of errors about shapes, dtypes and memory: what happened, why, and one fix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from edutensor.plugin import DeviceError, OutOfMemoryError

if TYPE_CHECKING:
    from edutensor.arrays.array import Array
    from edutensor.arrays.dtypes import DType
    from edutensor.arrays.strides import Shape
    from edutensor.registry import Device


class EmptyReductionError(IndexError, RuntimeError):
    """PyTorch raises one class or the other for this mistake, depending on the arguments."""


def no_broadcast(shapes: Sequence[Shape], axis: int) -> RuntimeError:
    width = 2 + max(len(str(n)) for shape in shapes for n in shape)
    total = width * max(map(len, shapes))
    rows = ["".join(f"{n:>{width}}" for n in shape).rjust(total) for shape in shapes]
    marker = "^".rjust(total + (axis + 1) * width)
    return RuntimeError(
        f"The shapes {' and '.join(map(str, shapes))} do not broadcast. Aligned at the right:\n"
        + "\n".join([*rows, f"{marker} axis {axis}"])
        + "\nThe sizes in each column must be equal, or 1. "
        "If the wrong axes line up, add one of size 1 with unsqueeze."
    )


def no_stretch(shape: Shape, target: Shape) -> RuntimeError:
    return RuntimeError(
        f"The shape {shape} cannot be broadcast to {target}. Aligned at the right, only sizes of 1 "
        "can stretch, and axes can be added only on the left. Reshape it first."
    )


def bad_dim(dim: int, count: int) -> IndexError:
    return IndexError(f"dim={dim} is out of range: use a dim from {-count} to {count - 1}.")


def empty_reduction(op: str, shape: Shape) -> EmptyReductionError:
    return EmptyReductionError(
        f"There is no {op} of no elements, and the shape {shape} has none along a reduced axis. "
        "Check numel() first."
    )


def wrong_dtype(op: str, dtype: DType, allowed: Sequence[str]) -> NotImplementedError:
    fix = f"Convert the tensor first, for instance with .to({allowed[-1]!r})."
    if op.startswith("bitwise"):  # `a > 0 & b > 0` is read as `a > (0 & b) > 0`
        fix = "To combine conditions, put each in parentheses: (a > 0) & (b > 0)."
    return NotImplementedError(
        f"{op} is not defined for {dtype.name}, only for {', '.join(allowed)}. {fix}"
    )


def unsupported_dtype(dtype: DType, device: Device) -> DeviceError:
    description = device.backend.description
    return DeviceError(
        f"{device} ({description.name}) has no {dtype.name}, only {', '.join(description.dtypes)}. "
        "Choose one of those, for instance with .to(device, 'float32')."
    )


def out_of_memory(device: Device, nbytes: int, reason: Exception) -> OutOfMemoryError:
    capacity = "" if device._capacity is None else f" of its {device._capacity:,}"
    return OutOfMemoryError(
        f"{device} is out of memory: {nbytes:,} bytes were asked for, and {device._allocated:,}"
        f"{capacity} bytes are in use. {reason} Use smaller tensors, or delete some."
    )


def overlapping_write(array: Array) -> RuntimeError:
    return RuntimeError(
        f"With shape {array.shape} and strides {array.strides}, several elements share one place "
        "in memory, so a write has no single result. Write to a copy, from .clone()."
    )


def read_only() -> RuntimeError:
    return RuntimeError(
        "This tensor cannot be written: it shares memory that its owner marked read-only. "
        "Write to a copy, from .clone()."
    )
