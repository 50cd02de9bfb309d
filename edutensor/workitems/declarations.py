"""Translates declarations. A variable is Python's own, unless it needs an address."""

from __future__ import annotations

import math
from collections import deque
from typing import Any

from pycparser import c_ast

from edutensor.workitems.calls import Calls
from edutensor.workitems.datatypes import VECTORS, Pointer, Value, split, stride
from edutensor.workitems.memory import Memory
from edutensor.workitems.scope import Declared, Variable

MOST_ELEMENTS = 2**14  # of an array that a kernel declares


class Declarations(Calls):
    addressed: frozenset[str] = frozenset()  # the names that follow a & in the function at hand
    in_kernel = False

    def _Typedef(self, node: Any) -> list[str]:
        self.declare(node, self.declared(node.type))
        return []

    def _DeclList(self, node: Any) -> list[str]:
        return [line for each in node.decls for line in self.variable(each)]

    def variable(self, node: Any) -> list[str]:
        if node.name is None:
            if isinstance(node.type, c_ast.Enum):
                self.enum(node.type)
            return []
        declared = kind, space, _ = self.declared(node.type)
        self._check_space(node, space)
        if kind == "void":
            raise self.error(node, "a variable cannot be void.")
        if isinstance(kind, Pointer) and kind.is_array:
            return self._array(node, kind)
        if node.init is None:
            return self.define(node, declared, None)
        if any(isinstance(x, c_ast.ID) and x.name == node.name for x in walk(node.init)):
            # A name is in scope in its own initializer, where it has no value yet.
            lines = self.define(node, declared._replace(is_const=False), None)
            return [
                *lines,
                self.value(
                    c_ast.Assignment("=", c_ast.ID(node.name, node.coord), node.init, node.coord)
                ).code,
            ]
        return self.define(node, declared, self._initial(node.init, kind))

    def _check_space(self, node: Any, space: str) -> None:
        is_top, is_outermost = len(self.names.maps) == 1, len(self.names.maps) == 2
        problem = ""
        if is_top and space != "constant":
            problem = "a variable outside the functions must be __constant. Or use a #define."
        elif space != "constant" and node.storage:
            problem = f"a variable in a function cannot be {node.storage[0]}."
        elif space == "global":
            problem = "only a pointer can be __global, as in `__global float *row`."
        elif space != "private" and not is_top and not (self.in_kernel and is_outermost):
            problem = f"declare a __{space} variable in the kernel, outside any loop, if or block."
        elif space == "local" and node.init:
            problem = "a __local variable cannot be declared with a value. Assign to it afterwards."
        elif space == "constant" and not node.init:
            problem = "a __constant variable needs its value where it is declared."
        if problem:
            raise self.error(node, problem)

    def define(self, node: Any, declared: Declared, first: str | None) -> list[str]:
        """Declare a number, a vector or a pointer, with the code of its first value."""
        kind, space, is_const = declared
        is_addressed = node.name in self.addressed and not isinstance(kind, Pointer)
        known = self.constant(first) if first and is_const else None
        if known is not None and not is_addressed:
            self.declare(node, Variable(Value(f"({known!r})", kind), True))
            return []
        if space != "private" or is_addressed:
            pointer = Pointer(kind, space, is_const)
            code, lines = self._memory(node, pointer, [first] if first else None)
            self.declare(node, Variable(Value(code, kind), is_const, False, pointer))
            return lines
        code = self.fresh()
        self.declare(node, Variable(Value(code, kind), is_const, not first))
        return [f"{code} = {first or unset(kind)}"]

    def _array(self, node: Any, kind: Pointer) -> list[str]:
        if node.init and not isinstance(node.init, c_ast.InitList):
            self.value(node.init)
            raise self.error(node, "an array takes its values in braces, as in `= {0}`.")
        if not node.init and kind.rows[0] < 0:
            raise self.error(node, "an array needs a size, or values in braces.")
        self._check_size(node, abs(math.prod(kind.rows)))
        values = self._braces(node.init, kind.rows, kind.element) if node.init else None
        if values is not None and kind.rows[0] < 0:
            size = -(-len(values) // math.prod(kind.rows[1:]))
            kind = kind._replace(rows=(size, *kind.rows[1:]))
            self._check_size(node, math.prod(kind.rows))
        code, lines = self._memory(node, kind, values)
        self.declare(node, Variable(Value(code, kind), True))
        return lines

    def _check_size(self, node: Any, size: int) -> None:
        if not 0 < size <= MOST_ELEMENTS:
            raise self.error(
                node, f"in the stepper, an array has from 1 to {MOST_ELEMENTS:,} elements."
            )

    def _memory(self, node: Any, kind: Pointer, values: list[str] | None) -> tuple[str, list[str]]:
        """The name of a new memory's address, and the lines that make it."""
        scalar, lanes = split(kind.element)
        if values and lanes > 1:
            values = [f"*{x}, 0" if lanes == 3 else f"*{x}" for x in values]
        listed = "None" if values is None else f"[{', '.join(values)}]"
        layout = kind.space, scalar, kind.rows, stride(kind.element)
        if kind.space == "constant":
            if (known := self.constant(listed)) is None:
                raise self.error(
                    node, "the value of a __constant cannot use variables or functions."
                )
            return self.kept((Memory.declared(node.name, *layout, known), 0)), []
        code, site = self.fresh(), self.site(node, node.name)
        return code, [f"{code} = item.array({layout}, {listed}, {site})"]

    def _initial(self, node: Any, kind: Any) -> str:
        if isinstance(node, c_ast.InitList) and node.exprs:
            if kind in VECTORS:
                return self.vector_of(node, node.exprs, kind).code
            if len(node.exprs) == 1:
                return self._initial(node.exprs[0], kind)
        return self.to(node, self.value(node), kind)

    def _braces(self, node: Any, rows: tuple[int, ...], kind: str) -> list[str]:
        values = self._elements(items := deque(node.exprs), rows, kind)
        if items:
            raise self.error(node, f"these are more values than fit, which is {rows[0]}.")
        return values

    def _elements(self, items: deque[Any], rows: tuple[int, ...], kind: str) -> list[str]:
        """Take the values of one array. A row's own braces may be left out, and so may its end."""
        values: list[str] = []
        step, (_, lanes) = math.prod(rows[1:]), split(kind)
        while items and len(values) != rows[0] * step:
            if not rows[1:]:
                values.append(self._initial(items.popleft(), kind))
                continue
            if isinstance(items[0], c_ast.InitList):
                row = self._braces(items.popleft(), rows[1:], kind)
            else:
                row = self._elements(items, rows[1:], kind)
            values += row + [str((0,) * lanes if lanes > 1 else 0)] * (step - len(row))
        return values


def unset(kind: Any) -> str:
    """Code for what a variable holds before it has a value."""
    return str((None,) * VECTORS[kind][1] if kind in VECTORS else None)


def walk(node: Any) -> list[Any]:
    """A node and all below it."""
    nodes = [node]
    for each in nodes:
        nodes.extend(each)
    return nodes
