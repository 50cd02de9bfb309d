"""Turns whatever a user calls data into a numpy array of one of our dtypes.

numpy decides what converts. We add only the choice of dtype, and errors that name the cause.
"""

from __future__ import annotations

import numbers
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.arrays import dtypes, transfer
from edutensor.arrays.dtypes import DType
from edutensor.autograd.modes import mode
from edutensor.autograd.variable import is_tensor

WIDENED = {"int8": "int32", "int16": "int32", "uint16": "int32", "uint32": "int64"}


class DataError(TypeError, ValueError, RuntimeError):
    """Data that no tensor can hold. PyTorch raises one or another of these, case by case."""


def as_numpy(data: Any, dtype: DType | None = None) -> NDArray[Any]:
    """The data as an array, which may share its memory and have any layout or byte order."""
    carried: set[str] = set()  # the dtypes that parts of the data bring with them
    data = _plain(data, carried)
    try:
        values = np.asarray(data)
        if values.dtype == object:  # a table with columns of several types, for instance
            values = np.asarray(data := _plain(values.tolist(), carried))
            carried |= {"float64"} if values.dtype == np.float64 and "float" in carried else set()
    except ValueError as error:
        raise DataError(_ragged(data, "") or f"numpy cannot read this data: {error}") from None
    if values.dtype.kind not in "biuf" and not (dtype and _all_real(values)):
        raise DataError(_not_numbers(values))
    if dtype is None:
        return values.astype(_inferred(values, carried).numpy, copy=False)
    try:
        with np.errstate(over="ignore", invalid="raise"):
            if carried <= {"int", "float", "bool"}:  # Python's numbers must fit
                return np.asarray(data, dtype.numpy)
            if values.dtype.kind == "f" and dtype.numpy.kind in "iu":  # wraps, as `to` does
                values = values.astype(np.int64)
            return values.astype(dtype.numpy, copy=False)
    except (ArithmeticError, ValueError) as error:
        raise DataError(
            f"{dtype.name} cannot hold this data ({error}). Look for NaN, infinity and values "
            "out of range, or choose another dtype."
        ) from None


def _plain(data: Any, carried: set[str]) -> Any:
    """Nested lists with each tensor in them replaced by its values."""
    if is_tensor(data):
        if data.requires_grad and mode.grad:
            raise DataError(
                "The list holds tensors that require grad, and copying their values would cut the "
                "graph. Use stack(tensors), or .item() on each if you want only the numbers."
            )
        data = transfer.download(data._array, "construction")
        data = data.reshape(()) if data.size == 1 else data  # as in PyTorch, it counts as a number
    if isinstance(data, list | tuple | range | deque):
        if (types := set(map(type, data))) <= {int, float, bool}:
            carried.update(kind.__name__ for kind in types)
            return data
        return [_plain(item, carried) for item in data]
    if type(data) in (int, float, bool):
        carried.add(type(data).__name__)
    elif isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise DataError("A tensor has no mask to hide these values. Use .filled(value) first.")
    elif (own := np.asarray(data).dtype) != np.dtype(object):
        carried.add(own.name)
    return data


def _inferred(values: NDArray[Any], carried: set[str]) -> DType:
    name = WIDENED.get(values.dtype.name, values.dtype.name)
    if name == "float64" and "float64" not in carried:
        is_whole = carried and not any(kind.startswith("float") for kind in carried)
        name = "uint64" if is_whole else "float32"  # numpy turns to floats for huge integers
    if name not in dtypes.BY_NAME:
        raise DataError(f"This data needs {name}, which edutensor lacks. Choose one with dtype=.")
    return dtypes.BY_NAME[name]


def _all_real(values: NDArray[Any]) -> bool:
    return values.dtype == object and all(map(_is_real, values.flat))


def _is_real(x: object) -> bool:
    return isinstance(x, numbers.Real) or (
        isinstance(x, numbers.Number) and not isinstance(x, numbers.Complex)
    )


def _not_numbers(values: NDArray[Any]) -> str:
    if values.dtype.kind in "SUT":
        return "A tensor holds numbers, and this data has strings. Turn them into numbers first."
    if values.dtype.kind == "c":
        return "A tensor holds real numbers, and this data is complex. Use .real and .imag."
    if values.dtype != object:
        return f"A tensor holds numbers, and this data is {values.dtype}. Convert it first."
    for x in values.flat:
        if not _is_real(x):
            return (
                f"A tensor holds numbers, and this data has {x!r:.60}, of type {type(x).__name__}. "
                "Give a number, an array, or nested lists of numbers."
            )
    return "This data has numbers that fit none of our dtypes exactly. Choose one with dtype=."


def _ragged(data: Any, path: str) -> str | None:
    """Find the first row that differs from row 0."""
    if not isinstance(data, Sequence) or isinstance(data, str):
        return None
    for number, row in enumerate(data):
        if problem := _ragged(row, f"{path}{number}, "):
            return problem
        if np.shape(row) != np.shape(data[0]):
            return (
                f"The data is ragged: row {path}{number} {_extent(row)}, but row {path}0 "
                f"{_extent(data[0])}. A tensor is rectangular, so pad the short rows."
            )
    return None


def _extent(row: Any) -> str:
    shape = np.shape(row)
    if len(shape) > 1:
        return f"has shape {shape}"
    return f"has length {shape[0]}" if shape else "is a single value"
