"""Copies by `copy` and pickle keep a tensor's values and device, but not its graph."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from edutensor.arrays import launch, transfer
from edutensor.arrays.array import Array
from edutensor.registry import Device

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor

_NOT_COPIED = {"_array", "_edge", "_cut", "_alias", "_rewrites", "_leaf_slot", "_grad"}


def _attributes(x: Tensor) -> dict[str, Any]:
    """Whatever a user has attached."""
    return {name: value for name, value in vars(x).items() if name not in _NOT_COPIED}


def _new_tensor(kind: type[Tensor], array: Array, requires_grad: bool) -> Tensor:
    tensor = object.__new__(kind)
    tensor._array = array
    return tensor.requires_grad_(requires_grad)


def deepcopy(x: Tensor, memo: dict[int, Any]) -> Tensor:
    """A copy on the same device. Views of one storage that are copied together stay views."""
    if node := x.grad_fn:
        raise RuntimeError(
            f"Only leaves can be deep-copied, and this tensor was made by {node.op} at "
            f"{node.source}. Use .detach() first, or .clone() to stay in the graph."
        )
    old = x._array
    if id(old.storage) not in memo:
        whole = Array(
            old.storage, old.dtype, (old.storage.nbytes() // old.dtype.itemsize,), (1,), 0
        )
        memo[id(old.storage)] = launch.copy(whole, "deepcopy")
    array = memo[id(old.storage)].restride(old.shape, old.strides, old.offset)
    result = memo[id(x)] = _new_tensor(type(x), array, x.requires_grad)
    vars(result).update(copy.deepcopy(_attributes(x), memo))
    if type(x) is type(x._wrap(array)):  # as in PyTorch, a parameter leaves its gradient behind
        result._grad = copy.deepcopy(x._grad, memo)
    return result


def shallow(x: Tensor) -> Tensor:
    """Another leaf on the same storage."""
    result = _new_tensor(type(x), x._array, x.requires_grad)
    vars(result).update(_attributes(x))
    return result


def reduce(x: Tensor, protocol: SupportsIndex) -> tuple[Any, ...]:
    values = np.array(transfer.download(x._array, "pickle"))
    return unpickle, (type(x), values, x.device, x.requires_grad), _attributes(x)


def unpickle(
    kind: type[Tensor], values: NDArray[Any], device: Device, requires_grad: bool
) -> Tensor:
    """Saved pickles name this function, so its name and arguments must stay."""
    return _new_tensor(kind, transfer.upload(values, device, "pickle"), requires_grad)
