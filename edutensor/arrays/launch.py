"""Launches kernels. Each function allocates the output, lines the operands up and calls the device.

This is where the core keeps its side of the plugin contract, so that kernels stay simple: they
never see an empty array, operands of different shapes, or a write that overlaps what it reads.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from edutensor.arrays import dtypes, errors, plans, sharing, strides
from edutensor.arrays.array import Array
from edutensor.arrays.dtypes import DType, Number
from edutensor.arrays.storage import allocate
from edutensor.arrays.strides import Shape
from edutensor.events.observer import listener
from edutensor.plugin import View
from edutensor.registry import Device


def elementwise(
    op: str, *inputs: Array | Number, out: Array | None = None, cause: str = ""
) -> Array:
    """Apply an op to every element. The arrays among the inputs share one dtype and device."""
    if out is not None:
        inputs = _apart_from(out, inputs)
    signatures: list[plans.Signature | None] = []
    operands: list[Any] = []
    for x in inputs:
        if isinstance(x, Array):
            signatures.append((x.dtype, x.shape, x.strides))
            operands.append(x._view or x.view())
            device = x.device
        else:
            signatures.append(None)
            operands.append(x)
    out_signature = None if out is None else (out.dtype, out.shape, out.strides)
    plan = plans.elementwise(op, out_signature, *signatures)

    if out is None:
        out = Array(allocate(device, plan.nbytes), plan.dtype, plan.shape, plan.strides, 0)
    for position, steps in plan.stretched:
        view = operands[position]
        operands[position] = View(view.buffer, view.dtype, plan.shape, steps, view.offset)
    for position, dtype in plan.numbers:
        operands[position] = _scalar(operands[position], dtype)
    kernel = out.device.backend.kernels.elementwise
    return _launch(kernel, (op, out.view(), *operands), op, out, inputs, cause)


def _launch(
    kernel: Callable[..., None],
    arguments: Sequence[Any],
    name: str,
    out: Array,
    inputs: Sequence[Any],
    cause: str = "",
) -> Array:
    """Call a kernel, unless there is nothing to compute. The last three are for a recording."""
    if 0 in out.shape:
        return out
    if observer := listener.observer:
        observer.kernel(partial(kernel, *arguments), name, out, inputs, cause)
    else:
        kernel(*arguments)
    return out


def _scalar(number: Number, dtype: DType) -> np.generic:
    """A number in a dtype. One that does not fit wraps or becomes infinite, as an element would."""
    if dtype is dtypes.float32 and abs(number) < 3e38:  # the usual case, and the quick one
        return np.float32(number)
    with np.errstate(all="ignore"):
        scalar: np.generic = np.array(number).astype(dtype.numpy)[()]  # type: ignore[assignment]
    return scalar


def _apart_from(out: Array, inputs: Sequence[Array | Number]) -> tuple[Array | Number, ...]:
    """In `a[1:] += a[:-1]` a kernel would read what it has just written. So it reads a copy."""
    apart = []
    for x in inputs:
        if not isinstance(x, Array):
            overlaps = False
        elif x.storage is out.storage:
            overlaps = (x.shape, x.strides, x.offset) != (out.shape, out.strides, out.offset)
        elif x.storage._sharing or out.storage._sharing:
            overlaps = sharing.may_be_same_memory(x.storage, out.storage)
        else:
            overlaps = False
        apart.append(copy(x, "overlapping write") if isinstance(x, Array) and overlaps else x)
    return tuple(apart)


def write(out: Array, values: Array | Number, cause: str = "") -> Array:
    """Copy values into an array on the same device, broadcasting and casting them."""
    observer = listener.observer
    if observer and isinstance(values, Array) and values.dtype is not out.dtype:
        run = partial(elementwise, "copy", values, out=out, cause=cause)
        return observer.cast(run, values, out, cause)
    return elementwise("copy", values, out=out, cause=cause)


def full(shape: Shape, value: Number, dtype: DType, device: Device) -> Array:
    return elementwise("copy", value, out=Array.empty(shape, dtype, device))


def copy(x: Array, cause: str) -> Array:
    return elementwise("copy", x, cause=cause)


def cast(x: Array, dtype: DType, cause: str) -> Array:
    if x.dtype is dtype:
        return x
    return write(Array.empty(x.shape, dtype, x.device), x, cause)


def contiguous(x: Array, cause: str) -> Array:
    return x if x.is_contiguous else copy(x, cause)


def reshape(x: Array, shape: Shape) -> Array:
    """A view if the strides allow one, and otherwise a copy."""
    steps = strides.reshaped_strides(x.shape, x.strides, shape)
    return reshape(copy(x, "reshape"), shape) if steps is None else x.restride(shape, steps)


def reduce(op: str, x: Array, axes: Shape, keep: bool = False, out: Array | None = None) -> Array:
    """Reduce over some axes, and drop them or `keep` them with size 1."""
    plan = plans.reduce(x.shape, x.strides, axes)
    if 0 in plan.input_shape[len(plan.shape) :]:
        if op != "sum":
            raise errors.empty_reduction(op, x.shape)
        out = full(plan.shape, 0, x.dtype, x.device)
    else:
        out = out or Array.empty(plan.shape, dtypes.int64 if "arg" in op else x.dtype, x.device)
        moved = x.restride(plan.input_shape, plan.input_strides)
        _launch(x.device.backend.kernels.reduce, [op, out.view(), moved.view()], op, out, [x])
    return reshape(out, plan.kept_shape) if keep else out


def matmul(a: Array, b: Array) -> Array:
    """Multiply the matrices in the last two axes, and broadcast the axes before them."""
    batch = strides.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    if a.shape[-1] == 0:
        return full(shape, 0, a.dtype, a.device)
    out = Array.empty(shape, a.dtype, a.device)
    views = [out.view(), *[x.expand(batch + x.shape[-2:]).view() for x in (a, b)]]
    return _launch(a.device.backend.kernels.matmul, views, "matmul", out, [a, b])


def gather(source: Array, index: Array, axis: int) -> Array:
    """Pick elements along an axis. The caller has checked the indices."""
    out = Array.empty(index.shape, source.dtype, source.device)
    views = [x.with_last((axis,)).view() for x in (out, source, index)]
    return _launch(out.device.backend.kernels.gather, views, "gather", out, [source, index])


def scatter(out: Array, index: Array, values: Array, axis: int, add: bool) -> Array:
    """Set, or add to, elements along an axis. `out` overlaps no input, and the indices fit."""
    if index.size:
        views = [x.with_last((axis,)).view() for x in (out, index, values.expand(index.shape))]
        _launch(out.device.backend.kernels.scatter, [*views, add], "scatter", out, [index, values])
    return out


def has_fast(name: str, *arrays: Array) -> bool:
    """Whether the device has an optional kernel that can stand in for a composite here."""
    usable = all(x.dtype is dtypes.float32 and 0 not in x.shape for x in arrays)
    return usable and getattr(arrays[0].device.backend.kernels, name, None) is not None


def fast(name: str, out: Array, inputs: Sequence[Array], *settings: object) -> Array:
    """Launch an optional kernel into a contiguous array."""
    inputs = [contiguous(x, name) for x in inputs]
    kernel = getattr(out.device.backend.kernels, name)
    return _launch(kernel, [out.view(), *[x.view() for x in inputs], *settings], name, out, inputs)
