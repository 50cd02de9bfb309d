"""Turns whatever a user calls data into a numpy array of one of our dtypes.

numpy decides what converts. We add only the choice of dtype, and errors that name the cause.
"""

from __future__ import annotations

import math
import numbers
from collections import UserList, deque
from collections.abc import Iterable, Iterator, Set, ValuesView
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.core import dtypes, launch
from edutensor.core.array import Shape
from edutensor.core.dtypes import DType
from edutensor.core.events import notify, state
from edutensor.ops import is_tensor
from edutensor.ops.host_room import check_room, no_room
from edutensor.plugin.dtypes import converted, is_float

WIDENED = {"uint16": "int32", "uint32": "int64"}
_MOST_AXES = 64  # numpy's limit
_NUMBERS = {int, float, bool}
_LISTS = (list, tuple, range, deque, UserList)


class DataError(TypeError, ValueError, RuntimeError):
    """Data that no tensor can hold. PyTorch raises one or another of these, case by case."""


def as_numpy(data: Any, dtype: DType | None = None) -> NDArray[Any]:
    """The data as an array, which may share its memory and have any layout or byte order."""
    reader = _DataReader(set())
    try:
        data, shape = reader.read(data)
        values = np.asarray(data)
        if values.dtype == object:  # a table with columns of several types, for instance
            check_room(values.size)
            reader = _DataReader(reader.carried)
            values = np.asarray(data := reader.read(values.tolist())[0])
            if values.dtype == np.float64 and "float" in reader.carried:
                reader.carried.add("float64")
    except DataError:
        raise
    except (ValueError, MemoryError) as error:
        raise DataError(f"numpy cannot read this data: {str(error) or 'it is too long'}") from None
    try:
        result = _converted(data, values, dtype, reader.carried)
    except MemoryError:
        raise no_room(math.prod(shape)) from None
    is_cast = isinstance(data, np.ndarray) and values.dtype.name != result.dtype.name
    if is_cast and values.dtype.name in dtypes.BY_NAME:
        notify("cast_on_host", values, result)
    return result


def _converted(
    data: Any, values: NDArray[Any], dtype: DType | None, carried: set[str]
) -> NDArray[Any]:
    if not (values.dtype.kind in "biu" or is_float(values.dtype) or (dtype and _all_real(values))):
        raise DataError(not_numbers(values))
    if dtype is None:
        dtype = _inferred(values, carried)
        if dtype.itemsize > 2 or not dtype.is_floating_point:  # else it may overflow
            return values.astype(dtype.numpy, copy=False)
    convert = converted if dtype is dtypes.bfloat16 else np.asarray
    try:
        with np.errstate(over="ignore", invalid="raise"):
            if carried <= {"int", "float", "bool"}:  # Python's numbers must fit
                return convert(data, dtype.numpy)
            if is_float(values.dtype) and dtype.numpy.kind in "iu":  # wraps, as `to` does
                values = values.astype(np.int64)
            return convert(values, dtype.numpy)
    except (ArithmeticError, ValueError) as error:
        raise DataError(
            f"{dtype.name} cannot hold this data ({error}). Look for NaN, infinity and values "
            "out of range, or choose another dtype."
        ) from None


