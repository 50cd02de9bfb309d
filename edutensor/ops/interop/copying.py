"""Copies by `copy` and pickle keep a tensor's values and device, but not its graph."""

from __future__ import annotations

import copy
import copyreg
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from edutensor import moved  # noqa: F401  (it prepares for the names in older pickles)
from edutensor.core import dtypes, launch
from edutensor.core.array import Array
from edutensor.core.dtypes import DType
from edutensor.ops import Tensor
from edutensor.ops.errors import check_has_values
from edutensor.registry import Device

OWN_FIELDS = {"_array", "_node", "_cut", "_grad", "_leaf", "_tie", "_views", "_outdated_node"}


def attributes_of(x: Tensor) -> dict[str, Any]:
    """Whatever a user has attached."""
    return {name: value for name, value in vars(x).items() if name not in OWN_FIELDS}


def new_tensor(kind: type[Tensor], array: Array, requires_grad: bool) -> Tensor:
    tensor = object.__new__(kind)
    Tensor.__init__(tensor, array)
    return tensor.requires_grad_(requires_grad)


def deepcopy(x: Tensor, memo: dict[int, Any]) -> Tensor:
    """A copy on the same device. Views of one storage that are copied together stay views."""
    if node := x.grad_fn:
        raise RuntimeError(
            f"Only leaves can be deep-copied, and this tensor was made by {node.op} at "
            f"{node.position}. Use .detach() first, or .clone() to stay in the graph."
        )
    old = x._array
    if id(old.storage) not in memo:
        whole = old.restride((old.storage.nbytes() // old.dtype.itemsize,), (1,), -old.offset)
        memo[id(old.storage)] = launch.copy(whole, "deepcopy")
    array = memo[id(old.storage)].restride(old.shape, old.strides, old.offset)
    result = memo[id(x)] = new_tensor(type(x), array, x.requires_grad)
    vars(result).update(copy.deepcopy(attributes_of(x), memo))
    if (
        type(x) is Tensor or x._keeps_its_class
    ):  # as in PyTorch, a parameter leaves its gradient behind
        result._grad = copy.deepcopy(x._grad, memo)
    return result


def shallow(x: Tensor) -> Tensor:
    """Another leaf on the same storage."""
    result = new_tensor(type(x), x._array, x.requires_grad)
    vars(result).update(attributes_of(x))
    return result


def reduce(x: Tensor, protocol: SupportsIndex) -> tuple[Any, ...]:
    check_has_values(x)
    values = np.array(launch.download(x._array, "pickle"))
    kind = None if type(x) is Tensor else type(x)
    return _unpickle_tensor, (kind, values, x.device, x.requires_grad), attributes_of(x)


def _unpickle_tensor(
    kind: type[Tensor] | None, values: NDArray[Any], device: Device, requires_grad: bool
) -> Tensor:
    return new_tensor(kind or Tensor, launch.upload(values, device, "pickle"), requires_grad)


def _unpickle_dtype(name: str) -> DType:
    return dtypes.as_dtype(name)


# Stored pickles call these two as functions of `edutensor`, so their names and arguments must stay.
_unpickle_tensor.__module__ = _unpickle_dtype.__module__ = "edutensor"
copyreg.pickle(DType, lambda dtype: (_unpickle_dtype, (dtype.name,)))
