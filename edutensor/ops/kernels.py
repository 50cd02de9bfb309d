"""Launches that the core has no need for: gather, scatter, optional kernels, and safe writes."""

from collections.abc import Sequence

from edutensor.core import dtypes
from edutensor.core.array import Array
from edutensor.core.dtypes import Number
from edutensor.core.launch import contiguous, copy, run_kernel
from edutensor.ops.sharing import may_be_same_memory
from edutensor.plugin import View


def _along(axis: int, x: Array) -> View:
    """Kernels gather and scatter along the last axis, so the chosen one goes there."""
    others = [a for a in range(len(x.shape)) if a != axis]
    return (x if axis == len(others) else x.permute([*others, axis])).view


def gather(source: Array, index: Array, axis: int) -> Array:
    """Pick elements along an axis. The caller has checked the indices."""
    out = Array.empty(index.shape, source.dtype, source.device)
    views = [_along(axis, x) for x in (out, source, index)]
    return run_kernel(out.device.backend.kernels.gather, views, "gather", out, [source, index])


def scatter(out: Array, index: Array, values: Array, axis: int, add: bool) -> Array:
    """Set, or add to, elements along an axis. `out` overlaps no input, and the indices fit."""
    if index.size:
        views = [_along(axis, x) for x in (out, index, values.expand(index.shape))]
        run_kernel(
            out.device.backend.kernels.scatter, [*views, add], "scatter", out, [index, values]
        )
    return out


def has_fast(name: str, *arrays: Array) -> bool:
    """Whether the device has an optional kernel that can stand in for a composite here."""
    usable = all(x.dtype is dtypes.float32 and 0 not in x.shape for x in arrays)
    return usable and getattr(arrays[0].device.backend.kernels, name, None) is not None


def fast(name: str, out: Array, inputs: Sequence[Array], *settings: object) -> Array:
    """Launch an optional kernel into a contiguous array."""
    inputs = [contiguous(x, name) for x in inputs]
    kernel = getattr(out.device.backend.kernels, name)
    return run_kernel(kernel, [out.view, *[x.view for x in inputs], *settings], name, out, inputs)


def apart_from(out: Array, x: Array | Number) -> Array | Number:
    """In `a[1:] += a[:-1]` a kernel would read what it has just written. So it reads a copy."""
    if not isinstance(x, Array):
        return x
    if x.storage is out.storage:
        overlaps = (x.shape, x.strides, x.offset) != (out.shape, out.strides, out.offset)
    else:
        overlaps = may_be_same_memory(x.storage, out.storage)
    return copy(x, "overlapping write") if overlaps else x
