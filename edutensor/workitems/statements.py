"""Translates a kernel to a Python generator: one work-item, which yields at each barrier."""

from __future__ import annotations

import copy
import functools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pycparser import c_ast

from edutensor.workitems.errors import KernelError
from edutensor.workitems.expressions import Expressions, Name, Pointer, Value
from edutensor.workitems.numbers import NAMES
from edutensor.workitems.parsing import parse

MOST_ELEMENTS = 2**14  # of an array that a kernel declares
_FOREIGN = {"Switch": "switch", "Goto": "goto", "Label": "A label", "Typedef": "typedef"}


class Translation(NamedTuple):
    name: str
    parameters: list[tuple[str, Any]]
    start: Callable[..., Iterator[tuple[int, int]]]
    """Takes the work-item and the arguments, and yields each barrier's site and flags."""
    sites: list[tuple[int, str]]


@functools.lru_cache(maxsize=64)
def translate(source: str) -> Translation:
    try:
        return _Translator(source).program(parse(source))
    except (RecursionError, SyntaxError, MemoryError):
        raise KernelError(
            "This C is nested too deeply to step. Split its longest expression."
        ) from None


def _indented(lines: list[str]) -> list[str]:
    return [f" {line}" for line in lines or ["pass"]]


class _Translator(Expressions):
    _returns: Any = None  # the type that the function at hand returns; None in the kernel
    _loops = 0

    def program(self, tree: Any) -> Translation:
        lines, kernels, constants = [], [], []
        for node in tree.ext:
            kind = type(node).__name__
            if kind == "FuncDef":
                code, parameters, body = self._function(node)
                lines += body
                if self._returns is None:
                    kernels.append((node.decl.name, parameters, code))
            elif (
                kind == "Decl" and "const" in node.quals and type(node.type).__name__ == "TypeDecl"
            ):
                constants += self._Decl(node)
            elif not (
                kind == "Typedef" and node.type.type.names == ["int"] and node.name in _BUILT_IN
            ):
                raise self.outside(node, "At the top level, anything but a function or a constant")
        if len(kernels) != 1:
            raise KernelError(
                f"The source needs one function that starts with __kernel, not {len(kernels)}."
            )
        names = dict(NAMES)
        exec(compile("\n".join([*constants, *lines]), "<kernel>", "exec"), names)
        name, parameters, code = kernels[0]
        return Translation(name, parameters, names[code], self.sites)

    def _function(self, node: Any) -> tuple[str, list[tuple[str, Any]], list[str]]:
        declared, code, is_kernel = node.decl.type, self.fresh(), "static" in node.decl.storage
        returns = self.type_of(declared.type)
        if is_kernel and returns != "void":
            raise self.error(node, "a kernel returns void. It writes its results into a buffer.")
        self._returns, self.names = None if is_kernel else returns, self.names.new_child()
        parameters, variables = [], []
        for each in declared.args.params if declared.args else []:
            if not hasattr(each, "quals"):
                raise self.error(node, "each parameter needs a type.")
            if (kind := self.type_of(each.type)) == "void":
                continue
            if is_kernel and getattr(kind, "space", "") == "private":
                raise self.error(
                    each, "a kernel's pointer needs __global or __local before its type."
                )
            variables.append(self._declare(each, kind, False))
            parameters.append((each.name, kind))
        body = self.statement(node.body)
        self.names = self.names.parents
        if is_kernel:
            body += ["return", "yield"]
        else:
            if any(re.search(r"yield (from|\d)", x) for x in body):
                self.waiting.add(code)
            self.functions[node.decl.name] = Value(code, returns), [kind for _, kind in parameters]
            if returns != "void":
                site = self.site(node, f"the result of {node.decl.name}")
                body.append(f"item.known(None, {site})")
        return (
            code,
            parameters,
            [f"def {code}({', '.join(['item', *variables])}):", *_indented(body)],
        )

    def _declare(self, node: Any, kind: Any, may_be_unset: bool) -> str:
        if node.name in self.names.maps[0]:
            raise self.error(
                node, f"`{node.name}` is declared twice. To change it, leave the type out."
            )
        is_const = "const" in (node.type.quals if hasattr(node.type, "quals") else ())
        self.names[node.name] = Name(Value(self.fresh(), kind), is_const, may_be_unset)
        return self.names[node.name].value.code

    def statement(self, node: Any) -> list[str]:
        kind = type(node).__name__
        if node is None or kind == "EmptyStatement":
            return []
        if kind in _FOREIGN:
            raise self.outside(node, _FOREIGN[kind])
        if kind in ("Break", "Continue"):
            if not self._loops:
                raise self.error(
                    node, f"{kind.lower()} belongs in a loop. To end a work-item, write return."
                )
            return [kind.lower()]
        if kind == "FuncCall" and getattr(node.name, "name", "") == "barrier":
            if not node.args:
                raise self.error(node, "write barrier(CLK_LOCAL_MEM_FENCE).")
            return [f"yield {self.site(node)}, {self.number(node.args, True).code}"]
        if kind in ("Compound", "Decl", "DeclList", "If", "For", "While", "DoWhile", "Return"):
            lines: list[str] = getattr(self, f"_{kind}")(node)
            return lines
        return [self.value(node).code]

    def _Compound(self, node: Any) -> list[str]:
        self.names = self.names.new_child()
        lines = [line for item in node.block_items or () for line in self.statement(item)]
        self.names = self.names.parents
        return lines

    def _DeclList(self, node: Any) -> list[str]:
        return [line for each in node.decls for line in self._Decl(each)]

    def _Decl(self, node: Any) -> list[str]:
        declared, rows = node.type, []
        while type(declared).__name__ == "ArrayDecl":
            rows.append(self._size(declared))
            declared = declared.type
        kind = self.type_of(declared)
        if kind == "void" or (rows and isinstance(kind, Pointer)):
            raise self.outside(node, "This declaration")
        is_local = "volatile" in node.quals and not isinstance(kind, Pointer)
        if not rows:
            if is_local:
                array = copy.copy(node)
                array.name = f"{node.name}[]"
                array.type = c_ast.ArrayDecl(node.type, c_ast.Constant("int", "1"), [], node.coord)
                self.names[node.name] = Name(Value("", kind), False, False, is_shared=True)
                return self._Decl(array)
            first = self.to(node.init, kind) if node.init else "None"
            return [f"{self._declare(node, kind, not node.init)} = {first}"]
        if not 0 < math.prod(rows) <= MOST_ELEMENTS or min(rows) < 1:
            raise self.error(node, f"an array has from 1 to {MOST_ELEMENTS:,} elements.")
        if is_local and (node.init or self._returns or self._loops):
            raise self.error(
                node, "declare a __local array at the top of the kernel, without values."
            )
        if node.init and (rows[1:] or not hasattr(node.init, "exprs")):
            raise self.outside(node, "This way to give an array its values")
        values = [self.to(x, kind) for x in node.init.exprs] if node.init else None
        space = "local" if is_local else "private"
        listed = "None" if values is None else f"[{', '.join(values)}]"
        code = self._declare(node, Pointer(kind, space, False, tuple(rows)), False)
        return [
            f"{code} = item.array({space!r}, {kind!r}, {tuple(rows)}, {listed}, "
            f"{self.site(node, node.name.removesuffix('[]'))})"
        ]

    def _size(self, node: Any) -> int:
        try:
            return int(eval(self.number(node.dim, True).code, NAMES | {"item": _Constants}))
        except (NameError, AttributeError, ZeroDivisionError):
            raise self.error(
                node, "an array's size must be a constant, such as 16 or a #define."
            ) from None

    def _If(self, node: Any) -> list[str]:
        yes, no = self.statement(node.iftrue), self.statement(node.iffalse)
        return [
            f"if {self.number(node.cond).code}:",
            *_indented(yes),
            *(["else:", *_indented(no)] if no else []),
        ]

    def _For(self, node: Any) -> list[str]:
        self.names = self.names.new_child()
        lines = [*self.statement(node.init), *self._loop(node, self.statement(node.next), False)]
        self.names = self.names.parents
        return lines

    def _While(self, node: Any) -> list[str]:
        return self._loop(node, [], False)

    def _DoWhile(self, node: Any) -> list[str]:
        return self._loop(node, [], True)

    def _loop(self, node: Any, advance: list[str], runs_once: bool) -> list[str]:
        """The step comes first, from the second iteration on, so that `continue` reaches it."""
        again = self.fresh()
        test = [f"if not {self.number(node.cond).code}: break"] if node.cond else []
        self._loops += 1
        body = self.statement(node.stmt)
        self._loops -= 1
        later, always = (advance + test, []) if runs_once else (advance, test)
        iteration = [f"if {again}:", *_indented(later), *always]
        iteration += [f"{again} = item.count_iteration({self.site(node)}, {again})", *body]
        return [f"{again} = 0", "while True:", *_indented(iteration)]

    def _Return(self, node: Any) -> list[str]:
        if (node.expr is None) != (self._returns in (None, "void")):
            raise self.error(node, "a void function returns no value, and any other returns one.")
        return [f"return {self.to(node.expr, self._returns)}" if node.expr else "return"]


_BUILT_IN = ("bool", "uchar", "ushort", "uint", "ulong", "size_t")


class _Constants:
    @staticmethod
    def divisor(value: int, site: int) -> int:
        return value
