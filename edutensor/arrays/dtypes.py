"""The seven element types, and the rule that picks one for an op on several.

Dtypes fall into three categories: bool, integer and float. The highest category wins, and within
it a tensor with axes counts for more than one without, which counts for more than a Python number.
"""

import re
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

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)


DTypeLike: TypeAlias = DType | str | type | np.dtype[Any]

bool_ = DType("bool")
uint8 = DType("uint8")
int32 = DType("int32")
int64 = DType("int64")
float16 = DType("float16")
float32 = DType("float32")
float64 = DType("float64")

ALL = (bool_, uint8, int32, int64, float16, float32, float64)
"""In the order of promotion: of two tensors' dtypes, the later wins."""

BY_NAME = {dtype.name: dtype for dtype in ALL}
_ALIASES = {"int": int32, "long": int64, "half": float16, "float": float32, "double": float64}


def as_dtype(spelling: DTypeLike) -> DType:
    """Our dtype for one of ours, one of numpy's, a Python type or a name."""
    if isinstance(spelling, DType):
        return spelling
    if isinstance(spelling, str) and (known := (BY_NAME | _ALIASES).get(spelling.lower())):
        return known
    try:
        if isinstance(spelling, str | type | np.dtype):
            return BY_NAME[np.dtype(spelling).name]
    except (TypeError, KeyError):
        pass
    raise TypeError(f"{spelling!r} is not a dtype of edutensor. Use one of {', '.join(BY_NAME)}.")


def is_dtype_name(spelling: object) -> bool:
    """Whether something is meant as a dtype, where it could also be meant as a device."""
    if isinstance(spelling, str):
        is_code = re.fullmatch(r"[<>=|]?[biuf]\d|b?float\d+|u?int\d+|complex\d*", spelling)
        return bool(is_code) or spelling.lower() in BY_NAME | _ALIASES
    return isinstance(spelling, DType | type | np.dtype)


def of_number(number: Number) -> DType:
    """The dtype that a Python number gets when nothing else decides."""
    return bool_ if isinstance(number, bool) else int64 if isinstance(number, int) else float32


def promoted(*groups: list[DType]) -> DType:
    """The dtype for operands that come in groups, the most important group first."""
    winners = [max(group, key=ALL.index) for group in groups if group]
    return max(winners, key=lambda dtype: dtype._category)  # of equals, `max` keeps the first


def can_hold(target: DType, source: DType) -> bool:
    """Whether a cast stays in its category or goes up, as an in-place op requires."""
    return source._category <= target._category


def working(dtype: DType) -> DType:
    """The dtype to compute in: float16 would overflow or lose digits between two kernels."""
    return float32 if dtype is float16 else dtype
