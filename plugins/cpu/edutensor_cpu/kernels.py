"""The five kernels in numpy. Each wraps its views as arrays, which copies nothing, and calls numpy.

numpy warns about NaN and overflow where a device just carries on, so warnings are switched off.
"""

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.plugin import ELEMENTWISE_OPS, Kernels, Operand, View, is_float, is_half
from edutensor_cpu.error_function import erf


@functools.lru_cache(maxsize=4096)
def _in_bytes(strides: tuple[int, ...], size: int) -> tuple[int, ...]:
    return tuple(step * size for step in strides)


def as_numpy(view: View) -> NDArray[Any]:
    """The elements of a view, in place. numpy counts strides and offset in bytes."""
    buffer, dtype, shape, strides, offset = view
    size = dtype.itemsize
    return np.ndarray(shape, dtype, buffer, offset * size, _in_bytes(strides, size))


def _copy(x: NDArray[Any], out: NDArray[Any]) -> None:
    if is_float(x.dtype) and out.dtype.kind in "iu":
        # C leaves NaN and huge values undefined here; the contract does not.
        x = np.nan_to_num(x.astype(np.float64)).clip(-(2.0**63), None)
        x = np.where(x < 2.0**63, x.astype(np.int64), np.iinfo(np.int64).max)
    elif out.dtype.kind == "V" and x.dtype != out.dtype:  # bfloat16
        x = x.astype(np.float32, copy=False)
    np.copyto(out, x, casting="unsafe")


def _where(condition: NDArray[Any], a: NDArray[Any], b: NDArray[Any], out: NDArray[Any]) -> None:
    out[...] = np.where(condition, a, b)


def _floor_divide(a: NDArray[Any], b: NDArray[Any], out: NDArray[Any]) -> None:
    # Before version 0.5, the loop that ml_dtypes has for bfloat16 makes NaN of 1 // 0.
    np.floor_divide(a, b, out, dtype=np.float32 if out.dtype.kind == "V" else None)


def reduce_into(combine: np.ufunc, x: NDArray[Any], axes: Any, working: Any, out: Any) -> None:
    out[...] = combine.reduce(x, axes, working)


COMBINE: dict[str, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum}
_OWN: dict[str, Callable[..., Any]] = {
    "copy": _copy,
    "erf": erf,
    "where": _where,
    "floor_divide": _floor_divide,
    "maximum": lambda a, b, out: np.maximum(a, b, out=out),  # these two want `out` by name
    "minimum": lambda a, b, out: np.minimum(a, b, out=out),
}
ELEMENTWISE = {op: _OWN.get(op) or getattr(np, op) for op in ELEMENTWISE_OPS}

# What `np.errstate` sets up on each call, made once: it would double the cost of a small kernel.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


def _places(index: View) -> tuple[Any, ...]:
    """The numpy index that picks `[..., index[..., j]]` in every row."""
    positions = as_numpy(index)
    if not any(index.strides[:-1]):  # every row has the same positions: numpy moves whole slices
        return (..., positions[(0,) * (positions.ndim - 1)])
    return (*np.indices(index.shape, sparse=True)[:-1], positions)


class CpuKernels(Kernels):
    """The contract's op names are numpy's, so most kernels are a single call."""

    extra_dtypes = ("int8", "int16", "bfloat16")

    def elementwise(self, op: str, out: View, *inputs: Operand) -> None:
        arrays: list[Any] = []
        for x in (*inputs, out):
            if isinstance(x, View):
                if x.memo is None:  # `as_numpy`, once: it costs as much as a small kernel
                    buffer, dtype, shape, strides, offset = x
                    steps = _in_bytes(strides, dtype.itemsize)
                    x.memo = np.ndarray(shape, dtype, buffer, offset * dtype.itemsize, steps)
                x = x.memo
            arrays.append(x)
        _QUIET.copy().run(ELEMENTWISE[op], *arrays)  # such as np.multiply(a, b, out)

    def reduce(self, op: str, out: View, x: View) -> None:
        values, axes = as_numpy(x), tuple(range(len(out.shape), len(x.shape)))
        if op in ("argmax", "argmin"):
            as_numpy(out)[...] = getattr(values, op)(-1)
        else:
            # Along a strided axis numpy adds one by one, and a narrow total would lose digits.
            working = np.float64 if op == "sum" and is_float(x.dtype) else x.dtype
            _QUIET.copy().run(reduce_into, COMBINE[op], values, axes, working, as_numpy(out))

    def matmul(self, out: View, a: View, b: View) -> None:
        working = np.float32 if is_half(out.dtype) else out.dtype
        _QUIET.copy().run(np.matmul, as_numpy(a), as_numpy(b), as_numpy(out), dtype=working)

    def gather(self, out: View, source: View, index: View) -> None:
        as_numpy(out)[...] = as_numpy(source)[_places(index)]

    @np.errstate(all="ignore")
    def scatter(self, out: View, index: View, values: View, add: bool) -> None:
        target, updates = as_numpy(out), as_numpy(values)
        if add:
            total = target.astype(np.float32) if is_half(out.dtype) else target
            np.add.at(total, _places(index), updates)
            target[...] = total
        else:
            # numpy may visit repeated indices in any order, so find each place's last writer.
            last, turns = np.full(out.shape, -1), np.arange(index.shape[-1])
            np.maximum.at(last, _places(index), np.broadcast_to(turns, index.shape))
            np.copyto(target, np.take_along_axis(updates, last, -1), where=last >= 0)
