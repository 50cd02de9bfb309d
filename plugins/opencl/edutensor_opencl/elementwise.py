"""Launching `cl/elementwise.cl`: pick the kernel that holds the op, and lay out its arguments."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from edutensor.plugin import Operand, View
from edutensor_opencl.programs import Launcher
from edutensor_opencl.sources import OP_CODES, ProgramSource, dtype_code, zero_of
from edutensor_opencl.walks import GPU_LANES, slices, walk_over

_SOURCE = ProgramSource(("elementwise.cl",), (("FOUR_LANES", 1),))

_KERNELS = {
    **dict.fromkeys(("equal", "not_equal", "less", "less_equal"), "compare"),
    **dict.fromkeys(("exp", "log", "log1p", "sin", "cos", "tanh", "erf"), "function"),
    **dict.fromkeys(("pow", "floor_divide", "remainder"), "function"),
    "where": "where",
}


def elementwise(
    launcher: Launcher, op: str, out: View, *inputs: Operand, alpha: np.generic | None = None
) -> None:
    strides = [x.strides if isinstance(x, View) else None for x in inputs]
    walk = walk_over(launcher.gpu, out.shape, out.strides, *strides, lanes=GPU_LANES)
    if walk is None:
        for part in slices(len(out.shape), out, *inputs):
            elementwise(launcher, op, *part, alpha=alpha)
        return

    kernel, dtype, first = _KERNELS.get(op, "arithmetic"), out.dtype, inputs[0]
    arguments: list[Any] = [walk.struct, out.buffer, out.offset]
    if op == "copy" and isinstance(first, View) and first.dtype != dtype:
        arguments += first.buffer, first.offset, dtype_code(first.dtype)
        launcher.launch(_SOURCE, "cast", dtype, walk.work_items, *arguments)
        return
    if kernel == "where":
        assert isinstance(first, View)
        arguments += first.buffer, first.offset
        inputs = inputs[1:]
    elif kernel == "compare":
        dtype = (first if isinstance(first, View) else inputs[1]).dtype

    zero = zero_of(dtype)
    for x in (*inputs, zero)[:2]:
        arguments += (x.buffer, x.offset, zero) if isinstance(x, View) else (None, 0, type(zero)(x))
    if kernel != "where":
        arguments.append(OP_CODES[op])
    if kernel == "arithmetic":
        arguments.append(zero if alpha is None else alpha)
    label = None if kernel == op else op
    launcher.launch(_SOURCE, kernel, dtype, walk.work_items, *arguments, op=label)


@contextlib.contextmanager
def copied(launcher: Launcher, x: View, dtype: Any) -> Iterator[View]:
    """A contiguous copy of a view in scratch memory."""
    with launcher.scratch(np.dtype(dtype), x.shape) as copy:
        elementwise(launcher, "copy", copy, x)
        yield copy
