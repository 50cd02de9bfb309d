"""Translates C's expressions to Python's. Each has a type that is known before anything runs.

No name or text of the source reaches the code: variables are numbered, and numbers are read anew.
A pointer is a pair of a memory and an index, and all accesses go through the `item` that runs.
"""

from __future__ import annotations

import re
from collections import ChainMap
from typing import Any, NamedTuple

from pycparser import c_ast

from edutensor.workitems.errors import KernelError, quoted
from edutensor.workitems.numbers import CONSTANTS, FLOAT_FUNCTIONS, INTEGERS, RANKS, converted

_WHO = "global_id local_id group_id global_size local_size num_groups"
_ATOMICS = {f"atomic_{op}": 2 for op in ("add", "sub", "min", "max")} | {"atomic_inc": 1}


class Pointer(NamedTuple):
    element: str
    space: str
    is_const: bool
    rows: tuple[int, ...] = ()
    """Of an array: its sizes."""


class Value(NamedTuple):
    code: str
    type: Any  # the name of a number's type, or a `Pointer`


class Name(NamedTuple):
    """A variable of the source."""

    value: Value
    is_const: bool
    may_be_unset: bool
    is_shared: bool = False  # a __local number, which is kept as an array of one


class Expressions:
    def __init__(self, source: str) -> None:
        self.source = source
        self.names: ChainMap[str, Name] = ChainMap()
        self.functions: dict[str, tuple[Value, list[Any]]] = {}
        self.waiting: set[str] = set()  # the functions that may reach a barrier
        self.sites: list[tuple[int, str]] = []  # each place that can fault: its line, and a name
        self._count = 0
        self._done: dict[int, tuple[Any, Value]] = {}

    def error(self, node: Any, problem: str) -> KernelError:
        line = node.coord.line if node.coord else 1
        return KernelError(f"Line {line}: {problem}{quoted(self.source, line)}")

    def outside(self, node: Any, what: str = "") -> KernelError:
        return self.error(
            node, f"{what or type(node).__name__} is outside the C that the stepper runs."
        )

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def site(self, node: Any, name: str = "") -> int:
        self.sites.append((node.coord.line, name))
        return len(self.sites) - 1

    def type_of(self, node: Any) -> Any:
        kind = type(node).__name__
        if kind in ("PtrDecl", "ArrayDecl") and type(node.type).__name__ == "TypeDecl":
            words = node.type.quals
            space = (
                "global" if "_Atomic" in words else "local" if "volatile" in words else "private"
            )
            return Pointer(self.type_of(node.type), space, "const" in words)
        if kind != "TypeDecl" or not hasattr(node.type, "names"):
            raise self.outside(node, "A struct, an enum or a pointer to a pointer")
        words = [word for word in node.type.names if word not in ("signed", "unsigned", "int")]
        name = ("u" if "unsigned" in node.type.names else "") + (words[0] if words else "int")
        return {"size_t": "ulong", "_Bool": "bool"}.get(name, name)

    def value(self, node: Any) -> Value:
        if not (translate := getattr(self, f"_{type(node).__name__}", None)):
            raise self.outside(node, "A struct or a vector" if hasattr(node, "field") else "")
        if id(node) not in self._done:  # a type is often asked for before the code
            self._done[id(node)] = node, translate(node)
        return self._done[id(node)][1]

    def number(self, node: Any, whole: bool = False) -> Value:
        """A number, widened to int at least."""
        code, kind = self.value(node)
        if isinstance(kind, Pointer) or kind == "void":
            raise self.error(
                node, "a number is needed here. For an element of a buffer, write x[i]."
            )
        if whole and kind in ("float", "double"):
            raise self.error(node, "an integer is needed here, and this is a float.")
        return Value(code, kind if kind in RANKS else "int")

    def to(self, node: Any, kind: Any) -> str:
        if not isinstance(kind, Pointer):
            return converted(*self.number(node), kind)
        code, own = self.value(node)
        if (
            not isinstance(own, Pointer)
            or own[:2] != kind[:2]
            or own.rows[1:]
            or own.is_const > kind.is_const
        ):
            wanted = f"__{kind.space} {'const ' if kind.is_const else ''}{kind.element}"
            raise self.error(node, f"a pointer to {wanted} is needed here.")
        return code

    def _Constant(self, node: Any) -> Value:
        text = node.value.lower()
        if found := re.fullmatch(r"(0x[\da-f]+|\d+)([ul]*)", text):
            number = int(found[1], 16 if "x" in text else 8 if text[0] == "0" else 10)
            is_long = "l" in found[2] or number >= 2 ** (31 + ("u" in text or "x" in text))
            is_unsigned = "u" in text or (not is_long and number >= 2**31)
            return Value(str(number), ("u" if is_unsigned else "") + ("long" if is_long else "int"))
        if node.type not in ("float", "double") or "x" in text:
            raise self.outside(node, node.value)
        return Value(converted(repr(float(text.rstrip("f"))), "double", node.type), node.type)

    def _ID(self, node: Any) -> Value:
        if node.name not in self.names:
            if node.name in CONSTANTS:
                return Value(*CONSTANTS[node.name])
            raise self.error(
                node,
                f"`{node.name}` is not declared here. A variable starts with its type, as "
                "in `int i = 0;`.",
            )
        if self.names[node.name].is_shared:
            return self.value(self._as_element(node))
        (code, kind), _, may_be_unset, _ = self.names[node.name]
        return Value(
            f"item.known({code}, {self.site(node, node.name)})" if may_be_unset else code, kind
        )

    def _as_element(self, node: Any) -> Any:
        if not isinstance(node, c_ast.ID) or not getattr(
            self.names.get(node.name), "is_shared", False
        ):
            return node
        array = c_ast.ID(f"{node.name}[]", node.coord)
        return c_ast.ArrayRef(array, c_ast.Constant("int", "0", node.coord), node.coord)

    def _Cast(self, node: Any) -> Value:
        kind = self.type_of(node.to_type.type)
        return Value(self.to(node.expr, kind), kind)

    def _ExprList(self, node: Any) -> Value:
        values = list(map(self.value, node.exprs))
        return Value(f"({', '.join(x.code for x in values)},)[-1]", values[-1].type)

    def _TernaryOp(self, node: Any) -> Value:
        kind = self.value(node.iftrue).type
        if not isinstance(kind, Pointer):
            kind = max(
                self.number(node.iftrue).type, self.number(node.iffalse).type, key=RANKS.index
            )
        yes, no = self.to(node.iftrue, kind), self.to(node.iffalse, kind)
        return Value(f"({yes} if {self.number(node.cond).code} else {no})", kind)

    def _BinaryOp(self, node: Any) -> Value:
        if node.op in ("&&", "||"):
            a, b = self.number(node.left).code, self.number(node.right).code
            return Value(f"(1 if {a} {'and' if node.op == '&&' else 'or'} {b} else 0)", "int")
        return self._operation(node, node.op, self.value(node.left), node.right)

    def _operation(self, node: Any, op: str, left: Value, right_node: Any) -> Value:
        is_whole = op in ("%", "&", "|", "^", "<<", ">>") or isinstance(left.type, Pointer)
        right = self.number(right_node, is_whole)
        if isinstance(left.type, Pointer) and op in "+-" and not left.type.rows[1:]:
            return Value(
                f"item.moved({left.code}, {op}{_signed(right)})", left.type._replace(rows=())
            )
        if isinstance(left.type, Pointer) or left.type == "void":
            raise self.error(
                node, "a number is needed here. For an element of a buffer, write x[i]."
            )
        own = left.type if left.type in RANKS else "int"
        if is_whole and own not in INTEGERS:
            raise self.error(node, f"{op} takes integers, and this is a float.")
        if op in ("<<", ">>"):
            return Value(
                converted(f"({left.code} {op} ({right.code} & {INTEGERS[own] - 1}))", "", own), own
            )
        kind = max(own, right.type, key=RANKS.index)
        a, b = converted(left.code, own, kind), converted(*right, kind)
        if op in ("<", "<=", ">", ">=", "==", "!="):
            return Value(f"({a} {op} {b})", "int")
        if op in "/%" and kind in INTEGERS:
            code = (
                f"{'quotient' if op == '/' else 'remainder'}({a}, item.divisor({b}, "
                f"{self.site(node)}))"
            )
        else:
            code = f"divide({a}, {b})" if op == "/" else f"({a} {op} {b})"
        return Value(converted(code, "", kind), kind)

    def _UnaryOp(self, node: Any) -> Value:
        if node.op[-2:] in ("++", "--"):
            one = c_ast.Constant("int", "1", node.coord)
            return self._store(node, node.expr, node.op[-1], one, gives_old=node.op[0] == "p")
        if node.op == "*":
            if isinstance(node.expr, c_ast.Constant):
                raise self.error(node, "C has no **. Write x * x, or pow(x, y).")
            return self._ArrayRef(node)
        if node.op == "&" and hasattr(element := self._as_element(node.expr), "subscript"):
            return self._address(element)
        if node.op not in ("-", "+", "~", "!"):
            raise self.outside(node, "The address of a variable" if node.op == "&" else node.op)
        code, kind = self.number(node.expr, node.op == "~")
        if node.op == "!":
            return Value(f"(0 if {code} else 1)", "int")
        return Value(converted(f"({node.op}{code})", "", kind), kind)

    def _address(self, node: Any) -> Value:
        """Where `x[i]` or `*x` is. Its `rows` are those of the element, if that is an array."""
        code, kind = self.value(node.name if hasattr(node, "subscript") else node.expr)
        if not isinstance(kind, Pointer):
            raise self.error(
                node,
                "this is a number, and takes no index. A buffer is flat: write x[row * "
                "width + column].",
            )
        if type(getattr(node, "subscript", None)).__name__ == "ExprList":
            raise self.error(
                node, "C has no x[i, j]. Write x[i * width + j], or x[i][j] for an array."
            )
        index = _signed(self.number(node.subscript, True)) if hasattr(node, "subscript") else "0"
        if kind.rows:
            code = f"item.within({code}, {index}, {kind.rows}, {self.site(node)})"
        else:
            code = f"item.moved({code}, {index})"
        return Value(code, kind._replace(rows=kind.rows[1:]))

    def _ArrayRef(self, node: Any) -> Value:
        code, kind = self._address(node)
        return (
            Value(code, kind)
            if kind.rows
            else Value(f"item.read({code}, {self.site(node)})", kind.element)
        )

    def _Assignment(self, node: Any) -> Value:
        return self._store(node, node.lvalue, node.op[:-1], node.rvalue)

    def _store(self, node: Any, target: Any, op: str, given: Any, gives_old: bool = False) -> Value:
        target = self._as_element(target)
        old, place = self.value(target), self.fresh()
        if is_variable := type(target).__name__ == "ID" and target.name in self.names:
            is_const = self.names[target.name].is_const
        elif hasattr(target, "subscript") or getattr(target, "op", "") == "*":
            address = self._address(target)
            is_const = address.type.is_const
            old = old._replace(code=f"item.read({place}, {self.site(node)})")
        else:
            raise self.error(
                node, "only a variable or an element can be assigned to. To compare, write ==."
            )
        if is_const or getattr(old.type, "rows", False):
            raise self.error(node, "this is const, or a whole array, so it cannot be written.")
        if op:
            kept = self.fresh()
            new, kind = self._operation(
                node, op, old._replace(code=f"({kept} := {old.code})"), given
            )
            new = new if isinstance(kind, Pointer) else converted(new, kind, old.type)
        else:
            new = self.to(given, old.type)
        if is_variable:
            code = f"({self.names[target.name].value.code} := {new})"
        else:
            code = f"item.write(({place} := {address.code}), {new}, {self.site(node)})"
        return Value(f"({code}, {kept})[1]" if gives_old else code, old.type)

    def _FuncCall(self, node: Any) -> Value:
        name, args = getattr(node.name, "name", ""), node.args.exprs if node.args else []

        def expect(count: int) -> None:
            if len(args) != count:
                noun = "argument" if count == 1 else "arguments"
                raise self.error(node, f"{name} takes {count} {noun}, not {len(args)}.")

        if name in self.functions:
            (code, kind), parameters = self.functions[name]
            expect(len(parameters))
            call = f"{code}({', '.join(['item', *map(self.to, args, parameters)])})"
            return Value(f"(yield from {call})" if code in self.waiting else call, kind)
        if name == "select":
            expect(3)
            return self.value(c_ast.TernaryOp(args[2], args[1], args[0], node.coord))
        if name[:4] == "get_" and name[4:] in _WHO.split():
            expect(1)
            return Value(f"item.{name[4:]}[min({self.to(args[0], 'uint')}, 3)]", "ulong")
        if name in _ATOMICS:
            expect(_ATOMICS[name])
            code, kind = self.value(args[0])
            if (
                not isinstance(kind, Pointer)
                or kind.element not in ("int", "uint")
                or kind.is_const
            ):
                raise self.error(
                    node, f"{name} takes the address of an int that it may write, as in &out[i]."
                )
            amount = self.to(args[1], kind.element) if args[1:] else "1"
            return Value(
                f"item.atomic({name[7:]!r}, {code}, {amount}, {self.site(node)})", kind.element
            )
        name = name.removeprefix("native_")
        counts = {"min": 2, "max": 2, "clamp": 3, "abs": 1, "isnan": 1, "isinf": 1}
        if name not in counts and name not in FLOAT_FUNCTIONS:
            hint = (
                " It is a statement by itself."
                if name == "barrier"
                else " Define your own functions above their first use."
            )
            hint = f" OpenCL's is {name[:-1]}." if name[:-1] in FLOAT_FUNCTIONS else hint
            raise self.error(node, f"the stepper has no function `{name}` here.{hint}")
        expect(counts.get(name) or FLOAT_FUNCTIONS[name][0])
        kinds = [self.number(x, name == "abs").type for x in args]
        if name not in counts:
            kinds.append("float")
        kind = max(kinds, key=RANKS.index)
        code = f"{name}({', '.join(self.to(x, kind) for x in args)})"
        if name == "abs":
            return Value(code, f"u{kind.lstrip('u')}")
        return Value(code, "int") if name[:2] == "is" else Value(converted(code, "", kind), kind)


def _signed(index: Value) -> str:
    """An address wraps at 64 bits, so a `size_t` that went below zero is a negative index."""
    return converted(index.code, "", "long") if index.type == "ulong" else index.code
