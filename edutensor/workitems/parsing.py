"""From OpenCL C to a syntax tree. pycparser reads plain C, so OpenCL's own words are swapped first.

`__kernel` becomes `_Noreturn`, `__local` becomes `volatile`, `__global` becomes `_Atomic`, and
`__constant` becomes both. Those have no other use in the subset, and every line keeps its number.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from pycparser import c_parser

from edutensor.workitems.datatypes import TYPE_NAMES
from edutensor.workitems.errors import KernelError, outside, quoted, refusal
from edutensor.workitems.preprocessing import Token, preprocess

_WORDS = {"kernel": "_Noreturn", "local": "volatile", "global": "_Atomic", "private": ""}
_WORDS |= {"constant": "_Atomic volatile"}
_WORDS |= {f"__{word}": plain for word, plain in _WORDS.items()}
_WORDS |= dict.fromkeys(("volatile", "__restrict", "__restrict__", "__inline", "__inline__"), "")
_WORDS |= {"bool": "_Bool"}
_C_TYPES = {"char", "short", "int", "long", "float", "double", "signed", "unsigned", "void"}
_KEYWORDS = "half true false read_only write_only read_write generic vec_step auto register"
_RESERVED = {*_WORDS, *_KEYWORDS.split()}
_C_KEYWORDS = _C_TYPES | {"case", "const", "default", "do", "inline", "static", "switch", "union"}
_FOREIGN = {
    r"half\d*": "The type {}",
    r"image\dd\w*_t|sampler_t|event_t|atomic_(u?int|u?long|float|flag)": "The type {}",
    r"(__)?(read_only|write_only|read_write)": "An image, and so {},",
    r"struct|union": "A {}",
    r"goto|_Atomic|_Noreturn|_Complex|_Alignas|_Static_assert|typeof|__typeof__|vec_step": "{}",
}
_HINTS = (
    "work_group_size_hint vec_type_hint always_inline noinline aligned opencl_unroll_hint unused"
)
_CUDA = {
    **dict.fromkeys(
        ("threadIdx", "blockIdx", "blockDim"),
        "get_local_id(0), get_group_id(0) and get_local_size(0)",
    ),
    "__global__": "__kernel",
    "__device__": "plain functions",
    "__shared__": "__local",
    "__syncthreads": "barrier(CLK_LOCAL_MEM_FENCE)",
}
_PYTHON_HABITS = {
    r"\belif\b": "C writes `else if`.",
    r"\bfor\b.*\bin\b": "A loop is written `for (int j = 0; j < n; j++) { ... }`.",
    r"\b(and|or|not)\b": "C writes && for and, || for or, and ! for not.",
    r"=[^;]*\bif\b.*\belse\b": "C writes `condition ? a : b` for `a if condition else b`.",
    r"\b(if|while)\s+[^\s(]|:$": "A condition goes in ( ), and a block in { }, with no colon.",
    r"\b(float|int)\(": "A conversion is written `(float)i` or `(int)v`.",
    r"\bfor\s*\([^;]*,[^;]*$": "The three parts of a `for` are separated by ; and not by commas.",
    r"^\s*(float|int)\s+\w+\s*,[\w\s,]*=.*,": "Give each its own value: `int a = 1, b = 2;`.",
    r"'[^']{2,}'": 'A string goes in double quotes: "text".',
    r"[²³]": "For a power, write x * x or pow(x, y).",
    r"\b_(local|global|kernel)\b": "__local, __global and __kernel start with two underscores.",
    r"=\s*\[|\[[^]?]*:|@": "C has no lists, slices or @. Loop over the elements of an array.",
    r"\b(float|int)\s+\w+\[[^]]*,": "Each axis has its own [ ], as in `float tile[8][8];`.",
    r"\b(float|int)(32|64)\b": "The types are called float and int.",
    r"(?<![\w.])\d+f\b": "A float constant needs its point, as in 1.0f.",
}
_FLOOR_DIVISION = " In C, // starts a comment, and / divides."
_PARSER_ERRORS = (c_parser.ParseError, AssertionError, AttributeError, RecursionError)


class Program(NamedTuple):
    nodes: list[Any]
    group: tuple[int, ...] | None  # the size that an attribute requires


def parse(source: str) -> Program:
    tokens = preprocess(source)
    words = [n for n, token in enumerate(tokens) if token.text.strip()]
    texts = ["", *(tokens[n].text for n in words), ""]
    group, skipped = None, 0
    for at, n in enumerate(words, 1):
        if texts[at] == "__attribute__":
            skipped, required = _attribute(source, tokens[n].line, texts[at:])
            group = required or group
        if skipped:
            plain, skipped = "", skipped - 1
        else:
            if problem := _problem(texts[at - 1], tokens[n], texts[at + 1]):
                raise refusal(source, tokens[n].line, problem)
            plain = _WORDS.get(texts[at], texts[at])
        tokens[n] = tokens[n]._replace(text=plain.ljust(len(texts[at])))
    lines = [""] * (source.count("\n") + 1)
    for text, line, macro in tokens:
        lines[min(line, len(lines)) - 1] += (f" {text} " if macro else text).replace("\n", " ")
    lines = [line.rstrip() for line in lines]
    try:
        return Program(_nodes("\n".join(lines)), group)
    except _PARSER_ERRORS as error:
        raise _syntax_error(source, lines, str(error)) from None


def _nodes(text: str) -> list[Any]:
    """The parser must be told which words are types. `scope.py` knows what they mean."""
    names = {"uint", *re.findall(r"\w+", text)} & (TYPE_NAMES.keys() - _C_TYPES)
    tree = c_parser.CParser().parse(f"typedef int {', '.join(names)};\n#line 1\n{text}")
    return list(tree.ext[len(names) :])


def _problem(before: str, token: Token, after: str) -> str:
    """What is wrong with a word, if the parser would only call it a syntax error."""
    word, is_declared = token.text, before in TYPE_NAMES or before in _C_TYPES
    if before == ":" and word in _C_TYPES and after == "=":
        return f"the type goes before the name, as in `{word} v = 0;`."
    is_named = (is_declared or before in ("*", ",")) and after in ("=", "[", ";", ",", ")", "(")
    is_named = after == "=" or (is_declared if word in ("true", "false") else is_named)
    if (word in _RESERVED and is_named) or (word in _C_KEYWORDS and after in ("=", ";")):
        return f"`{word}` is a reserved word in OpenCL C, so it cannot be a name. Choose another."
    if is_declared and token.macro and (word[0].isdigit() or (word == "(" and after != "*")):
        return f"`{token.macro}` is a macro already, so it cannot be declared. Choose another name."
    if word in _CUDA and (word[0] == "_" or after == "."):
        return f"{word} is CUDA's. OpenCL has {_CUDA[word]}."
    if word == "#":
        return "in C a comment starts with //, and not with #."
    if word in ("auto", "register"):
        return f"OpenCL C has no `{word}`. A variable starts with its type, as in `int i = 0;`."
    if before == word == "long":
        return "OpenCL C has no `long long`. A `long` has 64 bits."
    foreign = (what for pattern, what in _FOREIGN.items() if re.fullmatch(pattern, word))
    return next((outside(what.format(word)) for what in foreign), "")


def _attribute(source: str, line: int, texts: list[str]) -> tuple[int, tuple[int, ...] | None]:
    """How many tokens an `__attribute__((...))` has, and the group size that it requires."""
    depth = end = 0
    for end, text in enumerate(texts[1:], 2):  # noqa: B007
        if not (depth := depth + (text == "(") - (text == ")")):
            break
    name = "".join(texts[3:4])
    if sizes := re.fullmatch(r"reqd_work_group_size\((\d+,\d+,\d+)\)", "".join(texts[3 : end - 2])):
        return end, tuple(map(int, sizes[1].split(",")))
    if name.strip("_") not in _HINTS.split():
        raise refusal(source, line, outside(f"This form of the attribute {name}"))
    return end, None


def _syntax_error(source: str, lines: list[str], message: str) -> KernelError:
    for line, (whole, code) in enumerate(zip(source.split("\n"), lines, strict=True), 1):
        if "//" in whole and _unclosed(code) > 0 and _unclosed(whole) == 0:
            problem = f"a comment hides the ) of line {line}.{_FLOOR_DIVISION}"
            return KernelError(f"Syntax error: {problem}{quoted(source, line)}")
    if (open_ := sum(x.count("{") - x.count("}") for x in lines)) != 0:
        last = max(n for n, line in enumerate(lines, 1) if line.strip())
        problem = "a { is never closed" if open_ > 0 else "a } closes nothing"
        return KernelError(f"Syntax error: by line {last}, {problem}.{quoted(source, last)}")
    found = re.search(r":(\d+):(\d+)", message)
    line, column = map(int, found.groups()) if found else (_first_bad_line(lines), 0)
    line = min(line, len(lines))
    earlier = [n for n, text in enumerate(lines[: line - 1], 1) if text.strip()]
    starts_the_line = not lines[line - 1][: max(column - 1, 0)].strip()
    if (
        earlier
        and starts_the_line
        and not re.search(r"([;{},]|else|^\s*(if|for|while)\b[^=]*\))$", lines[earlier[-1] - 1])
    ):
        line = earlier[-1]
        is_cut = re.search(r"//.*;\s*$", source.split("\n")[line - 1])
        advice = _FLOOR_DIVISION if is_cut else _habit(lines[line - 1])
        problem = f"line {line} may lack its semicolon.{advice}"
        return KernelError(f"Syntax error: {problem}{quoted(source, line)}")
    is_in_place = len(lines[line - 1]) == len(source.split("\n")[line - 1].rstrip())
    problem = f"line {line} is not C.{_habit(lines[line - 1])}"
    return KernelError(f"Syntax error: {problem}{quoted(source, line, column * is_in_place)}")


def _unclosed(text: str) -> int:
    return text.count("(") - text.count(")")


def _habit(line: str) -> str:
    found = (advice for pattern, advice in _PYTHON_HABITS.items() if re.search(pattern, line))
    return next((f" {advice}" for advice in found), "")


def _first_bad_line(lines: list[str]) -> int:
    """The parser gave no place. So parse longer and longer prefixes, until one fails."""
    for end, line in enumerate(lines, 1):
        text = "\n".join(lines[:end])
        if line.endswith((";", "{", "}")) and _unclosed(text) <= 0:
            try:
                _nodes(text + "}" * (text.count("{") - text.count("}")))
            except _PARSER_ERRORS:
                return end
    return max(n for n, line in enumerate(lines, 1) if line.strip())
