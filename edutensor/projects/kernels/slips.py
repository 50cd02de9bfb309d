"""Finds lines that are valid C but seldom mean what their author thinks.

A right kernel may have such a line, so the checks mention one only when the kernel has failed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pycparser import c_ast

from edutensor.workitems.declarations import walk
from edutensor.workitems.errors import quoted
from edutensor.workitems.parsing import parse

_ORDERINGS = ("<", "<=", ">", ">=")


def first_slip(source: str) -> str:
    """Words for the first such line of a source that parses, or "" if it has none."""
    nodes = [each for node in parse(source).nodes for each in walk(node)]
    types = [(x.declname, getattr(x.type, "names", ())) for x in nodes if type(x) is c_ast.TypeDecl]
    declared = Counter(name for name, _ in types)
    ints = declared.keys() - {name for name, words in types if "int" not in words}
    slips = [slip for node in nodes if node.coord and (slip := _slip(node, ints, declared))]
    slips += _outside_their_blocks(nodes, source)
    if not slips:
        return ""
    line, problem = min((node.coord.line, problem) for node, problem in slips)
    return f"Look at line {line}: {problem}{quoted(source, line)}"


def _outside_their_blocks(nodes: list[Any], source: str) -> Iterator[tuple[Any, str]]:
    """Statements that are indented under an `if` or a loop that has no braces."""
    indents = [0, *(len(x) - len(x.lstrip()) for x in source.expandtabs(4).split("\n"))]
    for block in nodes:
        for first, second in pairwise(getattr(block, "block_items", None) or ()):
            body = getattr(first, "stmt", None)
            if isinstance(first, c_ast.If):
                body = first.iffalse or first.iftrue
            is_bare = body and not isinstance(body, c_ast.Compound) and second.coord
            if is_bare and indents[second.coord.line] > indents[first.coord.line]:
                yield second, "without { }, the `if` or loop above controls only one statement."


def _slip(node: Any, ints: set[str], declared: Counter[str]) -> tuple[Any, str] | None:
    match node:
        case c_ast.If(iftrue=c_ast.EmptyStatement()) | c_ast.For(stmt=c_ast.EmptyStatement()):
            return node, "the ; after the ) ends the `if` or the loop, so it controls nothing."
        case c_ast.If(cond=c_ast.Assignment(op="=")):
            return node, "= assigns. To compare, write ==."
        case c_ast.BinaryOp(left=c_ast.BinaryOp()) if {node.op, node.left.op} <= {*_ORDERINGS}:
            return node, "comparisons do not chain. Write a < b && b < c."
        case c_ast.BinaryOp(op="/", left=c_ast.Constant(value="1")) if _is_int(node.right, ints):
            return node, "/ on two ints drops the fraction, so 1 / 2 is 0. Write 1.0f for 1."
        case c_ast.For(next=c_ast.BinaryOp()):
            return node, "the loop's step changes nothing. Assign it, as in j += 2 or gap /= 2."
        case c_ast.Assignment(op="=", rvalue=c_ast.UnaryOp(op="+")):
            return node, "=+ only assigns. To add, write +=."
        case c_ast.BinaryOp(op="<", left=c_ast.ID(name=a), right=c_ast.ID(name=b)) if a == b:
            return node, f"a new `{a}` hides any earlier `{a}`. Give the new one another name."
        case c_ast.ExprList(exprs=[c_ast.ID() | c_ast.ArrayRef(), c_ast.Assignment(), *_]):
            return node, "C has no a, b = c, d. Write one assignment for each."
        case c_ast.Compound(block_items=[*_, c_ast.Decl() as last]) if declared[last.name] > 1:
            return last, (
                f"this declares a new `{last.name}`, which ends unused at the next }}. To change "
                "an earlier variable, leave the type out."
            )
    return None


def _is_int(node: Any, ints: set[str]) -> bool:
    if isinstance(node, c_ast.Constant):
        return bool(node.type == "int")
    return isinstance(node, c_ast.ID) and node.name in ints
