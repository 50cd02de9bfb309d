"""What the translator knows at a point of the source: the names, and the types that they have."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pycparser import c_ast

from edutensor.workitems.datatypes import INTEGERS, TYPE_NAMES, Pointer, Value
from edutensor.workitems.errors import KernelError, outside, refusal
from edutensor.workitems.numbers import NAMES

_SPACES = {(): "private", ("volatile",): "local", ("_Atomic",): "global"}


class Declared(NamedTuple):
    """A type, with what a declaration says about the variable itself."""

    type: Any
    space: str = "private"
    is_const: bool = False


class Variable(NamedTuple):
    value: Value
    is_const: bool = False
    may_be_unset: bool = False
    address: Pointer | None = None
    """Of one that is kept in memory, as it is __local or has its address taken."""


class Signature(NamedTuple):
    """A function of the source."""

    code: str
    returns: Any
    parameters: tuple[Any, ...]


class Scope:
    def __init__(self, source: str) -> None:
        self.source = source
        self.names: ChainMap[str, Variable | Declared | Signature] = ChainMap()
        self.names.update(true=Variable(Value("1", "bool"), True))
        self.names.update(false=Variable(Value("0", "bool"), True))
        self.sites: list[tuple[int, str]] = []  # each place that can fault: its line, and a name
        self.objects = dict(NAMES)  # all that the translated code can name
        self._count, self._line = 0, 1

    def value(self, node: Any) -> Value:
        raise NotImplementedError

    def line(self, node: Any) -> int:
        """The parser gives some nodes no line. Those take that of the last node that had one."""
        self._line = getattr(node.coord, "line", 0) or self._line
        return self._line

    def error(self, node: Any, problem: str) -> KernelError:
        return refusal(self.source, self.line(node), problem)

    def outside(self, node: Any, what: str) -> KernelError:
        return self.error(node, outside(what))

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def kept(self, thing: Any) -> str:
        """A name under which translated code finds a Python object."""
        self.objects[name := self.fresh()] = thing
        return name

    def site(self, node: Any, name: str = "") -> int:
        self.sites.append((self.line(node), name))
        return len(self.sites) - 1

    @contextmanager
    def block(self) -> Iterator[None]:
        self.names = self.names.new_child()
        yield
        self.names = self.names.parents

    def declare(self, node: Any, meaning: Variable | Declared | Signature) -> None:
        earlier = self.names.maps[0].get(node.name)
        if earlier and (isinstance(meaning, Variable) or earlier != meaning):
            problem = f"`{node.name}` is declared twice."
            if isinstance(earlier, Variable):
                problem += " To change it, leave the type out. For a new one, choose another name."
            raise self.error(node, problem)
        self.names[node.name] = meaning

    def constant(self, code: str) -> Any:
        """The value of code that needs no variable, memory or function, and else None."""
        try:
            return (
                None if ":=" in code or "yield" in code else eval(code, NAMES | {"item": _NoItem})
            )
        except (NameError, AttributeError, ZeroDivisionError):
            return None

    def integer_constant(self, node: Any, what: str) -> int:
        code, kind = self.value(node)
        if kind not in (*INTEGERS, "bool") or (number := self.constant(code)) is None:
            problem = f"{what} must be a constant integer, such as 16, a #define or a `const int`."
            raise self.error(node, problem)
        return int(number)

    def declared(self, node: Any) -> Declared:
        if isinstance(node, c_ast.FuncDecl):
            raise self.error(node, "OpenCL C has no pointers to functions.")
        if isinstance(node, c_ast.TypeDecl):
            kind, space, is_const = self._named_type(node.type)
            if words := tuple(sorted({*node.quals} & {"volatile", "_Atomic"})):
                space = _SPACES.get(words, "constant")
            is_const = is_const or "const" in node.quals or space == "constant"
            if isinstance(kind, Pointer) and kind.rows[:1] != (0,) and kind.rows:
                kind = kind._replace(space=space, is_const=is_const)
            return Declared(kind, space, is_const)
        inner, space, is_const = self.declared(node.type)
        rows: tuple[int, ...] = ()
        if isinstance(inner, Pointer):
            if not inner.is_array:
                raise self.outside(node, "A pointer to a pointer, or an array of pointers,")
            rows, inner = inner.rows, inner.element
        if inner == "void":
            raise self.outside(node, "A pointer to void")
        if isinstance(node, c_ast.PtrDecl):
            if {*node.quals} & {"volatile", "_Atomic"}:
                raise self.error(
                    node, "write __global or __local before the type, not after the *."
                )
            pointer = Pointer(inner, space, is_const, (0, *rows) if rows else ())
            return Declared(pointer, "private", "const" in node.quals)
        # -1 stands for the size that `[]` leaves to the values.
        size = self.integer_constant(node.dim, "an array's size") if node.dim else -1
        if (node.dim and size < 1) or -1 in rows:
            raise self.error(node, "each size of an array is 1 or more.")
        return Declared(Pointer(inner, space, is_const, (size, *rows)), space, is_const)

    def _named_type(self, node: Any) -> Declared:
        if isinstance(node, c_ast.Enum):
            return self.enum(node)
        if isinstance(alias := self.names.get(node.names[0]), Declared):
            return alias
        signs = [word for word in node.names if word in ("signed", "unsigned")]
        words = sorted((word for word in node.names if word not in signs), key="int".__eq__)
        name = (
            " ".join(words[:1] if words in (["short", "int"], ["long", "int"]) else words) or "int"
        )
        if signs and name in ("char", "short", "int", "long"):
            return Declared(f"u{name}" if "unsigned" in signs else name)
        if signs or name not in (*TYPE_NAMES, "void", "_Bool"):
            raise self.error(node, f"OpenCL C has no type `{' '.join(node.names)}`.")
        return Declared("bool" if name == "_Bool" else TYPE_NAMES.get(name, name))

    def enum(self, node: Any) -> Declared:
        number = -1
        for each in node.values.enumerators if node.values else ():
            number = self.integer_constant(each.value, "this") if each.value else number + 1
            self.declare(each, Variable(Value(f"({number})", "int"), True))
        node.values = None  # `enum {A} a, b;` shares the node
        return Declared("int")


class _NoItem:
    @staticmethod
    def divisor(value: int, site: int) -> int:
        return value
