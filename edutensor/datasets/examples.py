"""What every data set here returns: all its inputs in one tensor, and their labels in another."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from edutensor.core import dtypes
from edutensor.ops import Tensor
from edutensor.registry import DeviceLike


class Examples(NamedTuple):
    """float32 inputs and int64 labels, with one row for each example."""

    inputs: Tensor
    labels: Tensor


def on_device(inputs: NDArray[Any], labels: NDArray[Any], device: DeviceLike | None) -> Examples:
    return Examples(Tensor(inputs, dtypes.float32, device), Tensor(labels, dtypes.int64, device))
