"""The error function, which GELU needs and numpy lacks.

Python has one, but calls it element by element. So we call it once for each point of a fine grid,
and draw straight lines between them. That is off by 5e-9 of the value at most, a tenth of what
rounding to float32 may cost.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_STEPS = 8192  # points of the grid for each unit of x
_FLAT = 4  # from here on, erf rounds to 1 in float32


@functools.cache
def _lines() -> tuple[NDArray[Any], NDArray[Any]]:
    """The height at each point of the grid, and the rise to the next."""
    heights = np.array([math.erf(step / _STEPS) for step in range(_FLAT * _STEPS + 2)])
    return heights, np.diff(heights)


def erf(x: NDArray[Any], out: NDArray[Any]) -> None:
    if x.dtype == np.float64:  # which holds more digits than the lines give
        out[...] = np.frompyfunc(math.erf, 1, 1)(x)
        return
    heights, rises = _lines()
    place = np.minimum(np.abs(x), _FLAT, dtype=np.float64) * _STEPS
    point = np.fmax(place, 0).astype(np.intp)  # a NaN looks up point 0, and stays a NaN
    np.copysign(heights[point] + (place - point) * rises[point], x, out=out)
