"""C's numbers in Python's. A float is rounded to 32 bits after every op, and an integer wraps."""

from __future__ import annotations

import math
from collections.abc import Callable
from ctypes import c_float
from typing import Any

import numpy as np

INTEGERS = {
    "char": 8,
    "uchar": 8,
    "short": 16,
    "ushort": 16,
    "int": 32,
    "uint": 32,
    "long": 64,
    "ulong": 64,
}
RANKS = ("int", "uint", "long", "ulong", "float", "double")
"""Of two operands, the one that comes later here decides the type."""
DTYPES = {
    name: np.dtype(f"{'uint' if name[0] == 'u' else 'int'}{bits}")
    for name, bits in INTEGERS.items()
}
DTYPES |= {
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
    "bool": np.dtype(np.bool_),
}

CONSTANTS = {
    "true": ("1", "int"),
    "false": ("0", "int"),
    "CLK_LOCAL_MEM_FENCE": ("1", "int"),
    "CLK_GLOBAL_MEM_FENCE": ("2", "int"),
    "INT_MAX": (str(2**31 - 1), "int"),
    "INT_MIN": (str(-(2**31)), "int"),
    "INFINITY": ("inf", "float"),
    "NAN": ("nan", "float"),
    **dict.fromkeys(("FLT_MAX", "MAXFLOAT"), (repr(float(np.finfo(np.float32).max)), "float")),
    "M_PI_F": (repr(c_float(math.pi).value), "float"),
}


def converted(code: str, old: str, new: str) -> str:
    """Python code for a value in another type. With no old type, the value is an op's result."""
    if old == new:
        return code
    if new == "bool":
        return f"int({code} != 0)"
    if new not in INTEGERS:
        return f"c_float({code}).value" if new == "float" else f"float({code})"
    code, half = f"whole({code})" if old in ("float", "double") else code, 2 ** (INTEGERS[new] - 1)
    return (
        f"({code} & {2 * half - 1})"
        if new[0] == "u"
        else f"(({code} + {half} & {2 * half - 1}) - {half})"
    )


def _quiet(function: Callable[..., Any]) -> Callable[..., float]:
    return lambda *values: float(function(*map(np.float64, values)))


def _quotient(a: int, b: int) -> int:
    """C rounds toward zero, where Python rounds down."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


_SAME = "exp exp2 log log2 log10 log1p sqrt sin cos tan tanh fabs floor ceil trunc fmax fmin fmod"
FLOAT_FUNCTIONS: dict[str, tuple[int, Callable[..., float]]] = {
    **{name: (getattr(np, name).nin, _quiet(getattr(np, name))) for name in _SAME.split()},
    **dict.fromkeys(("pow", "pown", "powr"), (2, _quiet(np.power))),
    "rsqrt": (1, _quiet(lambda x: 1 / np.sqrt(x))),
    "round": (1, _quiet(lambda x: np.trunc(x + np.copysign(0.5, x)))),
    "erf": (1, math.erf),
    "fma": (3, lambda a, b, c: a * b + c),
    "mad": (3, lambda a, b, c: a * b + c),
}
NAMES: dict[str, Any] = {
    "c_float": c_float,
    "inf": math.inf,
    "nan": math.nan,
    "whole": lambda x: int(x) if math.isfinite(x) else 0,
    "quotient": _quotient,
    "remainder": lambda a, b: a - b * _quotient(a, b),
    "divide": lambda a, b: a / b if b else float(np.float64(a) / b),
    "clamp": lambda x, low, high: min(max(x, low), high),
    "isnan": math.isnan,
    "isinf": math.isinf,
    **{name: function for name, (_, function) in FLOAT_FUNCTIONS.items()},
}
"""What translated code may call."""
