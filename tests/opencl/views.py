"""Views on an OpenCL device with awkward layouts, each beside a twin on the numpy device."""

import functools

import numpy as np
import pytest

import edutensor as et
from edutensor.plugin import View
from edutensor.plugin.dtypes import is_float, limits_of, numpy_dtype
from edutensor_cpu import CpuKernels
from edutensor_cpu.kernels import as_numpy
from edutensor_opencl import make_backends

LAYOUTS = ("contiguous", "transposed", "gapped", "reversed")


def fresh_backend():
    """The first device that works, with a context, a pool and programs of its own."""
    return make_backends()[et.device("opencl").index]


backend = functools.cache(fresh_backend)


def need_cpu_form():
    if backend().description.kind == "gpu":
        pytest.skip("the CPU form's matmul takes more private memory than a GPU has")


def need_dtype(dtype):
    if dtype not in backend().description.dtypes:
        pytest.skip(f"the device has no {dtype}")


def samples(dtype, shape, seed=0):
    """Ordinary values of a dtype."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=shape).astype(dtype)
    low, high = {"bool": (0, 2), "uint8": (0, 256)}.get(np.dtype(dtype).name, (-1000, 1000))
    return rng.integers(low, high, shape).astype(dtype)


def extremes(dtype):
    """The values of a dtype at which kernels go wrong."""
    if dtype == "bool":
        return np.array([False, True])
    dtype = numpy_dtype(dtype)
    if is_float(dtype):
        info = limits_of(dtype)
        values = [0.0, 0.1, 0.5, 1, 2, 2.5, 3, 7, 100, 300.7, 6e4, info.max, info.tiny, np.inf]
        return np.array([*values, *(-v for v in values), np.nan], dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 100, -1, -2, -7, info.max, info.max - 1, info.min, info.min + 1]
    return np.array([v for v in values if info.min <= v], dtype)


class Twins:
    """The same bytes on the device and on the host, and one view of each."""

    def __init__(self, values, layout="contiguous", shape=None):
        values = np.asarray(values)
        gap = 2 if layout == "gapped" else 1
        padded = tuple(gap * size + gap - 1 for size in values.shape)
        # Three elements of margin at each end: an offset that is not aligned, and a witness.
        margin = 4 if layout == "aligned" else 3
        block = np.ones(int(np.prod(padded)) + 2 * margin, values.dtype)
        part = block[margin:-margin].reshape(padded, order="F" if layout == "transposed" else "C")
        step = -1 if layout == "reversed" else gap
        part = part[(*[slice(gap - 1 or None, None, step)] * values.ndim, ...)]
        part[...] = values
        if shape is not None:
            part = np.broadcast_to(part, shape)
        strides = tuple(stride // block.itemsize for stride in part.strides)
        offset = (part.ctypes.data - block.ctypes.data) // block.itemsize
        self.block = block
        self.host = View(block.view(np.uint8), block.dtype, part.shape, strides, offset)
        self.device = self.host._replace(buffer=backend().allocator.allocate(block.nbytes))
        backend().allocator.upload(self.device.buffer, 0, self.host.buffer)

    def __del__(self):
        backend().allocator.free(self.device.buffer)

    def device_block(self):
        block = np.empty_like(self.block)
        backend().allocator.download(self.device.buffer, 0, block.view(np.uint8))
        return block

    def device_values(self):
        return as_numpy(self.host._replace(buffer=self.device_block().view(np.uint8)))


def run(kernels, side, kernel, arguments):
    getattr(kernels, kernel)(*(getattr(x, side) if isinstance(x, Twins) else x for x in arguments))


def assert_same_as_numpy(kernel, *arguments, roundings=0, scale=0):
    """Run a kernel on both devices, and compare the whole buffer of its first view.

    Floats may differ by `roundings` units in the last place, of themselves or of `scale`.
    """
    out = next(x for x in arguments if isinstance(x, Twins))
    run(backend().kernels, "device", kernel, arguments)
    run(CpuKernels(), "host", kernel, arguments)
    actual, expected = out.device_block(), out.block
    case = f"{kernel}{tuple(x.host[1:] if isinstance(x, Twins) else x for x in arguments)}"
    if expected.dtype.kind == "f" and roundings:
        info = np.finfo(expected.dtype)
        rtol = float(info.eps) * (1 if info.bits == 16 else roundings)
        atol = max(rtol * scale, float(info.tiny))
        np.testing.assert_allclose(
            actual.astype("f8"), expected.astype("f8"), rtol, atol, True, case
        )
    else:
        np.testing.assert_array_equal(actual, expected, case)
