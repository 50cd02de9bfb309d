"""Translates C's expressions to Python's.

No name or text of the source reaches the code: variables are numbered, and numbers are read anew.
All accesses to memory go through the `item` that runs.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from pycparser import c_ast

from edutensor.workitems.datatypes import (
    DTYPES,
    FLOATS,
    VECTORS,
    Pointer,
    Value,
    split,
    stride,
    vector,
)
from edutensor.workitems.library import FUNCTIONS
from edutensor.workitems.numbers import literal
from edutensor.workitems.operators import Operators
from edutensor.workitems.scope import Variable

_FOREIGN = {
    "CompoundLiteral": "A compound literal",
    "NamedInitializer": "A designated initializer",
    "InitList": "A list in braces, other than for an array or a vector,",
    "Compound": "A block inside an expression",
}
_UNDECLARED = {
    **dict.fromkeys(("inf", "math", "np"), "C writes INFINITY, exp(v) and so on, with no module."),
    **dict.fromkeys(("True", "False"), "C writes true and false."),
    "pass": "A block may be empty: { }.",
    "barrier": "Write barrier(CLK_LOCAL_MEM_FENCE);",
}


class Place(NamedTuple):
    """What can be read and assigned to: a variable, an element, or some components of either."""

    code: str  # a Python variable, or an address if there is a `pointer`
    type: Any
    is_const: bool
    pointer: Pointer | None = None
    lanes: tuple[int, ...] | None = None  # of a vector
    unset_name: str = ""  # of a variable that may have no value yet


class Expressions(Operators):
    def value(self, node: Any) -> Value:
        self.line(node)
        if place := self._place(node):
            return self._read(node, place)
        kind = type(node).__name__
        if not (translate := getattr(self, f"_{kind}", None)):
            raise self.outside(node, _FOREIGN.get(kind, "This expression"))
        value: Value = translate(node)
        return value

    def _place(self, node: Any) -> Place | None:
        match node:
            case c_ast.ID():
                return self._variable(node)
            case c_ast.ArrayRef():
                if isinstance(node.subscript, c_ast.ExprList):
                    fix = "Write x[i * width + j], or x[i][j] for an array."
                    raise self.error(node, f"C has no x[i, j]. {fix}")
                return self._element(node, self.value(node.name), self.value(node.subscript))
            case c_ast.UnaryOp(op="*"):
                if not isinstance((pointer := self.value(node.expr)).type, Pointer):
                    fix = "Write x * x, or pow(x, y). A * in front is only for a pointer."
                    raise self.error(node, f"C has no ** for a power. {fix}")
                return self._element(node, pointer, Value("0", "int"))
            case c_ast.StructRef():
                return self._components(node)
        return None

    def _variable(self, node: Any) -> Place:
        found = self.names.get(node.name)
        if not isinstance(found, Variable):
            if found or node.name in FUNCTIONS:
                raise self.error(node, f"`{node.name}` is a function here, and not a variable.")
            if node.name == "NULL":
                raise self.outside(node, "A null pointer")
            fix = "A variable starts with its type, as in `int i = 0;`, and lasts until the next }."
            fix = _UNDECLARED.get(node.name, fix)
            raise self.error(node, f"`{node.name}` is not declared here. {fix}")
        (code, kind), name = found.value, node.name if found.may_be_unset else ""
        return Place(code, kind, found.is_const, found.address, _all_lanes(kind), name)

    def _element(self, node: Any, base: Value, index: Value) -> Place:
        code, kind = base
        if kind in VECTORS:
            raise self.outside(node, "An index on a vector, in place of .x or .s0,")
        if not isinstance(kind, Pointer):
            if isinstance(name := getattr(node, "name", None), c_ast.ID):
                raise self.error(node, f"`{name.name}` is a single number, and takes no index.")
            fix = "A buffer is flat: write x[row * width + column]."
            raise self.error(node, f"this is a number, and takes no index. {fix}")
        at, step = self.offset(node, index, kind)
        if kind.is_array:
            code = f"item.within({code}, {at}, {kind.rows[0]}, {step}, {self.site(node)})"
        else:
            code = f"item.moved({code}, {at} * {step})"
        if kind.rows[1:]:
            return Place(code, kind._replace(rows=kind.rows[1:]), True)
        if kind.element in VECTORS:
            code = f"item.aligned({code}, {step}, {self.site(node)})"
        return Place(code, kind.element, kind.is_const, kind, _all_lanes(kind.element))

    def _components(self, node: Any) -> Place:
        if node.type == "->":
            raise self.error(node, "-> needs a struct. For a component of a vector, write p[0].x.")
        if not (whole := self._place(node.name)):
            code, kind = self.value(node.name)
            whole = Place(code, kind, True, None, _all_lanes(kind))
        name, (scalar, count) = node.field.name, split(whole.type)
        if not whole.lanes or count == 1:
            raise self.error(node, f"only a vector has components, so there is no .{name} here.")
        lanes = _lanes_named(name, count)
        if len(lanes) not in (1, 2, 3, 4, 8, 16) or max(lanes) >= count:
            raise self.error(node, f"{whole.type} has no .{name}.")
        return whole._replace(
            type=vector(scalar, len(lanes)),
            is_const=whole.is_const or len({*lanes}) < len(lanes),
            lanes=tuple(whole.lanes[n] for n in lanes),
        )

    def _read(self, node: Any, place: Place) -> Value:
        code, lanes = place.code, place.lanes
        if place.pointer:
            site = self.site(node)
            code = f"item.load({code}, {lanes}, {site})" if lanes else f"item.read({code}, {site})"
        else:
            code = f"picked({code}, {lanes})" if lanes else code
            if place.unset_name:
                code = f"item.known({code}, {self.site(node, place.unset_name)})"
        return Value(f"{code}[0]" if lanes and len(lanes) == 1 else code, place.type)

    def written(self, node: Any, place: Place, new: str) -> str:
        """Code that stores a value, and gives it."""
        code, lanes = place.code, place.lanes
        if not lanes:
            site = self.site(node)
            return f"item.write({code}, {new}, {site})" if place.pointer else f"({code} := {new})"
        new, end = (f"({new},)", "[0]") if len(lanes) == 1 else (new, "")
        if place.pointer:
            return f"item.store({code}, {lanes}, {new}, {self.site(node)}){end}"
        return f"picked(({code} := replaced({new}, {lanes}, {code})), {lanes}){end}"

    def _store(
        self, node: Any, target: Any, op: str, given: Value, gives_old: bool = False
    ) -> Value:
        if not (place := self._place(target)):
            problem = "only a variable or an element can be assigned to. To compare, write ==."
            raise self.error(node, problem)
        if place.is_const:
            if isinstance(place.type, Pointer) and place.type.is_array:
                fix = "Assign to one element, with an index in its own [ ] for each axis."
                raise self.error(node, f"a whole array or row cannot be assigned to. {fix}")
            raise self.error(node, "this is const, so it cannot be written.")
        if not op:
            return Value(self.written(node, place, self.to(node, given, place.type)), place.type)
        address, old = self.fresh(), self.fresh()
        before = self._read(node, place._replace(code=address) if place.pointer else place).code
        new = self.operation(node, op, Value(f"({old} := {before})", place.type), given)
        if place.pointer:
            place = place._replace(code=f"({address} := {place.code})")
        code = self.written(node, place, self.to(node, new, place.type))
        return Value(f"({code}, {old})[1]" if gives_old else code, place.type)

    def _Assignment(self, node: Any) -> Value:
        return self._store(node, node.lvalue, node.op[:-1], self.value(node.rvalue))

    def _Constant(self, node: Any) -> Value:
        if node.type == "string":
            raise self.outside(node, "A string, other than in printf,")
        if not (value := literal(node.value)):
            raise self.outside(node, f"The constant {node.value}")
        return value

    def _Cast(self, node: Any) -> Value:
        kind = self.declared(node.to_type.type).type
        if kind in VECTORS and isinstance(node.expr, c_ast.ExprList):
            return self.vector_of(node, node.expr.exprs, kind)
        value = self.value(node.expr)
        if isinstance(value.type, Pointer) and kind in DTYPES and kind not in FLOATS:
            raise self.outside(node, "A cast of a pointer to an integer")
        return Value(value.code if kind == "void" else self.to(node, value, kind), kind)

    def vector_of(self, node: Any, parts: Sequence[Any], kind: str) -> Value:
        (scalar, lanes), codes, count = split(kind), [], 0
        for value in map(self.value, parts):
            count += (own := split(value.type)[1])
            code = self.to(node, value, vector(scalar, own))
            codes.append(f"*{code}" if own > 1 else code)
        if count != lanes:
            raise self.error(node, f"{kind} has {lanes} components, and here it is given {count}.")
        return Value(f"({', '.join(codes)},)", kind)

    def _ExprList(self, node: Any) -> Value:
        values = list(map(self.value, node.exprs))
        return Value(f"({', '.join(x.code for x in values)},)[-1]", values[-1].type)

    def _TernaryOp(self, node: Any) -> Value:
        return self.choice(node, *map(self.value, (node.cond, node.iftrue, node.iffalse)))

    def _BinaryOp(self, node: Any) -> Value:
        return self.operation(node, node.op, self.value(node.left), self.value(node.right))

    def _UnaryOp(self, node: Any) -> Value:
        if node.op[-2:] in ("++", "--"):
            value = self._store(node, node.expr, node.op[-1], Value("1", "bool"), node.op[0] == "p")
            if value.type in VECTORS and split(value.type)[0] in FLOATS:
                raise self.error(node, f"{value.type} has no {node.op[-2:]}. Add or subtract 1.0f.")
            return value
        if node.op == "sizeof":
            return Value(str(self._size_of(node.expr)), "ulong")
        if node.op == "&":
            return self._address(node)
        if node.op not in ("-", "+", "~", "!"):
            raise self.outside(node, node.op)
        return self.unary(node, node.op, self.value(node.expr))

    def _size_of(self, node: Any) -> int:
        is_type = isinstance(node, c_ast.Typename)
        kind, count = (self.declared(node.type) if is_type else self.value(node)).type, 1
        if isinstance(kind, Pointer):
            if not kind.is_array:
                return 8
            count, kind = math.prod(kind.rows), kind.element
        self.arithmetic(node, Value("", kind))
        return count * stride(kind) * DTYPES[split(kind)[0]].itemsize

    def _address(self, node: Any) -> Value:
        place = None if isinstance(node.expr, c_ast.StructRef) else self._place(node.expr)
        if not place:
            raise self.error(node, "only a variable or an element has an address.")
        if place.pointer:
            return Value(place.code, place.pointer._replace(rows=()))
        if not (isinstance(place.type, Pointer) and place.type.is_array):
            raise self.outside(node, "The address of a pointer or of a constant")
        return Value(place.code, place.type._replace(rows=(0, *place.type.rows)))


def _all_lanes(kind: Any) -> tuple[int, ...] | None:
    return tuple(range(VECTORS[kind][1])) if kind in VECTORS else None


def _lanes_named(name: str, count: int) -> Sequence[int]:
    if re.fullmatch("[xyzw]+", name):
        return ["xyzw".index(letter) for letter in name]
    if re.fullmatch(r"[sS][\da-fA-F]+", name):
        return [int(digit, 16) for digit in name[1:]]
    half = (count + 1) // 2
    halves = {"lo": range(half), "hi": range(half, 2 * half)}
    return (halves | {"even": range(0, 2 * half, 2), "odd": range(1, 2 * half, 2)}).get(name, ())
