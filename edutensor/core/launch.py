"""Computing with arrays: each function allocates a result and has a device fill it.

A device's kernels are simple because the thinking is done here. They never get an empty array,
or operands of different shapes; `plugin/kernels.py` has the whole contract. A `cause` is the reason
for a copy, in a word or two. Only recordings use it.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.core import dtypes, errors
from edutensor.core.array import (
    Array,
    Geometry,
    Shape,
    broadcast_shapes,
    geometry_of,
    reshaped_strides,
)
from edutensor.core.dtypes import DType, Number
from edutensor.core.events import intercept, notify, state
from edutensor.core.storage import Storage
from edutensor.plugin import ELEMENTWISE_OPS, EXTRA_DTYPES, Bytes
from edutensor.registry import Device, host

# Kernels

_FILLING = ("copy", "where")  # these put values into `out`, and compute nothing


def elementwise(
    name: str, *inputs: Array | Number, out: Array | None = None, cause: str = ""
) -> Array:
    """Apply one of `ELEMENTWISE_OPS` to arrays of one dtype and device, and to numbers.

    `out` may be one of the inputs, but must not overlap any in another way.
    """
    geometries = []
    for x in inputs:
        if isinstance(x, Array):
            geometries.append(x.geometry)
            device = x.device
    result, number_dtype = _plan(name, len(inputs), out and out.geometry, *geometries)
    if out is None:
        out = Array(Storage(device, result.nbytes), result)

    operands: list[Any] = []
    for x in inputs:
        if isinstance(x, Array):
            operands.append(x.view if x.shape == out.shape else x.expand(out.shape).view)
        elif number_dtype is dtypes.float32 and abs(x) < 3e38:
            operands.append(np.float32(x))
        elif isinstance(x, float) and not number_dtype.is_floating_point and name not in _FILLING:
            raise errors.not_promoted(name, number_dtype.name, "a float")
        else:
            with np.errstate(all="ignore"):  # a number that does not fit wraps, or becomes infinite
                operands.append(np.array(x).astype(number_dtype.numpy)[()])

    kernel = out.device.backend.kernels.elementwise
    if state.handlers or not out.size:
        return run_kernel(kernel, (name, out.view, *operands), name, out, inputs, cause)
    kernel(name, out.view, *operands)
    return out


@lru_cache(maxsize=4096)
def _plan(name: str, count: int, out: Geometry | None, *inputs: Geometry) -> tuple[Geometry, DType]:
    """Check a launch. Return the geometry of its result, and the dtype that numbers get in it."""
    errors.check_launch(name, count, out, inputs)
    # The values to fill in may all be numbers, and then only `out` knows their dtype.
    dtype = out.dtype if out and name in _FILLING else inputs[-1].dtype
    _, allowed = ELEMENTWISE_OPS[name]
    if EXTRA_DTYPES.get(dtype.name, dtype.name) not in allowed:
        raise errors.wrong_dtype(name, dtype, allowed)
    if out is None:
        is_comparison = name in ("equal", "not_equal", "less", "less_equal")
        shape = broadcast_shapes(*[x.shape for x in inputs])
        out = geometry_of(dtypes.bool_ if is_comparison else dtype, shape)
    return out, dtypes.working(dtype)


def run_kernel(
    kernel: Callable[..., None],
    arguments: Sequence[Any],
    name: str,
    out: Array,
    inputs: Sequence[Array | Number],
    cause: str = "",
) -> Array:
    """Call `kernel(*arguments)`, unless `out` has no elements. The rest is for the handlers."""
    if out.size:
        intercept("kernel", partial(kernel, *arguments), name, out, inputs, cause)
    return out


def write(out: Array, values: Array | Number, cause: str = "") -> Array:
    """Copy values into an array on the same device, broadcasting and casting them."""
    return elementwise("copy", values, out=out, cause=cause)


def full(shape: Shape, value: Number, dtype: DType, device: Device) -> Array:
    return elementwise("copy", value, out=Array.empty(shape, dtype, device))


def copy(x: Array, cause: str) -> Array:
    return elementwise("copy", x, cause=cause)


def cast(x: Array, dtype: DType, cause: str) -> Array:
    return x if x.dtype is dtype else write(Array.empty(x.shape, dtype, x.device), x, cause)


def contiguous(x: Array, cause: str) -> Array:
    return x if x.geometry.is_contiguous else copy(x, cause)


def reshape(x: Array, shape: Shape) -> Array:
    """A view if the strides allow one, and otherwise a copy."""
    strides = reshaped_strides(x.shape, x.strides, shape)
    return reshape(copy(x, "reshape"), shape) if strides is None else x.restride(shape, strides)


def reduce(name: str, x: Array, axes: Shape, keep: bool = False, out: Array | None = None) -> Array:
    """Apply one of `REDUCE_OPS` over some axes. They are dropped, or with `keep` get size 1."""
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    # The kernel reduces the last axes, and needs at least one.
    moved = x.permute([*others, *axes]) if axes else x.restride((*x.shape, 1), (*x.strides, 1))
    shape = moved.shape[: len(others)]
    if 0 not in moved.shape[len(others) :]:
        dtype = dtypes.int64 if name in ("argmax", "argmin") else x.dtype
        out = out or Array.empty(shape, dtype, x.device)
        run_kernel(x.device.backend.kernels.reduce, (name, out.view, moved.view), name, out, [x])
    elif name == "sum":
        out = full(shape, 0, x.dtype, x.device)
    else:
        raise errors.empty_reduction(name, x.shape)
    return reshape(out, kept_shape(x.shape, axes)) if keep else out


def kept_shape(shape: Shape, axes: Shape) -> Shape:
    """The shape after a reduction that keeps its axes."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def matmul(a: Array, b: Array) -> Array:
    """Multiply the matrices in the last two axes, and broadcast the axes before them."""
    if min(len(a.shape), len(b.shape)) < 2 or a.shape[-1] != b.shape[-2]:
        raise errors.inner_sizes(a.shape, b.shape)
    if a.dtype is not b.dtype or a.dtype is dtypes.bool_:
        raise errors.matmul_dtypes(a.dtype, b.dtype)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    if a.shape[-1] == 0:  # every element is a sum of no terms
        return full(shape, 0, a.dtype, a.device)
    out = Array.empty(shape, a.dtype, a.device)
    views = out.view, a.expand(batch + a.shape[-2:]).view, b.expand(batch + b.shape[-2:]).view
    return run_kernel(a.device.backend.kernels.matmul, views, "matmul", out, [a, b])


