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
_CACHED = 2**13  # so many elements at a time stay in the processor's cache


@functools.cache
def _lines() -> tuple[NDArray[Any], NDArray[Any]]:
    """The slope and intercept of the line that leads away from 0 at each point of the grid."""
    heights = np.array([math.erf(step / _STEPS) for step in range(_FLAT * _STEPS + 2)])
    slopes = np.diff(heights)
    intercepts = heights[:-1] - slopes * np.arange(len(slopes))
    # The line at 0 gets an intercept of -0.0, and adding that keeps the sign of either zero.
    return np.r_[slopes[::-1], slopes[1:]], np.r_[-intercepts[::-1], intercepts[1:]]


def erf(x: NDArray[Any], out: NDArray[Any]) -> None:
    if x.dtype == np.float64:  # which holds more digits than the lines give
        out[...] = np.frompyfunc(math.erf, 1, 1)(x)
        return
    slopes, intercepts = _lines()
    places = np.asarray(x, np.float32).reshape(-1).clip(-_FLAT, _FLAT)
    places *= _STEPS
    for start in range(0, places.size, _CACHED):
        place = places[start : start + _CACHED]
        point = (place.astype(np.int32) + _FLAT * _STEPS).astype(np.intp)
        values = slopes.take(point, mode="clip")  # a NaN takes any line, and stays a NaN
        values *= place
        values += intercepts.take(point, mode="clip")
        place[...] = values
    out[...] = places.reshape(out.shape)
