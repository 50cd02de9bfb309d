"""Translates calls: of the source's own functions, and of those that OpenCL C has built in."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from pycparser import c_ast

from edutensor.workitems import library, printing
from edutensor.workitems.datatypes import (
    DTYPES,
    FLOATS,
    INTEGERS,
    RANKS,
    TYPE_NAMES,
    VECTORS,
    Pointer,
    Value,
    converted,
    each_lane,
    split,
    stride,
    vector,
)
from edutensor.workitems.expressions import Expressions, Place
from edutensor.workitems.library import FUNCTIONS, TWO_RESULTS
from edutensor.workitems.memory import ATOMICS
from edutensor.workitems.scope import Signature

_TYPE = "|".join(TYPE_NAMES)
_FAMILIES = {
    r"get_((?:global|local)_(?:id|size)|group_id|num_groups|global_offset)": "_position",
    r"get_work_dim": "_axes",
    r"barrier|(?:read_|write_)?mem_fence": "_fence",
    rf"atom(ic)?_({'|'.join(ATOMICS)})": "_atomic",
    r"v(load|store)(2|3|4|8|16)": "_vector_access",
    rf"convert_({_TYPE})(_sat)?(?:_rt([ezpn]))?": "_convert",
    rf"as_({_TYPE})": "_reinterpret",
    "|".join(TWO_RESULTS): "_two_results",
    "|".join(FUNCTIONS): "_overloaded",
}
_FOREIGN = re.compile(
    r"(async_)?(work|sub)_group_\w+|get_\w*(sub_group|linear|image|enqueued)\w*|(read|write)_image\w+"
    r"|v(load|store)a?_half\w*|atomic_(fetch|load|store|exchange|compare)\w*|wait_group_events"
    r"|prefetch|shuffle2?|bitselect|upsample|nextafter|remquo|nan|lgamma_r|ctz"
    r"|is(normal|ordered|unordered|lessgreater)"
)
_INSTEAD = {"print": "printf", "atomicAdd": "atomic_add", "ln": "log", "power": "pow"}


def is_built_in(name: str) -> bool:
    return name == "printf" or any(re.fullmatch(pattern, name) for pattern in _FAMILIES)


class Calls(Expressions):
    waiting: set[str]  # the functions that may reach a barrier
    defined: set[str]

    def _FuncCall(self, node: Any) -> Value:
        name, nodes = getattr(node.name, "name", ""), node.args.exprs if node.args else []
        if isinstance(node.name, c_ast.StructRef):
            raise self.error(node, "C has no modules or methods. Write exp(v), not np.exp(v).")
        if not isinstance(node.name, c_ast.ID):
            raise self.error(node, "this is not a function. Is a * missing before the bracket?")
        if isinstance(function := self.names.get(name), Signature):
            return self._own(node, function, list(map(self.value, nodes)))
        if function:
            fix = "An index goes in [ ], and a variable hides a function that has its name."
            raise self.error(node, f"`{name}` is a variable here, so it cannot be called. {fix}")
        if name == "printf":
            return self._printf(node, nodes)
        for pattern, method in _FAMILIES.items():
            if found := re.fullmatch(pattern, name):
                value: Value = getattr(self, method)(
                    node, [*map(self.value, nodes)], *found.groups()
                )
                return value
        if _FOREIGN.fullmatch(name):
            raise self.outside(node, f"The function {name}")
        if instead := name[:-1] if name[:-1] in FUNCTIONS else _INSTEAD.get(name):
            raise self.error(node, f"there is no function `{name}`. OpenCL's is {instead}.")
        fix = "Define or declare your own functions above their first use."
        if name == "len":
            fix = "A buffer does not know its length, so a kernel takes that as a parameter."
        raise self.error(node, f"there is no function `{name}` here. {fix}")

    def _expect(self, node: Any, args: Sequence[Value], count: int) -> None:
        if len(args) != count:
            noun = "argument" if count == 1 else "arguments"
            raise self.error(node, f"{node.name.name} takes {count} {noun}, not {len(args)}.")

    def _own(self, node: Any, function: Signature, args: list[Value]) -> Value:
        if (name := node.name.name) not in self.defined:
            raise self.error(node, f"`{name}` is declared, but it has no body anywhere.")
        self._expect(node, args, len(function.parameters))
        codes = map(partial(self.to, node), args, function.parameters)
        call = f"{function.code}({', '.join([f'item.enter({self.site(node)})', *codes])})"
        call = f"(yield from {call})" if name in self.waiting else call
        return Value(f"item.leave(item.moment, {call})", function.returns)

    def _position(self, node: Any, args: list[Value], what: str) -> Value:
        self._expect(node, args, 1)
        return Value(f"item.{what}[min({self.to(node, args[0], 'uint')}, 3)]", "ulong")

    def _axes(self, node: Any, args: list[Value]) -> Value:
        self._expect(node, args, 0)
        return Value("item.launch.axes", "uint")

    def _fence(self, node: Any, args: list[Value]) -> Value:
        if len(args) != 1:
            raise self.error(node, f"write {node.name.name}(CLK_LOCAL_MEM_FENCE).")
        flags = self.to(node, args[0], "uint")
        if node.name.name != "barrier":  # it orders one work-item's accesses, and waits for nobody
            return Value(flags, "void")
        return Value(f"(yield {self.site(node)}, {flags})", "void")

    def _atomic(self, node: Any, args: list[Value], is_standard: str | None, op: str) -> Value:
        self._expect(node, args, {"inc": 1, "dec": 1, "cmpxchg": 3}.get(op, 2))
        code, kind = args[0]
        elements = ["int", "uint", *([] if is_standard else ["long", "ulong"])]
        elements += ["float"] if is_standard and op == "xchg" else []
        is_shared = isinstance(kind, Pointer) and kind.space in ("global", "local")
        if not is_shared or kind.element not in elements or kind.is_const or kind.rows[1:]:
            wanted = "the address of a __global or __local int that it may write, as in &out[i]"
            found = ""
            if not isinstance(kind, Pointer):
                found = " Is the & missing?"
            elif kind.element in FLOATS:
                found = f" This is the address of a {kind.element}."
            elif kind.space == "private":
                found = " This one is the work-item's own. Is __local missing where it is declared?"
            raise self.error(node, f"{node.name.name} takes {wanted}.{found}")
        operands = ", ".join(self.to(node, x, kind.element) for x in args[1:])
        return Value(f"item.atomic({op!r}, {code}, [{operands}], {self.site(node)})", kind.element)

    def _vector_access(self, node: Any, args: list[Value], verb: str, count: str) -> Value:
        self._expect(node, args, 2 if verb == "load" else 3)
        (code, pointer), lanes = args[-1], int(count)
        if not isinstance(pointer, Pointer) or pointer.element not in RANKS[1:] or pointer.rows[1:]:
            raise self.error(node, f"the last argument of v{verb}{count} is a pointer to numbers.")
        index, _ = self.offset(node, Value(self.to(node, args[-2], "ulong"), "ulong"), pointer)
        kind, address = vector(pointer.element, lanes), f"item.moved({code}, {index} * {lanes})"
        place = Place(address, kind, pointer.is_const, pointer, tuple(range(lanes)))
        if verb == "load":
            return self._read(node, place)
        if pointer.is_const:
            raise self.error(node, "this is const, so it cannot be written.")
        return Value(self.written(node, place, self.to(node, args[0], kind)), "void")

    def _convert(self, node: Any, args: list[Value], kind: str, sat: str, mode: str) -> Value:
        self._expect(node, args, 1)
        code, own = self.arithmetic(node, args[0])
        (old, count), (new, lanes) = split(own), split(kind)
        if count != lanes or new not in RANKS or (sat and new in FLOATS):
            raise self.error(node, f"there is no {node.name.name} for a value of type {own}.")
        body = "a" if lanes > 1 else code
        if mode:
            body = f"{self.kept(partial(library.rounded, scalar=new, mode=mode))}({body})"
        if sat:
            body = f"{self.kept(partial(library.saturated, scalar=new))}({body})"
        body = converted(body, old, new)
        return Value(each_lane(body, code) if lanes > 1 else body, kind)

    def _reinterpret(self, node: Any, args: list[Value], name: str) -> Value:
        self._expect(node, args, 1)
        (code, own), kind = self.arithmetic(node, args[0]), TYPE_NAMES[name]
        old, new = (stride(x) * DTYPES[split(x)[0]].itemsize for x in (own, kind))
        if old != new:
            raise self.error(node, f"as_{name} takes {new} bytes, and {own} has {old}.")
        return Value(
            f"{self.kept(partial(library.reinterpreted, old=own, new=kind))}({code})", kind
        )

    def _two_results(self, node: Any, args: list[Value]) -> Value:
        self._expect(node, args, 2)
        name, pointer = node.name.name, args[1].type
        target = getattr(pointer, "element", "")
        kind = self.arithmetic(node, args[0]).type if name == "frexp" else target
        scalar, lanes = split(kind)
        other = vector("int", lanes) if name == "frexp" else kind
        if scalar not in FLOATS or target != other or pointer.is_const:
            raise self.error(node, f"{name} takes a float, and an address for its second result.")
        x = self.fresh()
        first, second = (
            converted(f"{self.kept(function)}({'a' if lanes > 1 else x})", "", split(result)[0])
            for function, result in zip(TWO_RESULTS[name], (kind, other), strict=True)
        )
        first, second = (each_lane(code, x) if lanes > 1 else code for code in (first, second))
        store = self.written(node, self._element(node, args[1], Value("0", "int")), second)
        return Value(f"(({x} := {self.to(node, args[0], kind)}), {store}, {first})[2]", kind)

    def _overloaded(self, node: Any, args: list[Value]) -> Value:
        name = node.name.name
        function = FUNCTIONS[name]
        self._expect(node, args, len(function.forms.split()[0]) - 1)
        kinds = [self.arithmetic(node, x).type for x in args]
        if len(forms := library.best_forms(name, kinds)) != 1:
            raise self.error(node, _no_form(name, kinds, bool(forms)))
        (form,), compute = forms, function.compute
        codes = list(map(partial(self.to, node), args, form.parameters))
        scalar, lanes = split(form.result)
        if function.takes == "vectors":
            pairs = zip(codes, form.parameters, strict=True)
            vectors = ", ".join(code if kind in VECTORS else f"({code},)" for code, kind in pairs)
            call = f"{self.kept(compute)}({vectors})"
            if lanes > 1:
                return Value(each_lane(converted("a", "", scalar), call), form.result)
            return Value(
                converted(f"{call}[0]" if function.forms[0] == "T" else call, "", scalar), scalar
            )
        if function.takes == "bits":
            compute = partial(compute, INTEGERS[form.scalar])
        operands = list("abc"[: len(codes)]) if lanes > 1 else codes
        if name == "select" and lanes > 1:  # in a vector, the top bit chooses
            operands[2] = f"c >> {8 * DTYPES[scalar].itemsize - 1}"
        body = f"{self.kept(compute)}({', '.join(operands)})"
        if name.endswith("_sat"):
            body = f"{self.kept(partial(library.saturated, scalar=scalar))}({body})"
        if function.forms[0] == "B":
            body = f"({-1 if lanes > 1 else 1} if {body} else 0)"
        body = converted(body, "", scalar)
        if lanes > 1:
            pairs = zip(codes, form.parameters, strict=True)
            body = each_lane(
                body, *(x if kind in VECTORS else f"({x},) * {lanes}" for x, kind in pairs)
            )
        return Value(body, form.result)

    def _printf(self, node: Any, nodes: list[Any]) -> Value:
        strings = [printing.unquoted(x.value) if _is_string(x) else None for x in nodes]
        if not strings or (template := strings[0]) is None:
            raise self.error(node, 'printf starts with a string, as in printf("%d\\n", i).')
        args = [
            self.value(x) if text is None else Value(self.kept(text), "string")
            for x, text in zip(nodes[1:], strings[1:], strict=True)
        ]
        if problem := printing.mismatch(template, [x.type for x in args]):
            return Value(f"item.fault('printf', {self.site(node)}, {self.kept(problem)})", "int")
        text = (
            f"{self.kept(partial(printing.formatted, template))}({', '.join(x.code for x in args)})"
        )
        return Value(f"item.print({text})", "int")


def _is_string(node: Any) -> bool:
    return isinstance(node, c_ast.Constant) and node.type == "string"


def _no_form(name: str, kinds: Sequence[str], is_ambiguous: bool) -> str:
    call, scalars = f"{name}({', '.join(kinds)})", FUNCTIONS[name].scalars
    has_floats = any(split(kind)[0] in FLOATS for kind in kinds)
    if has_floats and "float" not in scalars:
        return f"{name} takes integers.{' For a float, use fabs.' if name == 'abs' else ''}"
    if not is_ambiguous:
        return f"there is no {call}. Give its arguments the same type."
    if "double" in kinds:
        fix = "A constant such as 0.5 is a double: write 0.5f."
    elif name in ("fmin", "fmax") and not has_floats:
        fix = f"For two integers, use {name[1:]}."
    elif name == "select":
        fix = "Give the first two the same type, and make the third an integer of their size."
    elif has_floats or ("int" not in scalars and "float" in scalars):
        fix = "Make each argument a float: write 0.0f for 0, and (float)i for an integer i."
    else:
        fix = "Give the arguments one type with a cast, as in (int)get_local_size(0)."
    return f"{call} is ambiguous: {name} has a form for each type, and none fits best. {fix}"
