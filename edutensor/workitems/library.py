"""OpenCL C's built-in functions of numbers, and the rule that picks one form of a function.

Each function exists for many types. A call takes the form that suits every argument at least as
well as any other form does. If there is none, as in `max(1.5f, 0)`, it is ambiguous, and an error.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from edutensor.workitems.datatypes import (
    DTYPES,
    FLOATS,
    INTEGERS,
    VECTORS,
    integer_like,
    split,
    vector,
)


class Function(NamedTuple):
    scalars: Sequence[str]
    forms: str
    """Letters for the result and the parameters. T is one of `scalars` or a vector of it, and t is
    its component. I and U are integers of T's size, N is ints, n one int, and B a truth value."""
    compute: Callable[..., Any]
    takes: str = "lanes"  # or "bits", which gets T's width first; or "vectors", which are whole


class Form(NamedTuple):
    scalar: str
    result: str
    parameters: tuple[str, ...]


def _quiet(function: Callable[..., Any]) -> Callable[..., float]:
    """numpy gives inf and nan where Python raises."""
    return lambda *values: float(function(*map(np.float64, values)))


def _gamma(function: Callable[[float], float], x: float) -> float:
    try:
        return function(x)
    except OverflowError:
        return math.inf
    except ValueError:
        return math.inf if function is math.lgamma else 1 / np.float64(x) if x == 0 else math.nan


def _fma(a: float, b: float, c: float) -> float:
    """The product is not rounded."""
    plain = a * b + c
    return (
        float(Fraction(a) * Fraction(b) + Fraction(c)) if 0 < abs(a * b) < 1e300 > abs(c) else plain
    )


def _smoothstep(low: Any, high: Any, x: Any) -> Any:
    t = np.clip((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def _rotate(bits: int, x: int, by: int) -> int:
    x, by = x % (1 << bits), by % bits
    return x << by | x >> (bits - by)


_SAME = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh fabs floor ceil"
_SAME += " trunc rint degrees radians fmod hypot copysign"
_OF_FLOATS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME.split()},
    **{f"a{x}{h}": getattr(np, f"arc{x}{h}") for x in ("sin", "cos", "tan") for h in ("", "h")},
    **{f"{x}pi": lambda a, x=x: getattr(np, x)(a * np.pi) for x in ("sin", "cos", "tan")},
    **{f"a{x}pi": lambda a, x=x: getattr(np, f"arc{x}")(a) / np.pi for x in ("sin", "cos", "tan")},
    "exp10": lambda x: 10**x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": lambda x: np.trunc(x) + np.trunc(2 * np.modf(x)[0]),
    "sign": lambda x: np.sign(x) if abs(x) > 0 else x if x == 0 else 0,
    "logb": lambda x: np.floor(np.log2(abs(x))),
    "erf": math.erf,
    "erfc": math.erfc,
    "tgamma": lambda x: _gamma(math.gamma, x),
    "lgamma": lambda x: _gamma(math.lgamma, x),
}
_OF_TWO: dict[str, Callable[..., Any]] = {
    **{name: _OF_FLOATS.pop(name) for name in ("fmod", "hypot", "copysign")},
    "pow": np.power,
    "powr": lambda x, y: x**y if x >= 0 else math.nan,
    "atan2": np.arctan2,
    "atan2pi": lambda y, x: np.arctan2(y, x) / np.pi,
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "remainder": lambda x, y: math.remainder(x, y) if y and math.isfinite(x) else math.nan,
    "maxmag": lambda x, y: x if abs(x) > abs(y) else y if abs(y) > abs(x) else np.fmax(x, y),
    "minmag": lambda x, y: x if abs(x) < abs(y) else y if abs(y) < abs(x) else np.fmin(x, y),
}
_COMPARISONS = {"equal": np.equal, "notequal": np.not_equal, "less": np.less}
_COMPARISONS |= {
    "lessequal": np.less_equal,
    "greater": np.greater,
    "greaterequal": np.greater_equal,
}
_WHOLE, _ALL, _SIGNED = tuple(INTEGERS), (*INTEGERS, *FLOATS), tuple(INTEGERS)[::2]

