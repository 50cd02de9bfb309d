"""C's operators and conversions, on values whose types are known before anything runs."""

from __future__ import annotations

import math
from typing import Any

from edutensor.workitems.datatypes import (
    FLOATS,
    INTEGERS,
    RANKS,
    VECTORS,
    Pointer,
    Value,
    converted,
    each_lane,
    integer_like,
    promoted,
    split,
    stride,
    vector,
)
from edutensor.workitems.scope import Scope

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_LOGICAL = {"&&": "and", "||": "or"}


class Operators(Scope):
    def arithmetic(self, node: Any, value: Value) -> Value:
        """Require a number or a vector."""
        if isinstance(value.type, Pointer):
            fix = "C has no arithmetic on whole arrays or buffers. For one element, write x[i]."
            raise self.error(node, f"a number is needed here. {fix}")
        if value.type == "void":
            raise self.error(node, "a number is needed here, and this function returns nothing.")
        return value

    def number(self, node: Any, value: Value, whole: bool = False) -> Value:
        """Require a single number, and widen it to an int at least."""
        code, kind = self.arithmetic(node, value)
        if kind in VECTORS or (whole and kind in FLOATS):
            wanted = "an integer" if whole else "a single number"
            raise self.error(node, f"{wanted} is needed here, and this is of type {kind}.")
        return Value(code, promoted(kind))

    def condition(self, node: Any) -> str:
        value = self.value(node)
        return value.code if isinstance(value.type, Pointer) else self.number(node, value).code

    def to(self, node: Any, value: Value, kind: Any) -> str:
        """Convert as an assignment does."""
        code, own = value
        if isinstance(kind, Pointer):
            if own in INTEGERS and self.constant(code) == 0:
                raise self.outside(node, "A null pointer")
            if not isinstance(own, Pointer) or own.space != kind.space:
                found = f"a {own}" if isinstance(own, Pointer) else f"of type {own}"
                raise self.error(node, f"a {kind} is needed here, and this is {found}.")
            if split(own.element)[0] != split(kind.element)[0]:
                raise self.outside(node, f"Using a {own} as a {kind}")
            return code
        if isinstance(own, Pointer) or own == "void" or (own in VECTORS and own != kind):
            self.arithmetic(node, value)
            fix = f"Use convert_{kind}." if split(kind)[1] == split(own)[1] else "Pick components."
            raise self.error(node, f"a vector of type {own} does not convert to {kind}. {fix}")
        if own == "bool" and kind in VECTORS:  # in a vector, true is -1
            code = f"(-{code})"
        return converted(code, own, kind)

    def operand(self, node: Any, value: Value, kind: Any) -> str:
        """Convert for an operator, to which true is always 1."""
        return self.to(node, Value(value.code, "char") if value.type == "bool" else value, kind)

    def offset(self, node: Any, index: Value, pointer: Pointer) -> tuple[str, int]:
        """An index, and how many numbers lie between one element and the next."""
        code, kind = self.number(node, index, whole=True)
        # An address wraps at 64 bits, so a `size_t` that went below zero is a negative index.
        code = converted(code, "", "long") if kind == "ulong" else code
        return code, math.prod(pointer.rows[1:]) * stride(pointer.element)

    def operation(self, node: Any, op: str, left: Value, right: Value) -> Value:
        if op == "+" and isinstance(right.type, Pointer):
            left, right = right, left
        if isinstance(left.type, Pointer) and op not in _LOGICAL:
            return self._on_pointer(node, op, left, right)
        if left.type in VECTORS or right.type in VECTORS:
            return self._on_vectors(node, op, left, right)
        if op in _LOGICAL:
            a, b = (
                x.code if isinstance(x.type, Pointer) else self.number(node, x).code
                for x in (left, right)
            )
            return Value(f"(1 if {a} {_LOGICAL[op]} {b} else 0)", "int")
        left, right = self.number(node, left), self.number(node, right)
        return self._on_numbers(node, op, left, right)

    def _on_numbers(self, node: Any, op: str, left: Value, right: Value) -> Value:
        kind = max(left.type, right.type, key=RANKS.index)
        if kind in FLOATS and op in ("%", "&", "|", "^", "<<", ">>"):
            advice = {"%": " Use fmod(x, y).", "^": " For a power, write x * x or pow(x, y)."}
            raise self.error(
                node, f"{op} takes integers, and this is a {kind}.{advice.get(op, '')}"
            )
        if op in ("<<", ">>"):
            code = f"({left.code} {op} ({right.code} & {INTEGERS[left.type] - 1}))"
            return Value(converted(code, "", left.type), left.type)
        a, b = converted(left.code, left.type, kind), converted(right.code, right.type, kind)
        if op in _COMPARISONS:
            return Value(f"(1 if {a} {op} {b} else 0)", "int")
        if op in "/%" and kind in INTEGERS:
            function = "quotient" if op == "/" else "remainder"
            code = f"{function}({a}, item.divisor({b}, {self.site(node)}))"
        else:
            code = f"divide({a}, {b})" if op == "/" else f"({a} {op} {b})"
        return Value(converted(code, "", kind), kind)

    def _on_pointer(self, node: Any, op: str, left: Value, right: Value) -> Value:
        if isinstance(right.type, Pointer) and op in (*_COMPARISONS, "-"):
            _, step = self.offset(node, Value("0", "int"), left.type)
            other = self.to(node, right, left.type)
            if op in ("==", "!="):
                return Value(f"int({left.code} {op} {other})", "int")
            apart = f"item.distance({left.code}, {other}, {self.site(node)})"
            if op == "-":
                return Value(f"({apart} // {step})", "long")
            return Value(f"int({apart} {op} 0)", "int")
        if op not in ("+", "-") or isinstance(right.type, Pointer) or right.type in FLOATS:
            self.arithmetic(node, left)
        index, step = self.offset(node, right, left.type)
        return Value(f"item.moved({left.code}, {op}{index} * {step})", left.type.decayed())

    def common_vector(self, node: Any, left: Value, right: Value) -> str:
        """The type of two operands, of which one at least is a vector."""
        kinds = self.arithmetic(node, left).type, self.arithmetic(node, right).type
        wide, other = kinds if left.type in VECTORS else kinds[::-1]
        if other != wide and (other in VECTORS or RANKS.index(other) > RANKS.index(split(wide)[0])):
            fix = f"Use convert_{wide}." if other in VECTORS else f"Cast it to {split(wide)[0]}."
            raise self.error(node, f"a value of type {other} does not combine with {wide}. {fix}")
        return str(wide)

    def _on_vectors(self, node: Any, op: str, left: Value, right: Value) -> Value:
        if op in ("<<", ">>"):
            lanes, (by, count) = split(left.type)[1], split(self.arithmetic(node, right).type)
            if left.type not in VECTORS or count not in (1, lanes):
                raise self.error(node, f"{left.type} cannot be shifted by {right.type}.")
            kind, other = left.type, vector(max(by, "char", key=RANKS.index), lanes)
        else:
            kind = other = self.common_vector(node, left, right)
        scalar, lanes = split(kind)
        if op in _LOGICAL:
            body = f"(1 if a {_LOGICAL[op]} b else 0)"
        else:
            body = self._on_numbers(node, op, Value("a", scalar), Value("b", split(other)[0])).code
        operands = self.operand(node, left, kind), self.operand(node, right, other)
        if op in _LOGICAL or op in _COMPARISONS:  # in a vector, true is -1
            return Value(each_lane(f"-{body}", *operands), vector(integer_like(scalar), lanes))
        return Value(each_lane(body, *operands), kind)

    def unary(self, node: Any, op: str, value: Value) -> Value:
        if op == "!":
            if isinstance(value.type, Pointer):
                return Value(f"(0 if {value.code} else 1)", "int")
            zero = Value("0", "bool")
            return self.operation(node, "==", value, zero)
        if value.type in VECTORS:
            scalar = split(value.type)[0]
            code, kind = self.unary(node, op, Value("a", scalar))
            return Value(each_lane(converted(code, kind, scalar), value.code), value.type)
        code, kind = self.number(node, value, whole=op == "~")
        return Value(converted(f"({op}{code})", "", kind), kind)

    def choice(self, node: Any, test: Value, yes: Value, no: Value) -> Value:
        """`test ? yes : no`."""
        if split(test.type)[0] in FLOATS:
            raise self.error(
                node, "in OpenCL C a float cannot stand before `?`. Compare it with 0."
            )
        if test.type in VECTORS:
            return self._choice_by_lane(node, test, yes, no)
        if not isinstance(test.type, Pointer):
            self.number(node, test)
        if yes.type == no.type == "void":
            return Value(f"({yes.code} if {test.code} else {no.code})", "void")
        kind: Any
        if isinstance(yes.type, Pointer) and isinstance(no.type, Pointer):
            kind = yes.type.decayed()._replace(is_const=yes.type.is_const or no.type.is_const)
        elif yes.type in VECTORS or no.type in VECTORS:
            kind = self.common_vector(node, yes, no)
        else:
            kind = max(self.number(node, yes).type, self.number(node, no).type, key=RANKS.index)
        return Value(
            f"({self.operand(node, yes, kind)} if {test.code} else {self.operand(node, no, kind)})",
            kind,
        )

    def _choice_by_lane(self, node: Any, test: Value, yes: Value, no: Value) -> Value:
        scalar, lanes = split(test.type)
        if yes.type in VECTORS or no.type in VECTORS:
            kind = self.common_vector(node, yes, no)
        else:
            kinds = self.arithmetic(node, yes).type, self.arithmetic(node, no).type
            kind = vector(max(*kinds, "char", key=RANKS.index), lanes)
        if (integer_like(scalar), lanes) != (integer_like(split(kind)[0]), split(kind)[1]):
            raise self.error(node, f"{test.type} cannot choose between values of type {kind}.")
        body = f"b if a >> {INTEGERS[scalar] - 1} else c"
        return Value(
            each_lane(body, test.code, self.operand(node, yes, kind), self.operand(node, no, kind)),
            kind,
        )
