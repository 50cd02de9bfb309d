"""Gets the operands of an elementwise op ready: tensors and numbers that agree on one dtype.

A number stays a number, and reaches the kernel as an argument. A tensor of another dtype is cast by
an ordinary op, so the cast shows in the graph and its gradient finds the way back.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from edutensor.arrays import dtypes, transfer
from edutensor.arrays.dtypes import DType, Number
from edutensor.autograd.crossings import crossed, host_scalars
from edutensor.autograd.variable import Variable, is_tensor
from edutensor.ops import errors
from edutensor.ops.host_data import as_numpy

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor

Operand: TypeAlias = "Tensor | Number | np.generic | np.ndarray[Any, Any]"


def is_operand(x: object) -> bool:
    return isinstance(x, Variable | int | float | np.number | np.bool_ | np.ndarray)


def uploaded(values: Any, like: Tensor, cause: str) -> Tensor:
    """Host values as a tensor on the device of `like`."""
    return like._wrap(transfer.upload(as_numpy(values), like.device, cause))


def uploaded_indices(values: Any, like: Tensor, cause: str) -> Tensor:
    """As int64, since numpy's own indices have 32 bits in a browser."""
    return uploaded(np.asarray(values, np.int64), like, cause)


def as_operand(x: object, like: Tensor) -> Tensor | Number:
    if is_tensor(x):
        return crossed(x, like.device) if host_scalars.may_cross else x
    if isinstance(x, np.integer | np.floating | np.bool_):
        return float(x) if isinstance(x, np.floating) else x.item()
    if isinstance(x, int | float):
        return x
    if isinstance(x, np.ndarray):
        return uploaded(x, like, "numpy operand")
    raise errors.not_an_operand(x)


def result_type(*operands: Tensor | Number) -> DType:
    tensors = [x for x in operands if is_tensor(x)]
    return dtypes.promoted(
        [x.dtype for x in tensors if x.ndim],
        [x.dtype for x in tensors if not x.ndim],
        [dtypes.of_number(x) for x in operands if not is_tensor(x)],
    )


def as_dtype_of(x: Tensor | Number, dtype: DType, scales: bool = False) -> Tensor | Number:
    """An operand in a dtype. A number that `scales` float16 keeps its digits, as in PyTorch."""
    if is_tensor(x):
        return x._convert(x.device, dtype, "promotion")
    if dtype is dtypes.float16 and not scales:
        with np.errstate(over="ignore"):
            return float(np.float16(x))
    return x


def promote(a: Any, b: Any, floating: bool = False, scales: bool = False) -> tuple[Any, Any]:
    """Two operands in their common dtype. With `floating`, integers become float32.

    `scales` is for products and quotients, where a number is not first rounded to float16.
    """
    like, other = (a, b) if isinstance(a, Variable) else (b, a)
    if isinstance(like, Variable) and (dtype := like._array.dtype).is_floating_point:
        # The usual cases, in which there is nothing to do.
        if isinstance(other, Variable) and other._array.dtype is dtype:
            return a, b
        if type(other) in (int, float) and dtype is not dtypes.float16:
            return a, b
    if not is_tensor(like):
        raise errors.not_a_tensor(a)
    a, b = as_operand(a, like), as_operand(b, like)
    dtype = result_type(a, b)
    if floating and not dtype.is_floating_point:
        dtype = dtypes.float32
    return as_dtype_of(a, dtype, scales), as_dtype_of(b, dtype, scales)


def floating(x: Tensor) -> Tensor:
    """A tensor as it is if it holds floats, and otherwise as float32."""
    if not is_tensor(x):
        raise errors.not_a_tensor(x)
    if x._array.dtype.is_floating_point:
        return x
    return x._convert(x.device, dtypes.float32, "promotion")
