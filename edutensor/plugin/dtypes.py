"""The dtypes of the contract: seven that any device may list, and three that its kernels may add.

numpy has no bfloat16. The package ml_dtypes gives it one, whose `kind` is "V" and not "f". That
package takes longer to import than all of edutensor, so it is imported only on first use.
"""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.plugin.errors import DeviceError

DTYPES = ("bool", "uint8", "int32", "int64", "float16", "float32", "float64")
"""The dtypes that a `Description` lists, by their numpy names."""

EXTRA_DTYPES = {"int8": "int32", "int16": "int32", "bfloat16": "float16"}
"""The dtypes for `Kernels.extra_dtypes`, each with the one whose ops and rules it shares."""


def is_available(name: str) -> bool:
    """Whether numpy can hold a dtype here."""
    return name != "bfloat16" or find_spec("ml_dtypes") is not None


def numpy_dtype(name: str) -> np.dtype[Any]:
    """numpy's dtype of that name."""
    if not is_available(name):
        raise DeviceError(
            "bfloat16 needs the package ml_dtypes, which is not installed. Install it, or use "
            "float16 or float32. Python in a browser's tab cannot have that package."
        )
    return np.dtype(import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


@cache
def is_float(dtype: np.dtype[Any]) -> bool:
    """Whether a numpy dtype is one of numpy's floats, or bfloat16."""
    return dtype.kind == "f" or (dtype.kind == "V" and dtype.name == "bfloat16")


@cache
def is_half(dtype: np.dtype[Any]) -> bool:
    """Whether a numpy dtype is float16 or bfloat16, which are computed in float32."""
    return dtype.itemsize == 2 and is_float(dtype)


@cache
def limits_of(dtype: np.dtype[Any]) -> Any:
    """The `np.finfo` or `np.iinfo` of a numpy dtype."""
    if dtype.kind == "V":
        return import_module("ml_dtypes").finfo(dtype)
    return np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)


def converted(values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Values as an array of a dtype. As in PyTorch, they become bfloat16 by way of float32."""
    is_rounded = dtype.kind == "V" and getattr(values, "dtype", None) != dtype
    return np.asarray(np.asarray(values, np.float32) if is_rounded else values, dtype)
