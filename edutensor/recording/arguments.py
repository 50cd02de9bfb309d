"""An op's arguments other than tensors, as the short text that a recording keeps of them."""

import numpy as np

from edutensor.core.dtypes import DType
from edutensor.recording.excerpts import without_folders
from edutensor.registry import Device


def argument_text(value: object, depth: int = 0) -> str:
    """An argument in a few characters. No `repr` of the user's is run, as it might do anything."""
    if isinstance(value, float | np.floating):
        return f"{value:g}"
    if isinstance(value, int | np.integer) and abs(int(value)) < 1 << 64:
        return str(value)
    if value is None or value is ... or isinstance(value, Device | str):
        return "..." if value is ... else without_folders(str(value))[:40]
    if isinstance(value, DType):
        return value.name
    if isinstance(value, slice):
        bounds = [
            "" if x is None else argument_text(x) for x in (value.start, value.stop, value.step)
        ]
        return ":".join(bounds).removesuffix(":")
    if isinstance(value, list | tuple) and len(value) <= 8 and depth < 2:
        return f"({', '.join(argument_text(x, depth + 1) for x in value)})"
    return type(value).__name__
