"""C's preprocessor, from pcpp, with the macros that an OpenCL compiler defines."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pcpp

from edutensor.workitems.errors import KernelError, outside, refusal

_LONGEST, _MOST_TOKENS = 50_000, 300_000


class Token(NamedTuple):
    text: str
    line: int
    macro: str = ""  # the macro in the source that it came from


def _standard_texts() -> dict[str, str]:
    macros = {"__OPENCL_VERSION__": "120", "__OPENCL_C_VERSION__": "120", "cl_khr_fp64": "1"}
    macros |= {f"CL_VERSION_1_{n}": f"1{n}0" for n in range(3)}
    macros |= {"CLK_LOCAL_MEM_FENCE": "1", "CLK_GLOBAL_MEM_FENCE": "2", "__ENDIAN_LITTLE__": "1"}
    macros |= dict.fromkeys(("INFINITY", "HUGE_VALF"), "(1.0f / 0.0f)")
    macros |= {"HUGE_VAL": "(1.0 / 0.0)", "NAN": "(0.0f / 0.0f)", "MAXFLOAT": "FLT_MAX"}
    macros |= {"CHAR_BIT": "8", "SCHAR_MAX": "CHAR_MAX", "SCHAR_MIN": "CHAR_MIN"}
    for name, bits in {"CHAR": 8, "SHRT": 16, "INT": 32, "LONG": 64}.items():
        macros[f"{name}_MAX"] = str(2 ** (bits - 1) - 1)
        macros[f"{name}_MIN"] = f"(-{name}_MAX - 1)"
        macros[f"U{name}_MAX"] = hex(2**bits - 1)
    constants = {"E": math.e, "LOG2E": math.log2(math.e), "LOG10E": math.log10(math.e)}
    constants |= {"LN2": math.log(2), "LN10": math.log(10), "SQRT2": 2**0.5, "SQRT1_2": 0.5**0.5}
    constants |= {"PI": math.pi, "PI_2": math.pi / 2, "PI_4": math.pi / 4, "1_PI": 1 / math.pi}
    constants |= {"2_PI": 2 / math.pi, "2_SQRTPI": 2 / math.sqrt(math.pi)}
    for name, value in constants.items():
        macros |= {f"M_{name}": repr(value), f"M_{name}_F": f"{value!r}f"}
    for name, dtype, suffix in (("FLT", "float32", "f"), ("DBL", "float64", "")):
        info = np.finfo(dtype)
        for limit, number in {"MAX": info.max, "MIN": info.tiny, "EPSILON": info.eps}.items():
            macros[f"{name}_{limit}"] = f"{float(number)!r}{suffix}"
        whole = {"DIG": info.precision, "MANT_DIG": info.nmant + 1, "RADIX": 2}
        whole |= {"MAX_EXP": info.maxexp, "MIN_EXP": info.minexp + 1}
        macros |= {f"{name}_{limit}": f"({number})" for limit, number in whole.items()}
    return macros


@functools.cache
def _standard_macros() -> dict[str, Any]:
    preprocessor = _Preprocessor("", {})
    for name, value in _standard_texts().items():
        preprocessor.define(f"{name} {value}")
    return dict(preprocessor.macros)


def preprocess(source: str) -> list[Token]:
    """The tokens that the compiler proper gets, with the spaces between them."""
    if len(source) > _LONGEST:
        raise KernelError(f"This source is too long to step: over {_LONGEST:,} characters.")
    preprocessor = _Preprocessor(source, _standard_macros())
    preprocessor.parse(source)
    try:
        tokens = list(_joined(iter(preprocessor.token, None), signs=()))
    except (IndexError, AttributeError):  # pcpp takes a directive's arguments for granted
        line = getattr(preprocessor.lastdirective, "lineno", 1)
        raise refusal(source, line, "this directive is incomplete.") from None
    return [
        Token(x.value, x.lineno, [*getattr(x, "expanded_from", ()), ""][-2:][0]) for x in tokens
    ]


def _joined(tokens: Iterable[Any], signs: tuple[str, ...] = ("+", "-")) -> Iterator[Any]:
    """pcpp cuts `^=` in two and `1.5f` in four, where a macro named f would replace the last.

    It cuts what `##` pastes too. By then, a sign that follows a number is no part of an exponent.
    """
    last = None
    for token in tokens:
        if last and _continues(last.value, token.value, signs):
            last.value += token.value
            continue
        if last:
            yield last
        last = token
    if last:
        yield last


def _continues(start: str, more: str, signs: tuple[str, ...]) -> bool:
    if start.removeprefix(".")[:1].isdigit():
        is_exponent = start[-1] in "eEpP" and more in signs
        return is_exponent or more[:1].isalnum() or more[:1] in ("_", ".")
    return (start == "." and more[:1].isdigit()) or (start, more) == ("^", "=")


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self, text: str, macros: dict[str, Any]) -> None:
        super().__init__()
        self._text, self._expanded = text, 0
        self.macros.update(macros)

    def tokenize(self, text: str) -> list[Any]:
        return list(_joined(super().tokenize(text)))

    def group_lines(self, text: str, path: str) -> Iterator[list[Any]]:
        return (list(_joined(line)) for line in super().group_lines(text, path))

    def expand_macros(self, tokens: list[Any], *outer: list[str]) -> Any:
        self._expanded += len(tokens)
        if self._expanded > _MOST_TOKENS:
            raise KernelError("This source is too long to step, once its macros are expanded.")
        return super().expand_macros(tokens, *outer)

    def include(self, *_: Any) -> NoReturn:
        advice = "OpenCL C has no standard headers, and its functions need none. Delete the line."
        raise refusal(self._text, self.lastdirective.lineno, f"{outside('#include')} {advice}")

    def on_error(self, file: str, line: int, message: str) -> NoReturn:
        problem = message.partition(" due to ")[0].partition(" from ")[0].rstrip(".")
        line = line or self.lastdirective.lineno
        raise refusal(self._text, line, f"{problem[0].lower()}{problem[1:]}.")

    def on_directive_unknown(self, directive: Any, *_: Any) -> bool:
        if directive.value == "error":
            raise refusal(self._text, directive.lineno, "this #error stops the compiler.")
        if directive.value not in ("pragma", "warning", "line"):
            problem = "in C a comment starts with //. A # starts a directive, such as #define."
            raise refusal(self._text, directive.lineno, problem)
        return True
