"""The optional `bind`: a launch as one call of numpy, with its arrays wrapped ahead of time.

A captured step replays these in a loop. A first reading can skip this file.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from edutensor.plugin import Operand, View, is_float, is_half
from edutensor_cpu.kernels import COMBINE, ELEMENTWISE, as_numpy, reduce_into


def bound(kernel: str, *arguments: Any) -> Callable[[], Any] | None:
    """The call, or None for a launch that gains nothing from it."""
    if kernel == "elementwise":
        return _elementwise(*arguments)
    if kernel == "matmul" and not is_half(arguments[0].dtype):
        out, a, b = map(as_numpy, arguments)
        return partial(np.matmul, a, b, out)
    if kernel == "reduce" and arguments[0] in COMBINE:
        return _reduce(*arguments)
    return None


def _reduce(op: str, out: View, x: View) -> Callable[[], Any]:
    axes = tuple(range(len(out.shape), len(x.shape)))
    working = np.float64 if op == "sum" and is_float(x.dtype) else x.dtype
    return partial(reduce_into, COMBINE[op], as_numpy(x), axes, working, as_numpy(out))


def _elementwise(op: str, out: View, *inputs: Operand) -> Callable[[], Any]:
    arrays = [as_numpy(x) if isinstance(x, View) else np.array(x) for x in (*inputs, out)]
    if op == "copy" and arrays[0].dtype == out.dtype:
        return partial(np.copyto, arrays[1], arrays[0])
    return partial(ELEMENTWISE[op], *arrays)
