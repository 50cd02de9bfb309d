"""C's numbers in Python's: how they are written, and what translated code calls to compute."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Sequence
from ctypes import c_float
from typing import Any

from edutensor.workitems.datatypes import INTEGERS, Value, converted

_DECIMAL = r"(?:\d+\.\d*|\.\d+)(?:e[+-]?\d+)?|\d+e[+-]?\d+"
_HEXADECIMAL = r"0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)p[+-]?\d{1,3}"


def literal(text: str) -> Value | None:
    """A number or a character as it is written in C. Its type follows from its size and suffix."""
    if re.fullmatch(r"""'([ -&(-\[\]-~]|\\[0abfnrtv\\'"])'""", text):
        return Value(str(ord(ast.literal_eval(text))), "int")
    text = text.lower()
    if found := re.fullmatch(r"(0x[\da-f]+|0b[01]+|0[0-7]*|[1-9]\d{0,19})(u?l?|lu)", text):
        digits, suffix = found.groups()
        number = int(digits, 8 if re.match(r"0\d", digits) else 0)
        for kind in ("int", "uint", "long", "ulong")[2 if "l" in suffix else 0 :]:
            is_unsigned = kind[0] == "u"
            is_allowed = is_unsigned == ("u" in suffix) or (is_unsigned and digits[0] == "0")
            if is_allowed and number < 2 ** (INTEGERS[kind] - (not is_unsigned)):
                return Value(str(number), kind)
        return Value(str(number), "ulong") if number < 2**64 else None
    if found := re.fullmatch(f"({_DECIMAL}|{_HEXADECIMAL})(f?)", text):
        value = float.fromhex(found[1]) if "x" in text else float(found[1])
        kind = "float" if found[2] else "double"
        return Value(converted(repr(value), "double", kind), kind)
    return None


def _quotient(a: int, b: int) -> int:
    """C rounds toward zero, where Python rounds down."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _replaced(new: Sequence[Any], lanes: Sequence[int], old: Sequence[Any]) -> tuple[Any, ...]:
    """`old` is evaluated last, as in `v.x = v.y = 0` the new value changes it."""
    changes = dict(zip(lanes, new, strict=True))
    return tuple(changes.get(lane, value) for lane, value in enumerate(old))


NAMES: dict[str, Any] = {
    "c_float": c_float,
    "inf": math.inf,
    "nan": math.nan,
    "whole": lambda x: int(x) if math.isfinite(x) else 0,
    "quotient": _quotient,
    "remainder": lambda a, b: a - b * _quotient(a, b),
    "divide": lambda a, b: a / b if b else a * math.copysign(math.inf, b),
    "picked": lambda values, lanes: tuple(values[lane] for lane in lanes),
    "replaced": _replaced,
}
"""What the code of an operator may call. An expression that needs no more is a constant."""
