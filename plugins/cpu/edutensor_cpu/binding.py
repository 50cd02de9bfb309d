"""The optional `bind`: a launch as one call of numpy, with its arrays wrapped ahead of time.

A captured step replays these in a loop. A first reading can skip this file.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from edutensor.plugin import Operand, View
from edutensor_cpu.kernels import ELEMENTWISE, as_numpy


def bound(kernel: str, *arguments: Any) -> Callable[[], Any] | None:
    """The call, or None for a launch that gains nothing from it."""
    if kernel == "elementwise":
        return _elementwise(*arguments)
    if kernel == "matmul" and arguments[0].dtype != np.float16:
        out, a, b = map(as_numpy, arguments)
        return partial(np.matmul, a, b, out)
    return None


def _elementwise(op: str, out: View, *inputs: Operand) -> Callable[[], Any]:
    arrays = [as_numpy(x) if isinstance(x, View) else np.array(x) for x in (*inputs, out)]
    if op == "copy" and arrays[0].dtype == out.dtype:
        return partial(np.copyto, arrays[1], arrays[0])
    return partial(ELEMENTWISE[op], *arrays)
