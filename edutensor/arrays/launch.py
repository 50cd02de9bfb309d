"""Launches kernels. Each function allocates the output, lines the operands up and calls the device.

This is where the core keeps its side of the plugin contract, so that kernels stay simple: they
never see an empty array, operands of different shapes, or a write that overlaps what it reads.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from edutensor.arrays import dtypes, errors, strides
from edutensor.arrays.array import Array
from edutensor.arrays.dtypes import DType, Number
from edutensor.arrays.strides import Shape
from edutensor.events.observer import listener
from edutensor.plugin import ELEMENTWISE_OPS, Operand
from edutensor.registry import Device, host

_COMPARISONS = {"equal", "not_equal", "less", "less_equal"}


def _launch(
    call: Callable[[], None], name: str, out: Array, inputs: Sequence[Any], cause: str = ""
) -> Array:
    if 0 not in out.shape:
        listener.observer.kernel(call, name, out, inputs, cause)
    return out


def _operand(x: Array | Number, shape: Shape, dtype: DType) -> Operand:
    if isinstance(x, Array):
        return x.expand(shape).view()
    return _scalar(x, dtypes.working(dtype))


def _scalar(number: Number, dtype: DType) -> np.generic:
    """A number in a dtype. One that does not fit wraps or becomes infinite, as an element would."""
    if dtype is dtypes.float32 and abs(number) < 3e38:  # the usual case, and the quick one
        return np.float32(number)
    with np.errstate(all="ignore"):
        scalar: np.generic = np.array(number).astype(dtype.numpy)[()]  # type: ignore[assignment]
    return scalar


def elementwise(op: str, *inputs: Array | Number, out: Array | None = None) -> Array:
    """Apply an op to every element. The arrays among the inputs share one dtype."""
    arrays = [x for x in inputs if isinstance(x, Array)]
    # `where` may choose between two numbers, and then only `out` knows the dtype.
    dtype = out.dtype if out and op == "where" else arrays[-1].dtype
    _, allowed = ELEMENTWISE_OPS[op]
    if dtype.name not in allowed:
        raise errors.wrong_dtype(op, dtype, allowed)
    if out is None:
        shape = strides.broadcast_shapes(*[x.shape for x in arrays])
        out = Array.empty(shape, dtypes.bool_ if op in _COMPARISONS else dtype, arrays[0].device)
    else:
        inputs = tuple(_apart_from(out, x) for x in inputs)
    operands = [_operand(x, out.shape, dtype) for x in inputs]
    kernel = out.device.backend.kernels.elementwise
    return _launch(partial(kernel, op, out.view(), *operands), op, out, inputs)


def write(out: Array, values: Array | Number, cause: str = "") -> Array:
    """Copy values into an array on the same device, broadcasting and casting them."""
    return _fill(out, _apart_from(out, values), cause)


def _fill(out: Array, values: Array | Number, cause: str = "") -> Array:
    operand = _operand(values, out.shape, out.dtype)
    call = partial(out.device.backend.kernels.elementwise, "copy", out.view(), operand)
    run = partial(_launch, call, "copy", out, [values], cause)
    if isinstance(values, Array) and values.dtype is not out.dtype:
        return listener.observer.cast(run, values, out, cause)
    return run()


def _apart_from(out: Array, x: Array | Number) -> Array | Number:
    """In `a[1:] += a[:-1]` a kernel would read what it has just written. So it reads a copy."""
    if not isinstance(x, Array):
        return x
    if x.storage is out.storage:
        overlaps = (x.shape, x.strides, x.offset) != (out.shape, out.strides, out.offset)
    elif x.device is host():  # imported memory can be the same memory under two storages
        overlaps = x.storage._is_shared and out.storage._is_shared
    else:  # a plugin can hand a buffer out without our knowing
        overlaps = x.storage._imported or out.storage._imported
    return copy(x, "overlapping write") if overlaps else x


def full(shape: Shape, value: Number, dtype: DType, device: Device) -> Array:
    return _fill(Array.empty(shape, dtype, device), value)


def copy(x: Array, cause: str) -> Array:
    return _fill(Array.empty(x.shape, x.dtype, x.device), x, cause)


def cast(x: Array, dtype: DType, cause: str) -> Array:
    return x if x.dtype is dtype else _fill(Array.empty(x.shape, dtype, x.device), x, cause)


def contiguous(x: Array, cause: str) -> Array:
    return x if x.is_contiguous else copy(x, cause)


def reshape(x: Array, shape: Shape) -> Array:
    """A view if the strides allow one, and otherwise a copy."""
    steps = strides.reshaped_strides(x.shape, x.strides, shape)
    return reshape(copy(x, "reshape"), shape) if steps is None else x.restride(shape, steps)


def reduce(op: str, x: Array, axes: Shape, keep: bool = False, out: Array | None = None) -> Array:
    """Reduce over some axes, and drop them or `keep` them with size 1."""
    moved = x.with_last(axes) if axes else x.restride((*x.shape, 1), (*x.strides, 1))
    shape = moved.shape[: len(x.shape) - len(axes)]
    if 0 in moved.shape[len(shape) :]:
        if op != "sum":
            raise errors.empty_reduction(op, x.shape)
        out = full(shape, 0, x.dtype, x.device)
    else:
        out = out or Array.empty(shape, dtypes.int64 if "arg" in op else x.dtype, x.device)
        call = partial(x.device.backend.kernels.reduce, op, out.view(), moved.view())
        _launch(call, op, out, [x])
    if keep:
        return reshape(out, tuple(1 if axis in axes else n for axis, n in enumerate(x.shape)))
    return out


def matmul(a: Array, b: Array) -> Array:
    """Multiply the matrices in the last two axes, and broadcast the axes before them."""
    batch = strides.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    if a.shape[-1] == 0:
        return full(shape, 0, a.dtype, a.device)
    out = Array.empty(shape, a.dtype, a.device)
    views = [x.expand(batch + x.shape[-2:]).view() for x in (a, b)]
    call = partial(a.device.backend.kernels.matmul, out.view(), *views)
    return _launch(call, "matmul", out, [a, b])


def gather(source: Array, index: Array, axis: int) -> Array:
    """Pick elements along an axis. The caller has checked the indices."""
    out = Array.empty(index.shape, source.dtype, source.device)
    views = [x.with_last((axis,)).view() for x in (out, source, index)]
    call = partial(out.device.backend.kernels.gather, *views)
    return _launch(call, "gather", out, [source, index])


def scatter(out: Array, index: Array, values: Array, axis: int, add: bool) -> Array:
    """Set, or add to, elements of a fresh array along an axis. The indices have been checked."""
    if index.size:
        views = [x.with_last((axis,)).view() for x in (out, index, values.expand(index.shape))]
        call = partial(out.device.backend.kernels.scatter, views[0], views[1], views[2], add)
        _launch(call, "scatter", out, [index, values])
    return out


def has_fast(name: str, *arrays: Array) -> bool:
    """Whether the device has an optional kernel that can stand in for a composite here."""
    usable = all(x.dtype is dtypes.float32 and 0 not in x.shape for x in arrays)
    return usable and getattr(arrays[0].device.backend.kernels, name, None) is not None


def fast(name: str, out: Array, inputs: Sequence[Array], *settings: object) -> Array:
    """Launch an optional kernel into a contiguous array."""
    inputs = [contiguous(x, name) for x in inputs]
    kernel = getattr(out.device.backend.kernels, name)
    call = partial(kernel, out.view(), *[x.view() for x in inputs], *settings)
    return _launch(call, name, out, inputs)