FUNCTIONS = {
    **{name: Function(FLOATS, "TT", _quiet(f)) for name, f in _OF_FLOATS.items()},
    **{name: Function(FLOATS, "TTT", _quiet(f)) for name, f in _OF_TWO.items()},
    "fmax": Function(FLOATS, "TTT TTt", lambda a, b: b if a < b or a != a else a),
    "fmin": Function(FLOATS, "TTT TTt", lambda a, b: b if b < a or a != a else a),
    "fma": Function(FLOATS, "TTTT", _fma),
    "mad": Function(FLOATS, "TTTT", lambda a, b, c: a * b + c),
    "pown": Function(FLOATS, "TTN", _quiet(np.power)),
    "rootn": Function(
        FLOATS, "TTN", _quiet(lambda x, n: -((-x) ** (1 / n)) if x < 0 and n % 2 else x ** (1 / n))
    ),
    "ldexp": Function(FLOATS, "TTN TTn", lambda x, n: float(np.ldexp(x, n))),
    "ilogb": Function(FLOATS, "NT", lambda x: math.frexp(x)[1] - 1 if x else -(2**31)),
    "mix": Function(FLOATS, "TTTT TTTt", lambda x, y, a: x + (y - x) * a),
    "step": Function(FLOATS, "TTT TtT", lambda edge, x: 0.0 if x < edge else 1.0),
    "smoothstep": Function(FLOATS, "TTTT TttT", _quiet(_smoothstep)),
    "min": Function(_ALL, "TTT TTt", min),
    "max": Function(_ALL, "TTT TTt", max),
    "clamp": Function(_ALL, "TTTT TTtt", lambda x, low, high: min(max(x, low), high)),
    "select": Function(_ALL, "TTTI TTTU", lambda a, b, chooses_b: b if chooses_b else a),
    "abs": Function(_WHOLE, "UT", abs),
    "abs_diff": Function(_WHOLE, "UTT", lambda a, b: abs(a - b)),
    "add_sat": Function(_WHOLE, "TTT", lambda a, b: a + b),
    "sub_sat": Function(_WHOLE, "TTT", lambda a, b: a - b),
    "mad_sat": Function(_WHOLE, "TTTT", lambda a, b, c: a * b + c),
    "hadd": Function(_WHOLE, "TTT", lambda a, b: (a + b) >> 1),
    "rhadd": Function(_WHOLE, "TTT", lambda a, b: (a + b + 1) >> 1),
    "mul24": Function(("int", "uint"), "TTT", lambda a, b: a * b),
    "mad24": Function(("int", "uint"), "TTTT", lambda a, b, c: a * b + c),
    "mul_hi": Function(_WHOLE, "TTT", lambda bits, a, b: a * b >> bits, "bits"),
    "mad_hi": Function(_WHOLE, "TTTT", lambda bits, a, b, c: (a * b >> bits) + c, "bits"),
    "clz": Function(_WHOLE, "TT", lambda bits, x: bits - (x % 2**bits).bit_length(), "bits"),
    "popcount": Function(_WHOLE, "TT", lambda bits, x: (x % 2**bits).bit_count(), "bits"),
    "rotate": Function(_WHOLE, "TTT", _rotate, "bits"),
    "isnan": Function(FLOATS, "BT", math.isnan),
    "isinf": Function(FLOATS, "BT", math.isinf),
    "isfinite": Function(FLOATS, "BT", math.isfinite),
    "signbit": Function(FLOATS, "BT", lambda x: math.copysign(1, x) < 0),
    **{f"is{name}": Function(FLOATS, "BTT", _quiet(f)) for name, f in _COMPARISONS.items()},
    "any": Function(_SIGNED, "nT", lambda x: int(min(x) < 0), "vectors"),
    "all": Function(_SIGNED, "nT", lambda x: int(max(x) < 0), "vectors"),
    "dot": Function(FLOATS, "tTT", lambda a, b: float(np.dot(a, b)), "vectors"),
    "length": Function(FLOATS, "tT", lambda x: math.hypot(*x), "vectors"),
    "distance": Function(FLOATS, "tTT", math.dist, "vectors"),
    "normalize": Function(FLOATS, "TT", lambda x: np.divide(x, math.hypot(*x) or 1), "vectors"),
    "cross": Function(
        FLOATS, "TTT", lambda a, b: [*np.cross(a[:3], b[:3]), 0][: len(a)], "vectors"
    ),
}
_APPROXIMATED = "cos exp exp2 exp10 log log2 log10 powr rsqrt sin sqrt tan"
_FAST = {name: FUNCTIONS[name] for name in _APPROXIMATED.split()}
_FAST["divide"] = Function(FLOATS, "TTT", _quiet(np.divide))
_FAST["recip"] = Function(FLOATS, "TT", _quiet(np.reciprocal))
FUNCTIONS |= {
    f"{prefix}_{name}": function._replace(scalars=["float"])
    for prefix in ("native", "half")
    for name, function in _FAST.items()
}
FUNCTIONS |= {
    f"fast_{name}": FUNCTIONS[name]._replace(scalars=["float"])
    for name in ("length", "distance", "normalize")
}

