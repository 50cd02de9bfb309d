"""The element types, and the rule that picks one when an op gets several.

Each dtype is in one of three categories: bool, integer or float. A higher category always wins, so
an int64 tensor times a float16 tensor is float16.
"""

from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from edutensor.plugin.dtypes import numpy_dtype

Number: TypeAlias = bool | int | float


class DType:
    """The type of a tensor's elements. There is one object for each, such as `float32`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_floating_point = "float" in name
        self._category = 2 if "float" in name else 1 if "int" in name else 0

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """numpy's dtype. For bfloat16 that takes another package, so it waits until needed."""
        return numpy_dtype(self.name)

    @cached_property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.numpy.itemsize

    def __repr__(self) -> str:
        return f"edutensor.{self.name}"


bool_ = DType("bool")
uint8 = DType("uint8")
int8 = DType("int8")
int16 = DType("int16")
int32 = DType("int32")
int64 = DType("int64")
float16 = DType("float16")
bfloat16 = DType("bfloat16")
float32 = DType("float32")
float64 = DType("float64")

default = float32  # of Python's floats and of new tensors; `set_default_dtype` changes it

# Of two dtypes the later one wins, except in two pairs where neither holds all the other's values.
ALL = (bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64)
_RIVALS = {int8: (uint8, int16), bfloat16: (float16, float32)}  # the other one, and what they give
BY_NAME = {dtype.name: dtype for dtype in ALL}
ALIASES = {"short": int16, "int": int32, "long": int64}
ALIASES |= {"half": float16, "float": float32, "double": float64}

DTypeLike: TypeAlias = DType | str | type | np.dtype[Any]


def as_dtype(spelling: DTypeLike) -> DType:
    """Our dtype for one of ours, one of numpy's, a Python type or a name."""
    if isinstance(spelling, DType):
        return spelling
    if isinstance(spelling, str) and (known := (BY_NAME | ALIASES).get(spelling.lower())):
        return known
    if isinstance(spelling, str | type | np.dtype):
        with suppress(TypeError, KeyError):
            return BY_NAME[np.dtype(spelling).name]
    raise TypeError(f"{spelling!r} is not a dtype of edutensor. Use one of {', '.join(BY_NAME)}.")


def of_number(number: Number) -> DType:
    """The dtype that a Python number gets when nothing else decides."""
    if isinstance(number, bool):
        return bool_
    return int64 if isinstance(number, int) else default


def promoted(*groups: list[DType]) -> DType:
    """The dtype for operands that come in groups. A later group wins only by a higher category."""
    winners = []
    for group in filter(None, groups):
        winner = max(group, key=ALL.index)
        rival, wider = _RIVALS.get(winner, (None, winner))
        winners.append(wider if rival in group else winner)
    return max(winners, key=lambda dtype: dtype._category)  # of equals, `max` keeps the first


def working(dtype: DType) -> DType:
    """The dtype to compute in: 16 bits would overflow or lose digits between two kernels."""
    return float32 if dtype is float16 or dtype is bfloat16 else dtype
