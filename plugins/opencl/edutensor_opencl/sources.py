"""The text of a program: the macros of one build, then files from `cl/`."""

import re
from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from edutensor.plugin import DTYPES, ELEMENTWISE_OPS, EXTRA_DTYPES, REDUCE_OPS, is_float, is_half
from edutensor_opencl.walks import MAX_RANK

OP_CODES = {
    op: code for code, op in enumerate([*ELEMENTWISE_OPS, *REDUCE_OPS, "relu_grad", "add_scaled"])
}
_DTYPES = (*DTYPES, *EXTRA_DTYPES)

_C_TYPES = {
    "bool": "uchar",
    "uint8": "uchar",
    "int8": "char",
    "int16": "short",
    "int32": "int",
    "int64": "long",
    "uint16": "ushort",
    "uint32": "uint",
    "uint64": "ulong",
    "float16": "half",
    "bfloat16": "ushort",
    "float32": "float",
    "float64": "double",
}
_UNSIGNED: dict[np.dtype[Any], np.dtype[Any]] = {
    np.dtype(name): np.dtype(f"u{name}") for name in ("int8", "int16", "int32", "int64")
}

# A function with the comment above it, up to the brace that closes it at the start of a line.
_FUNCTION = re.compile(r"(?m)(?:^//.*\n)*^(?:__kernel|INLINE|CALLED) \w+ (\w+)\((?s:.*?)^}\n")


@cache
def dtype_code(dtype: np.dtype[Any]) -> int:
    return _DTYPES.index(dtype.name)


@cache
def zero_of(dtype: np.dtype[Any]) -> np.generic:
    """A zero of the type that a dtype's kernels compute in."""
    wider = {"int8": np.int32, "int16": np.int32, "uint16": np.uint32}.get(dtype.name, dtype.type)
    return np.float32(0) if is_half(dtype) else wider(0)


def unsigned(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype to build for where a kernel only adds and multiplies: unsigned integers wrap."""
    return _UNSIGNED.get(dtype, dtype)


class ProgramSource(NamedTuple):
    """The files of one program, after the two that all share, and any constants that they need."""

    files: tuple[str, ...]
    constants: tuple[tuple[str, int], ...] = ()
    alternatives: tuple[str, ...] = ()
    """Kernels that the shape chooses between. They are compiled together."""
    generated: str = ""
    """Code that comes after the first of the files."""

    def text(self, dtype: np.dtype[Any], device_macros: Mapping[str, int]) -> str:
        """All that the compiler gets."""
        macros = {
            "STORED": _C_TYPES[dtype.name],
            "NUMBER": _C_TYPES[zero_of(dtype).dtype.name],
            "ITEMSIZE": dtype.itemsize,
            "IS_BOOL": int(dtype.kind == "b"),
            "IS_SIGNED": int(dtype.kind == "i"),
            "IS_FLOAT": int(is_float(dtype)),
            "IS_HALF": int(dtype == np.float16),
            "IS_BFLOAT": int(dtype.name == "bfloat16"),
            "IS_WIDENED": int(zero_of(dtype).dtype != dtype),
            "MAX_RANK": MAX_RANK,
            **device_macros,
            **dict(self.constants),
        }
        header = "".join(f"#define {name} {value}\n" for name, value in macros.items())
        for prefix, names in (("OP", OP_CODES), ("DTYPE", _DTYPES)):
            header += f"enum {{{', '.join(f'{prefix}_{name.upper()}' for name in names)}}};\n"
        files = ("numbers.cl", "walk.cl", self.files[0], "generated", *self.files[1:])
        texts = {name: self.generated if name == "generated" else _read(name) for name in files}
        return header + "".join(
            f'\n#line 1 "{name}"\n{text}' for name, text in texts.items() if text
        )

    def excerpt(self, kernel: str) -> str:
        """What a reader wants: one kernel, and then the functions of its file that it calls."""
        if self.generated:
            return self.generated
        functions = {found[1]: found[0] for found in _FUNCTION.finditer(_read(self.files[-1]))}
        shown = [functions.pop(kernel)]
        for text in shown:
            shown += [functions.pop(name) for name in list(functions) if f"{name}(" in text]
        return "\n".join(shown)


def _read(name: str) -> str:
    return (resources.files("edutensor_opencl") / "cl" / name).read_text("utf-8")