# Transfers. An allocator can only upload a flat stretch of bytes from the host, and download one.


def upload(values: NDArray[Any], device: Device, cause: str) -> Array:
    """Copy a numpy array, whose dtype is one of ours, to a device."""
    out = Array.empty(values.shape, dtypes.BY_NAME[values.dtype.name], device)
    return upload_into(out, values, cause)


def upload_into(out: Array, values: NDArray[Any], cause: str) -> Array:
    """Fill a contiguous array from a numpy array of its shape."""
    notify("uploading", out, values)
    if out.device is host():
        as_numpy(out)[...] = values
    elif out.size:
        intercept("copy", partial(_send, values, out), values, out, cause)
    return out


def download(x: Array, cause: str) -> NDArray[Any]:
    """An array's values, to be read at once. On the host this is no copy."""
    notify("reading", cause)
    if x.device is host() or not x.size:
        return as_numpy(x)
    x = contiguous(x, cause)
    wait(x.device, cause)
    values = np.empty(x.shape, x.dtype.numpy)
    return intercept("copy", partial(fetch, x, values), x, values, cause)


def move(x: Array, out: Array, cause: str) -> Array:
    """Fill a contiguous array from one of the same shape and dtype on another device."""
    if out.size:
        x = contiguous(x, cause)
        wait(x.device, cause)
        intercept("copy", partial(_carry, x, out), x, out, cause)
    return out


def _carry(x: Array, out: Array) -> None:
    if out.device is host():
        fetch(x, as_numpy(out))
    elif x.device is host():
        _send(as_numpy(x), out)
    else:  # between two accelerators, the bytes pass through the host
        _send(fetch(x, np.empty(x.shape, x.dtype.numpy)), out)


def _send(values: NDArray[Any], out: Array) -> None:
    start = out.offset * out.dtype.itemsize
    out.device.backend.allocator.upload(out.storage.buffer, start, to_bytes(values, out.dtype))


def fetch(x: Array, values: NDArray[Any]) -> NDArray[Any]:
    """Fill a contiguous numpy array from a contiguous array."""
    start = x.offset * x.dtype.itemsize
    x.device.backend.allocator.download(x.storage.buffer, start, values.reshape(-1).view(np.uint8))
    return values


def to_bytes(values: NDArray[Any], dtype: DType) -> Bytes:
    data = np.ascontiguousarray(values, dtype.numpy).reshape(-1).view(np.uint8)
    # To numpy any byte but 0 is True, and Pillow writes 255. A device gets only 0 and 1.
    return np.minimum(data, 1) if dtype is dtypes.bool_ else data


def as_numpy(x: Array) -> NDArray[Any]:
    """A numpy array over the memory of an array on the host. numpy counts strides in bytes."""
    if not x.size:
        return np.empty(x.shape, x.dtype.numpy)
    size, memory = x.dtype.itemsize, x.device.backend.allocator.expose(x.storage.buffer)
    strides = [stride * size for stride in x.strides]
    return np.ndarray(x.shape, x.dtype.numpy, memory, x.offset * size, strides)


def wait(device: Device, cause: str) -> None:
    """A launch only joins a device's queue. Before a read, the host waits until that is empty."""
    if device is not host():
        intercept("wait", device.backend.queue.before_download, device, cause)
