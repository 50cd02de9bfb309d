"""`detect_anomaly` looks at every result, and stops at the first op that makes a NaN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from edutensor.arrays import launch, transfer
from edutensor.autograd.graph import Node
from edutensor.autograd.variable import is_tensor
from edutensor.events.position import caller

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


def _has_nan(x: object) -> bool:
    if not is_tensor(x):
        return isinstance(x, float) and x != x
    array = x._array
    if not array.dtype.is_floating_point or not array.size:
        return False
    largest = launch.reduce("max", array, tuple(range(len(array.shape))))  # NaN passes through max
    return _has_nan(transfer.download(largest, "detect_anomaly").item())


def check_forward(name: str, args: Sequence[object], out: Tensor) -> None:
    if _has_nan(out) and not any(map(_has_nan, args)):
        raise RuntimeError(
            f"{name} made a NaN at {caller()}, from inputs that had none. Look there for a value "
            "outside its domain, such as the log of a negative number, 0/0 or inf - inf."
        )


def check_backward(node: Node, position: int, grad: Tensor) -> None:
    if _has_nan(grad):
        raise RuntimeError(
            f"The derivative of {node.op}, from {node.source}, gave a NaN for input {position}. "
            "Look for a point where it has no finite derivative, such as sqrt or log at 0, and "
            "keep the input away from it with clamp or a small epsilon."
        )
