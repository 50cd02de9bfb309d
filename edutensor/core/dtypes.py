"""The element types, and the rule that picks one when an op gets several.

Each dtype is in one of three categories: bool, integer or float. A higher category always wins, so
an int64 tensor times a float16 tensor is float16.
"""

from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

Number: TypeAlias = bool | int | float


class DType:
    """The type of a tensor's elements. There is one object for each, such as `float32`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.numpy = np.dtype(name)
        self.itemsize = self.numpy.itemsize
        self.is_floating_point = self.numpy.kind == "f"
        self._category = {"b": 0, "u": 1, "i": 1, "f": 2}[self.numpy.kind]

    def __repr__(self) -> str:
        return f"edutensor.{self.name}"


bool_ = DType("bool")
uint8 = DType("uint8")
int32 = DType("int32")
int64 = DType("int64")
float16 = DType("float16")
float32 = DType("float32")
float64 = DType("float64")

ALL = (bool_, uint8, int32, int64, float16, float32, float64)  # of two dtypes, the later one wins
BY_NAME = {dtype.name: dtype for dtype in ALL}
ALIASES = {"int": int32, "long": int64, "half": float16, "float": float32, "double": float64}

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
    return int64 if isinstance(number, int) else float32


def promoted(*groups: list[DType]) -> DType:
    """The dtype for operands that come in groups. A later group wins only by a higher category."""
    winners = [max(group, key=ALL.index) for group in groups if group]
    return max(winners, key=lambda dtype: dtype._category)  # of equals, `max` keeps the first


def working(dtype: DType) -> DType:
    """The dtype to compute in: float16 would overflow or lose digits between two kernels."""
    return float32 if dtype is float16 else dtype
