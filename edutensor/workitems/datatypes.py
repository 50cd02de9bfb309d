"""OpenCL C's types, and Python code that converts between them.

The type of a number or a vector is its name, such as "float4". A vector's value is a tuple.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

INTEGERS = {
    f"{sign}{name}": bits
    for name, bits in {"char": 8, "short": 16, "int": 32, "long": 64}.items()
    for sign in ("", "u")
}
FLOATS = ("float", "double")
RANKS = ("bool", *INTEGERS, *FLOATS)
"""Of two operands, the one that comes later here decides the type."""
DTYPES = {name: np.dtype(f"{name[0].strip('csil')}int{bits}") for name, bits in INTEGERS.items()}
DTYPES |= {"float": np.dtype("float32"), "double": np.dtype("float64"), "bool": np.dtype("bool")}
VECTORS = {f"{name}{n}": (name, n) for name in RANKS[1:] for n in (2, 3, 4, 8, 16)}
ADDRESS_SIZED = {"size_t": "ulong", "uintptr_t": "ulong", "ptrdiff_t": "long", "intptr_t": "long"}
TYPE_NAMES = {name: name for name in (*RANKS[1:], *VECTORS)} | ADDRESS_SIZED


class Pointer(NamedTuple):
    """Its value is a pair of a memory and an index, which counts numbers and never vectors."""

    element: str
    space: str
    is_const: bool
    rows: tuple[int, ...] = ()
    """Of an array: its sizes. The first is 0 in a pointer to the rows of an array."""

    @property
    def is_array(self) -> bool:
        return bool(self.rows and self.rows[0])

    def decayed(self) -> Pointer:
        """The pointer that an array becomes in an expression."""
        return self._replace(rows=(0, *self.rows[1:]) if self.rows[1:] else ())

    def __str__(self) -> str:
        rows = "".join(f"[{n}]" for n in self.rows[1:])
        return f"pointer to __{self.space} {self.element}{rows}"


class Value(NamedTuple):
    code: str
    type: Any  # a name, or a `Pointer`


def split(kind: str) -> tuple[str, int]:
    """The type of a vector's components, and how many it has. A number has one."""
    return VECTORS.get(kind, (kind, 1))


def vector(scalar: str, lanes: int) -> str:
    return f"{scalar}{lanes}" if lanes > 1 else scalar


def stride(kind: str) -> int:
    """How many numbers one element takes up in memory. A vector of 3 takes 4."""
    lanes = split(kind)[1]
    return 4 if lanes == 3 else lanes


def integer_like(scalar: str) -> str:
    """The signed integer of the same size."""
    return next(name for name in INTEGERS if DTYPES[name].itemsize == DTYPES[scalar].itemsize)


def promoted(kind: str) -> str:
    """C computes with nothing narrower than an int."""
    return max(kind, "int", key=RANKS.index)


def each_lane(body: str, *vectors: str) -> str:
    """Code that computes `body` for each component. It calls the components a, b and c."""
    return f"tuple(map(lambda {', '.join('abc'[: len(vectors)])}: {body}, {', '.join(vectors)}))"


def converted(code: str, old: str, new: str) -> str:
    """Python code for a number in another type. With no old type, it is an op's result."""
    if old == new:
        return code
    if new in VECTORS:
        scalar, lanes = VECTORS[new]
        return f"(({converted(code, old, scalar)},) * {lanes})"
    if new == "bool":
        return f"int({code} != 0)"
    if new not in INTEGERS:
        return f"c_float({code}).value" if new == "float" else f"float({code})"
    code, half = f"whole({code})" if old in FLOATS else code, 2 ** (INTEGERS[new] - 1)
    if new[0] == "u":
        return f"({code} & {2 * half - 1})"
    return f"(({code} + {half} & {2 * half - 1}) - {half})"