TWO_RESULTS: dict[str, tuple[Callable[[float], Any], Callable[[float], Any]]] = {
    "sincos": (_quiet(np.sin), _quiet(np.cos)),
    "fract": (_quiet(lambda x: x - np.floor(x)), _quiet(np.floor)),
    "modf": (lambda x: math.modf(x)[0], lambda x: math.modf(x)[1]),
    "frexp": (lambda x: math.frexp(x)[0], lambda x: math.frexp(x)[1]),
}
"""These return the first result, and write the second through a pointer."""


def _forms(name: str, lanes: int) -> Iterator[Form]:
    function = FUNCTIONS[name]
    is_geometric = function.takes == "vectors" and "float" in function.scalars
    if is_geometric and not (3 if name == "cross" else 1) <= lanes <= 4:
        return
    for scalar, letters in product(function.scalars, function.forms.split()):
        signed = integer_like(scalar)
        scalars = {"T": scalar, "I": signed, "U": f"u{signed}", "N": "int"}
        scalars["B"] = signed if lanes > 1 else "int"
        types = {x: vector(kind, lanes) for x, kind in scalars.items()} | {"t": scalar, "n": "int"}
        yield Form(scalar, types[letters[0]], tuple(types[x] for x in letters[1:]))


def _cost(given: str, wanted: str) -> float:
    """An exact match is best, then a promotion, then a conversion, then filling a vector."""
    if given == wanted:
        return 0
    if given in VECTORS:
        return math.inf
    if wanted in VECTORS:
        return 3
    is_widened = wanted == "int" and DTYPES[given].itemsize < 4
    return 1 if is_widened or (given, wanted) == FLOATS else 2


def best_forms(name: str, given: Sequence[str]) -> list[Form]:
    """The forms that take the arguments, and that no other beats. A call needs exactly one."""
    lanes = max(split(kind)[1] for kind in given)
    costs = {form: list(map(_cost, given, form.parameters)) for form in _forms(name, lanes)}
    viable = {form: own for form, own in costs.items() if math.inf not in own}

    def beats(a: list[float], b: list[float]) -> bool:
        return a != b and all(x <= y for x, y in zip(a, b, strict=True))

    return [form for form, own in viable.items() if not any(beats(x, own) for x in viable.values())]


def saturated(x: float, scalar: str) -> float:
    limits = np.iinfo(DTYPES[scalar])
    return 0 if x != x else min(max(x, limits.min), limits.max)


def rounded(x: float, scalar: str, mode: str) -> float:
    """Round to a type: to the nearest "e"ven, toward "z"ero, or to the "p"ositive or "n"egative."""
    if not math.isfinite(x):
        return x
    if scalar in INTEGERS:
        ways: dict[str, Callable[[float], int]]
        ways = {"e": round, "z": int, "p": math.ceil, "n": math.floor}
        return ways[mode](x)
    near = DTYPES[scalar].type(x)
    goal = {"e": float(near), "z": 0.0, "p": math.inf, "n": -math.inf}[mode]
    is_past = float(near) < x <= goal or goal <= x < float(near)
    return float(np.nextafter(near, DTYPES[scalar].type(goal)) if is_past else near)


def reinterpreted(value: Any, old: str, new: str) -> Any:
    """The same bits as another type."""
    (source, count), (target, lanes) = split(old), split(new)
    numbers = np.array([*value, 0] if count == 3 else value, DTYPES[source], ndmin=1)
    result = numbers.view(DTYPES[target]).tolist()
    return tuple(result[:lanes]) if lanes > 1 else result[0]
