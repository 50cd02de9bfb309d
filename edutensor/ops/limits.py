"""The limits of a dtype, as plain Python numbers."""

import numpy as np

from edutensor.core import dtypes
from edutensor.core.dtypes import DTypeLike, as_dtype


class finfo:
    """A float's `bits`, `eps`, `max`, `min`, `resolution`, and `tiny`, its least normal value."""

    def __init__(self, type: DTypeLike = dtypes.float32) -> None:
        dtype = dtypes.float64 if type is float else as_dtype(type)
        if not dtype.is_floating_point:
            raise TypeError(f"finfo is for floats. For {dtype.name}, use iinfo.")
        limits = np.finfo(dtype.numpy)
        self.bits, self.dtype, self.eps = limits.bits, dtype.name, float(limits.eps)
        self.min, self.max = float(limits.min), float(limits.max)
        self.resolution = 10.0**-limits.precision
        self.tiny = self.smallest_normal = float(limits.tiny)

    def __repr__(self) -> str:
        names = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        figures = "".join(f"{name}={getattr(self, name):g}, " for name in names)
        return f"finfo({figures}dtype={self.dtype})"


class iinfo:
    """An integer's `bits`, `min` and `max`."""

    def __init__(self, type: DTypeLike) -> None:
        dtype = as_dtype(type)
        if dtype.is_floating_point or dtype is dtypes.bool_:
            raise TypeError(f"iinfo is for integers, not {dtype.name}. For floats, use finfo.")
        limits = np.iinfo(dtype.numpy)
        self.bits, self.dtype, self.min, self.max = limits.bits, dtype.name, limits.min, limits.max

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"