class _DataReader:
    """Walks nested lists for their shape and dtypes, and puts values in the place of tensors.

    A row that comes again is read once, so `[row] * n` is measured before anything is built.
    """

    def __init__(self, carried: set[str]) -> None:
        self.carried = carried  # the dtypes that parts of the data bring with them
        self._itemsize = 1  # the most bytes that a value takes while numpy converts it
        self._rows: dict[int, tuple[Any, Shape] | None] = {}  # by id; None while it is being read
        self._alive: list[Any] = []  # so that no other object takes one of those ids

    def read(self, data: Any, path: tuple[int, ...] = ()) -> tuple[Any, Shape]:
        """The data as numpy can take it, and its shape."""
        if type(data) in _NUMBERS:
            self.carried.add(type(data).__name__)
            return data, ()
        if isinstance(data, np.generic):
            return self._array(data)
        if id(data) not in self._rows:
            self._rows[id(data)] = None
            self._alive.append(data)
            is_list = isinstance(data, _LISTS)
            self._rows[id(data)] = self._list(data, path) if is_list else self._array(data)
        if (row := self._rows[id(data)]) is None:
            raise DataError("This data has a list that contains itself, so it has no shape.")
        return row

    def _list(self, data: Any, path: tuple[int, ...]) -> tuple[Any, Shape]:
        if len(path) == _MOST_AXES:
            raise DataError(
                f"These lists are nested more than {_MOST_AXES} deep, and a tensor has no more "
                "axes than that. To collect rows, write rows.append(row), not rows = [rows, row]."
            )
        if isinstance(data, range):  # numpy makes a Python int of each value first
            self._itemsize = 48
            check_room((data[-1] - data[0]) // data.step + 1 if data else 0, self._itemsize)
        if self._are_numbers(data[:1] if isinstance(data, range) else data):
            return data, (len(data),)
        rows = list(data)
        _, shape = self.read(rows[0], (*path, 0))
        check_room(len(rows) * math.prod(filter(None, shape)), self._itemsize)  # empty rows count
        is_matrix = len(shape) == 1 and {*map(type, rows)} <= {list, tuple}
        if (
            is_matrix
            and {*map(len, rows)} == {*shape}
            and self._are_numbers(chain.from_iterable(rows))
        ):
            return rows, (len(rows), *shape)
        for number, item in enumerate(rows):
            rows[number], own = self.read(item, (*path, number))
            if own != shape:
                raise _ragged(path, number, own, shape)
        return rows, (len(rows), *shape)

    def _are_numbers(self, items: Iterable[Any]) -> bool:
        if not (types := set(map(type, items))) <= _NUMBERS:
            return False
        self.carried.update(kind.__name__ for kind in types)
        self._itemsize = max(self._itemsize, 8)
        return True

    def _array(self, data: Any) -> tuple[Any, Shape]:
        if is_tensor(data):
            if data.requires_grad and state.grad_enabled:
                raise DataError(
                    "The list holds tensors that require grad, and copying their values would cut "
                    "the graph. Use stack(tensors), or .tolist() on each for only the numbers."
                )
            data = launch.download(data._array, "construction")
            data = data.reshape(()) if data.size == 1 else data  # as in PyTorch, it is a number
        elif isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
            raise DataError("A tensor has no mask to hide these values. Use .filled(value) first.")
        values = np.asarray(data)
        if values.dtype != object:
            self.carried.add(values.dtype.name)
        self._itemsize = max(self._itemsize, values.itemsize)
        return data, values.shape


def _inferred(values: NDArray[Any], carried: set[str]) -> DType:
    name = WIDENED.get(values.dtype.name, values.dtype.name)
    if "int" in carried and name == "int32":  # numpy's own choice, where addresses have 32 bits
        name = "int64"
    if name == "float64" and "float64" not in carried:
        is_whole = carried and not any("float" in kind for kind in carried)
        name = "uint64" if is_whole else dtypes.default.name  # huge integers come as floats
    if name not in dtypes.BY_NAME:
        raise DataError(f"This data needs {name}, which edutensor lacks. Choose one with dtype=.")
    return dtypes.BY_NAME[name]


def _all_real(values: NDArray[Any]) -> bool:
    return values.dtype == object and all(map(_is_real, values.flat))


def _is_real(x: object) -> bool:
    return isinstance(x, numbers.Real) or (
        isinstance(x, numbers.Number) and not isinstance(x, numbers.Complex)
    )


def not_numbers(values: NDArray[Any]) -> str:
    if values.dtype.kind in "SUT":
        return "A tensor holds numbers, and this data has strings. Turn them into numbers first."
    if values.dtype.kind == "c":
        return "A tensor holds real numbers, and this data is complex. Use .real and .imag."
    if values.dtype != object:
        return f"A tensor holds numbers, and this data is {values.dtype}. Convert it first."
    for x in values.flat:
        if not _is_real(x):
            fix = "Give a number, an array, or nested lists of numbers."
            if isinstance(x, Iterator | Set | ValuesView):
                fix = "Collect its items first, with list(...)."
            return (
                f"A tensor holds numbers, and this data has {x!r:.60}, of type {type(x).__name__}. "
                + fix
            )
    return "This data has numbers that fit none of our dtypes exactly. Choose one with dtype=."


def _ragged(path: tuple[int, ...], number: int, shape: Shape, first: Shape) -> DataError:
    above = "".join(f"{n}, " for n in path)
    return DataError(
        f"The data is ragged: row {above}{number} {_extent(shape)}, but row {above}0 "
        f"{_extent(first)}. A tensor is rectangular, so pad the short rows."
    )


def _extent(shape: Shape) -> str:
    if len(shape) > 1:
        return f"has shape {shape}"
    return f"has length {shape[0]}" if shape else "is a single value"
