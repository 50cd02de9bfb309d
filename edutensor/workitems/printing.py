"""OpenCL's `printf`, whose conversions are C's with one more for vectors, as in `%v4hlf`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from edutensor.workitems.datatypes import FLOATS, INTEGERS, split

_CONVERSION = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(?:v(\d+))?(hh|hl|h|ll|l|z)?(.?)", re.S)
_BITS = {"hh": 8, "h": 16, "l": 64, "ll": 64, "z": 64}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def unquoted(text: str) -> str:
    """The characters of a string in C."""
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), text[1:-1])


def mismatch(template: str, kinds: Sequence[Any]) -> str:
    """Why a driver would print nonsense for arguments of these types, if it would."""
    conversions = [x for x in _CONVERSION.finditer(template) if x[0] != "%%"]
    if len(conversions) > len(kinds):
        return f"calls printf with no argument for its {conversions[len(kinds)][0]}."
    for found, kind in zip(conversions, kinds, strict=False):
        scalar, lanes = split(kind)
        letters = (
            "fFeEgG" if scalar in FLOATS else "diuxXoc" if scalar in (*INTEGERS, "bool") else ""
        )
        letters = "s" if kind == "string" else letters
        if found[4] not in list(letters) or int(found[2] or 1) != lanes:
            advice = "Use %d for an int, and %f for a float."
            if lanes > 1 or found[2]:
                advice += " A float4 takes %v4hlf."
            return f"gives printf a value of type {kind} for its {found[0]}. {advice}"
    return ""


def formatted(template: str, *values: Any) -> str:
    rest = iter(values)

    def conversion(found: re.Match[str]) -> str:
        if found[0] == "%%":
            return "%"
        flags, lanes, length, letter = found.groups()
        numbers = next(rest) if lanes else [next(rest)]
        if letter in "diuxXoc":
            size = 2 ** (8 if letter == "c" else _BITS.get(length, 32))
            lowest = -size // 2 if letter in "di" else 0
            numbers = [(x - lowest) % size + lowest for x in numbers]
        return ",".join(f"%{flags}{letter}" % x for x in numbers)

    return _CONVERSION.sub(conversion, template)
