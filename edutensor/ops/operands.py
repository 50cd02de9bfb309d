"""What may meet a tensor in an op: another tensor, a number, or a numpy array or scalar."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from edutensor.core import launch
from edutensor.core.dtypes import Number
from edutensor.core.errors import not_an_operand
from edutensor.ops import Tensor, is_tensor
from edutensor.ops.host_data import as_numpy
from edutensor.plugin import is_float
from edutensor.registry import host

Operand: TypeAlias = "Tensor | Number | np.generic | np.ndarray[Any, Any]"


host_scalars = SimpleNamespace(may_cross=False)
"""In PyTorch a 0-d host tensor goes to any device, as a number does. `compat.install` allows it."""


def is_operand(x: object) -> bool:
    return isinstance(x, Tensor | int | float | np.number | np.bool_ | np.ndarray)


def uploaded(values: Any, like: Tensor, cause: str) -> Tensor:
    """Host values as a tensor on the device of `like`."""
    return Tensor(launch.upload(as_numpy(values), like.device, cause))


def uploaded_indices(values: Any, like: Tensor, cause: str) -> Tensor:
    """As int64, since numpy's own indices have 32 bits in a browser."""
    return uploaded(np.asarray(values, np.int64), like, cause)


def as_operand(x: object, like: Tensor) -> Tensor | Number:
    if is_tensor(x):
        crosses = host_scalars.may_cross and not x.ndim and x.device is host()
        return x._convert(like.device, x.dtype, "0-d operand") if crosses else x
    if isinstance(x, np.integer | np.floating | np.bool_):
        return float(x) if isinstance(x, np.floating) else x.item()
    if isinstance(x, int | float):
        return x
    if isinstance(x, np.ndarray):
        return uploaded(x, like, "numpy operand")
    if isinstance(x, np.generic) and is_float(x.dtype):  # bfloat16 is none of numpy's own floats
        return float(x.item())
    raise not_an_operand(x)


def operand_of(like: Tensor, other: object) -> Tensor | Number:
    """`as_operand`, as the method that the core calls."""
    return as_operand(other, like)
