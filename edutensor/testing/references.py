"""What each kernel must give, worked out the slow way: one element at a time, in Python's numbers.

No device computes like this, so a device and its reference cannot share a mistake. Each reference
returns the exact result and, for floats, a bound on the error that rounding can explain.
"""

import math
import operator
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from edutensor.plugin.dtypes import converted, is_float, is_half, limits_of
from edutensor.testing.cases import Values

Expected = tuple[Values, Values | float]
"""The right values, and how far each may be off."""


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _floor_divide(a: Any, b: Any) -> Any:
    if b == 0:
        return _divide(a, b) if isinstance(a, float) else 0
    return a // b


def _remainder(a: Any, b: Any) -> Any:
    if b == 0:
        return math.nan if isinstance(a, float) else 0
    return a % b


def _pow(a: Any, b: Any) -> Any:
    if isinstance(a, int):
        return pow(a, b, 2**64)
    try:
        return math.pow(a, b)
    except (OverflowError, ValueError):  # Python raises where IEEE 754 has an answer
        if a < 0 and b % 1:
            return math.nan
        return math.copysign(math.inf, a) if b % 2 == 1 else math.inf


def _propagating_nan(choose: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: next((x for x in values if x != x), None) or choose(values)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "negative": operator.neg,
    "abs": abs,
    "floor": lambda x: float(math.floor(x)) if math.isfinite(x) else x,
    "exp": lambda x: math.inf if x > 709.78 else math.exp(x),
    "log": lambda x: math.log(x) if x > 0 else -math.inf if x == 0 else math.nan,
    "log1p": lambda x: math.log1p(x) if x > -1 else -math.inf if x == -1 else math.nan,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "sin": lambda x: math.sin(x) if math.isfinite(x) else math.nan,
    "cos": lambda x: math.cos(x) if math.isfinite(x) else math.nan,
    "tanh": math.tanh,
    # The devices in this project build on math.erf, so the reference uses a series instead.
    "erf": lambda x: 1 - math.erfc(x) if abs(x) > 0.5 else _erf_series(x),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "pow": _pow,
    "maximum": _propagating_nan(max),
    "minimum": _propagating_nan(min),
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "where": lambda condition, a, b: a if condition else b,
}

_ROUNDINGS = {
    **dict.fromkeys(("exp", "log", "log1p", "sqrt", "sin", "cos", "tanh"), 8),
    **dict.fromkeys(("divide", "floor_divide", "remainder"), 4),
    **dict.fromkeys(("erf", "pow"), 20),
}
"""Units in the last place: a little more than OpenCL allows. The other ops must be exact."""


def _erf_series(x: float) -> float:
    terms = (x * (-x * x) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(14))
    return 2 / math.sqrt(math.pi) * math.fsum(terms)


def _cast(x: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(x, float) and dtype.kind in "iu":
        return 0 if math.isnan(x) else int(max(-(2**63), min(x, 2**63 - 1)))
    return x


def _store(numbers: list[Any], like: Values) -> Values:
    """Python numbers in the shape and dtype of `like`: floats are rounded, and integers wrap."""
    if like.dtype.kind == "b":
        numbers = [x != 0 for x in numbers]
    elif not is_float(like.dtype):
        span, lowest = 256**like.dtype.itemsize, np.iinfo(like.dtype).min
        numbers = [(x - lowest) % span + lowest for x in numbers]
    return np.reshape(converted(numbers, like.dtype), like.shape)


def _rounding_bound(roundings: int, magnitudes: Any, exact: Values) -> Values | float:
    """The error of so many roundings of numbers as large as `magnitudes`."""
    if not is_float(exact.dtype) or not roundings:
        return 0.0
    working = np.finfo(np.promote_types(exact.dtype, np.float32))
    slack: Values = roundings * float(working.eps) * np.abs(np.asarray(magnitudes, np.float64))
    slack = slack.reshape(exact.shape) + float(working.tiny)  # a device may flush below this
    if is_half(exact.dtype):  # a tiny error can change the last rounding, by one step
        limits = limits_of(exact.dtype)
        sizes = abs(exact.astype(np.float64)).clip(float(limits.tiny), float(limits.max))
        slack = slack + 2 ** np.floor(np.log2(sizes)) * float(limits.eps)
    return slack


def elementwise(op: str, out: Values, *inputs: Values) -> Expected:
    columns = [np.broadcast_to(x, out.shape).ravel().tolist() for x in inputs]
    if op == "copy":
        return _store([_cast(x, out.dtype) for x in columns[0]], out), 0.0
    numbers = list(map(_FUNCTIONS[op], *columns))
    if is_half(out.dtype):
        numbers = np.array(numbers, np.float32).tolist()
    exact = _store(numbers, out)
    return exact, _rounding_bound(_ROUNDINGS.get(op, 0), exact, exact)


def _total(row: list[Any]) -> Any:
    rough = sum(row)
    return math.fsum(row) if isinstance(rough, float) and math.isfinite(rough) else rough


def _error_scale(row: list[Any]) -> Any:
    """What the rounding of a sum grows with: its terms, and its running total."""
    return 8 * sum(map(abs, row)) + sum(map(abs, accumulate(row))) / 2


def _first_best(row: list[Any], choose: Callable[..., Any]) -> int:
    nans = [i for i, x in enumerate(row) if x != x]
    return nans[0] if nans else row.index(choose(row))


def reduce(op: str, out: Values, x: Values) -> Expected:
    rows = x.reshape(out.size, -1).tolist()
    if op == "sum":
        exact = _store([_total(row) for row in rows], out)
        return exact, _rounding_bound(1, [_error_scale(row) for row in rows], exact)
    places = [_first_best(row, max if op.endswith("max") else min) for row in rows]
    if op.startswith("arg"):
        return _store(places, out), 0.0
    return _store([row[place] for row, place in zip(rows, places, strict=True)], out), 0.0


def matmul(out: Values, a: Values, b: Values) -> Expected:
    """A sum of outer products: Python would be too slow here, and this calls no BLAS."""
    wide: Any = np.float64 if is_float(out.dtype) else np.int64
    a, b = a.astype(wide), b.astype(wide)
    total, at_stake = np.zeros(out.shape, wide), np.zeros(out.shape)
    for k in range(a.shape[-1]):
        products = a[..., :, k, None] * b[..., None, k, :]
        total += products
        at_stake += 8.0 * abs(products) + abs(total) / 2
    exact = total.astype(out.dtype)
    return exact, _rounding_bound(1, at_stake, exact)


def _rows(x: Values) -> list[list[Any]]:
    rows: list[list[Any]] = x.reshape(-1, x.shape[-1]).tolist()
    return rows


def gather(out: Values, source: Values, index: Values) -> Expected:
    pairs = zip(_rows(source), _rows(index), strict=True)
    return _store([row[place] for row, places in pairs for place in places], out), 0.0


def scatter(out: Values, index: Values, values: Values, add: bool) -> Expected:
    terms = []  # for each element of out: its old value, then all that is sent to it
    for old, places, row in zip(_rows(out), _rows(index), _rows(values), strict=True):
        received = [[x] for x in old]
        for place, x in zip(places, row, strict=True):
            received[place].append(x)
        terms += received
    if not add:
        return _store([each[-1] for each in terms], out), 0.0
    exact = _store([_total(each) for each in terms], out)
    return exact, _rounding_bound(1, [_error_scale(each) for each in terms], exact)
