"""A graphics card on paper: the plugin plans its launches as usual, and nothing is built or run."""

import math
import threading
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from edutensor.plugin import View
from edutensor.plugin.dtypes import numpy_dtype
from edutensor_opencl import OpenCLKernels, programs
from edutensor_opencl.walks import contiguous_strides


class Launch(NamedTuple):
    kernel: str
    groups: int
    text: str
    arguments: tuple


def view(*shape, dtype="float32", strides=None):
    strides = strides or contiguous_strides(shape)
    return View(object(), np.dtype(numpy_dtype(dtype)), shape, strides, 0)


def launches(kernel, *arguments, units=132):
    """What one of the contract's kernels would launch on a card that reports so many units."""
    device = SimpleNamespace(
        name="Card",
        vendor="Paper",
        native_vector_width_float=1,
        platform=SimpleNamespace(name="Paper"),
        type=cl.device_type.GPU,
        extensions="cl_khr_fp64 cl_khr_int64_base_atomics",
        max_compute_units=units,
        global_mem_size=math.inf,
    )
    queue = SimpleNamespace(
        device=device, queue=SimpleNamespace(flush=list), lock=threading.RLock()
    )
    kernels = OpenCLKernels(queue, SimpleNamespace(allocate=lambda _: object(), free=id))
    kernels.form, launcher, seen = "gpu", kernels._launchers["gpu"], []

    def pretend_to_compile(source, name, dtype, _):
        text = source.text(dtype, launcher._macros(256))

        def call(_, grid, group, *arguments):
            seen.append(Launch(name, grid[0] // group[0], text, arguments))

        return programs._Kernel(call, 256, "")

    launcher.program = lambda *_: programs.BuiltProgram(None, 256)
    launcher._compile = pretend_to_compile
    getattr(kernels, kernel)(*arguments)
    return seen
