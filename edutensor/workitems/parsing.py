"""From OpenCL C to a syntax tree. pycparser reads plain C, so OpenCL's own words are swapped first.

`__kernel` becomes `static`, `__local` becomes `volatile`, and `__global` becomes `_Atomic`. Those
three have no other use in the subset, and every line keeps its number.
"""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from pycparser import c_parser

from edutensor.workitems.errors import KernelError, quoted

_WORDS = {"kernel": "static", "local": "volatile", "global": "_Atomic", "private": ""}
_WORDS |= {f"__{word}": plain for word, plain in _WORDS.items()}
_WORDS |= dict.fromkeys(("constant", "__constant"), "const _Atomic")
_WORDS |= dict.fromkeys(("static", "inline", "volatile", "restrict", "__restrict"), "")
_TYPES = "typedef int bool, uchar, ushort, uint, ulong, size_t;\n#line 1\n"
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_TOKEN = re.compile(r"\.?\d[\w.]*|\w+")
_FOREIGN = re.compile(
    r"(u?(char|short|int|long)|float|double|half)(2|3|4|8|16)|half|image\dd_t|__attribute__"
)
_CUDA = {
    **dict.fromkeys(
        ("threadIdx", "blockIdx", "blockDim"),
        "get_local_id(0), get_group_id(0) and get_local_size(0)",
    ),
    "__global__": "__kernel",
    "__shared__": "__local",
    "__syncthreads": "barrier(CLK_LOCAL_MEM_FENCE)",
}
_CALL = re.compile(r"\b(\w+)\s*\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)")
_LONGEST = 50_000


def parse(source: str) -> Any:
    lines = _plain_c(source)
    try:
        return c_parser.CParser().parse(_TYPES + "\n".join(lines))
    except (c_parser.ParseError, AssertionError, RecursionError) as error:
        raise _syntax_error(source, lines, str(error)) from None


def _plain_c(source: str) -> list[str]:
    macros: dict[str, str] = {}
    templates: dict[str, tuple[list[str], str]] = {}
    lines, room = [], _LONGEST
    for number, line in enumerate(
        _COMMENT.sub(lambda m: re.sub(r".", " ", m[0]), source).split("\n"), 1
    ):

        def refuse(problem: str, number: int = number) -> KernelError:
            return KernelError(f"Line {number}: {problem}{quoted(source, number)}")

        def swapped(found: re.Match[str]) -> str:
            if (word := found[0]) in _CUDA:
                raise refuse(f"{word} is CUDA's. OpenCL has {_CUDA[word]}.")
            if _FOREIGN.fullmatch(word):
                raise refuse(f"{word} is outside the C that the stepper runs.")
            return macros.get(word, _WORDS.get(word, word)).ljust(len(word))

        if templates and not line.lstrip().startswith("#"):
            line = _CALL.sub(partial(_expanded, templates), line)
        if defined := re.fullmatch(r"\s*#\s*define\s+(\w+)\(([\w\s,]*)\)(.*)", line):
            body = _CALL.sub(partial(_expanded, templates), defined[3])
            templates[defined[1]], line = (re.findall(r"\w+", defined[2]), body), ""
        elif defined := re.fullmatch(r"\s*#\s*define\s+(\w+)(?:\s+(.*?))?\s*", line):
            macros[defined[1]] = _TOKEN.sub(swapped, defined[2] or "")
            line, room = "", room - len(macros[defined[1]])
        elif re.match(r"\s*#\s*pragma", line):
            line = ""
        elif line.lstrip().startswith("#"):
            raise refuse(
                "of the preprocessor, the stepper has only `#define`. A comment starts with //."
            )
        lines.append(_TOKEN.sub(swapped, line.rstrip()))
        if (room := room - len(lines[-1])) < 0:
            raise KernelError(f"This source is too long to step: over {_LONGEST:,} characters.")
    return lines


def _expanded(templates: dict[str, tuple[list[str], str]], call: re.Match[str]) -> str:
    """A call of a macro that has arguments, as its text. Any other call stays."""
    inside = _CALL.sub(partial(_expanded, templates), call[2])
    names, body = templates.get(call[1], ([], ""))
    arguments, depth = [""], 0
    for sign in inside:
        depth += (sign in "([") - (sign in ")]")
        if sign == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += sign
    if len(arguments) != len(names):
        return call[0][: call.start(2) - call.start()] + inside + ")"
    given = dict(zip(names, arguments, strict=True))
    return _TOKEN.sub(lambda word: given.get(word[0], word[0]), body)[:_LONGEST]


def _syntax_error(source: str, lines: list[str], message: str) -> KernelError:
    if (open_ := sum(x.count("{") - x.count("}") for x in lines)) != 0:
        last = max(n for n, line in enumerate(lines, 1) if line.strip())
        problem = "a { is never closed" if open_ > 0 else "a } closes nothing"
        return KernelError(f"Syntax error: by line {last}, {problem}.{quoted(source, last)}")
    found = re.search(r":(\d+):(\d+)", message)
    line, column = map(int, found.groups()) if found else (_first_bad_line(lines), 0)
    earlier = [n for n, text in enumerate(lines[: line - 1], 1) if text.strip()]
    starts_the_line = not lines[line - 1][: max(column - 1, 0)].strip()
    if (
        earlier
        and starts_the_line
        and not re.search(r"([;{},]|else|^\s*(if|for|while)\b[^=]*\))$", lines[earlier[-1] - 1])
    ):
        line = earlier[-1]
        return KernelError(
            f"Syntax error: line {line} may lack its semicolon.{quoted(source, line)}"
        )
    is_in_place = len(lines[line - 1]) == len(source.split("\n")[line - 1].rstrip())
    return KernelError(
        f"Syntax error: line {line} is not C.{quoted(source, line, column * is_in_place)}"
    )


def _first_bad_line(lines: list[str]) -> int:
    """The parser gave no place. So parse longer and longer prefixes, until one fails."""
    for end, line in enumerate(lines, 1):
        text = "\n".join(lines[:end])
        if line.endswith((";", "{", "}")) and text.count("(") <= text.count(")"):
            try:
                c_parser.CParser().parse(_TYPES + text + "}" * (text.count("{") - text.count("}")))
            except (c_parser.ParseError, AssertionError, RecursionError):
                return end
    return max(n for n, line in enumerate(lines, 1) if line.strip())
