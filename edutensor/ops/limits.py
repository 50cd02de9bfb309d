"""The default dtype, and the limits of a dtype as plain Python numbers."""

from importlib import import_module
from typing import Any

from edutensor import absent
from edutensor.core import dtypes
from edutensor.core.dtypes import DType, DTypeLike, as_dtype
from edutensor.plugin.dtypes import is_float, limits_of


def get_default_dtype() -> DType:
    """The dtype of Python's floats and of new tensors. It starts as float32."""
    return dtypes.default


def set_default_dtype(d: DTypeLike, /) -> None:
    """Choose the float dtype for Python's floats, new tensors and new layers, in all threads."""
    if not is_float((dtype := as_dtype(d)).numpy):
        raise TypeError(f"The default dtype must be a float, not {dtype.name}.")
    dtypes.default = dtype


def _float_limits(kind: Any) -> Any:
    if isinstance(kind, absent.Part) and kind.__name__.startswith("torch.float8"):
        # No tensor has such a dtype, but libraries ask for its range.
        return import_module("ml_dtypes").finfo(kind.__name__.removeprefix("torch."))
    dtype = dtypes.float64 if kind is float else as_dtype(kind or dtypes.default)
    if not dtype.is_floating_point:
        raise TypeError(f"finfo is for floats. For {dtype.name}, use iinfo.")
    return limits_of(dtype.numpy)


class finfo:
    """A float's `bits`, `eps`, `max`, `min`, `resolution`, and `tiny`, its least normal value."""

    def __init__(self, type: DTypeLike | None = None) -> None:
        limits = _float_limits(type)
        self.bits, self.dtype, self.eps = limits.bits, limits.dtype.name, float(limits.eps)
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
        limits = limits_of(dtype.numpy)
        self.bits, self.dtype, self.min, self.max = limits.bits, dtype.name, limits.min, limits.max

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"
