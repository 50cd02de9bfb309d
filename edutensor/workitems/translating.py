"""Translates a kernel to a Python generator: one work-item, which yields at each barrier."""

from __future__ import annotations

import functools
import graphlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pycparser import c_ast

from edutensor.workitems.calls import is_built_in
from edutensor.workitems.datatypes import ADDRESS_SIZED, Pointer
from edutensor.workitems.declarations import walk
from edutensor.workitems.errors import KernelError
from edutensor.workitems.parsing import Program, parse
from edutensor.workitems.scope import Declared, Signature
from edutensor.workitems.statements import Statements, indented


class Translation(NamedTuple):
    name: str
    parameters: list[tuple[str, Any]]
    start: Callable[..., Iterator[tuple[int, int]]]
    """Takes the work-item and the arguments, and yields each barrier's site and flags."""
    sites: list[tuple[int, str]]
    group: tuple[int, ...] | None  # the size that the kernel requires


@functools.lru_cache(maxsize=64)
def translate(source: str) -> Translation:
    try:
        return _Translator(source).program(parse(source))
    except (RecursionError, SyntaxError, MemoryError):
        raise KernelError(
            "This C is nested too deeply to step. Split its longest expression."
        ) from None


def _is_kernel(declaration: Any) -> bool:
    return "_Noreturn" in declaration.funcspec


class _Translator(Statements):
    def program(self, program: Program) -> Translation:
        functions = [node for node in program.nodes if isinstance(node, c_ast.FuncDef)]
        self._follow_calls(functions)
        lines = []
        for node in program.nodes:
            if isinstance(node, c_ast.FuncDef):
                lines += self._function(node)
            elif isinstance(node, c_ast.Decl) and isinstance(node.type, c_ast.FuncDecl):
                self._signature(node)
            else:
                self.addressed = _addressed(program.nodes)
                self.statement(node)
        kernels = [node.decl for node in functions if _is_kernel(node.decl)]
        if len(kernels) != 1:
            raise KernelError(
                f"The stepper needs one function that starts with __kernel, not {len(kernels)}."
            )
        exec(compile("\n".join(lines), "<kernel>", "exec"), self.objects)
        parameters = [(node.name, each.type) for node, each in self._parameters(kernels[0])]
        start = self.objects[self._signature(kernels[0]).code]
        return Translation(kernels[0].name, parameters, start, self.sites, program.group)

    def _follow_calls(self, functions: list[Any]) -> None:
        """Find the functions that may wait at a barrier. Those become generators."""
        calls: dict[str, set[str]] = {}
        for node in functions:
            if node.decl.name in calls:
                raise self.error(node, f"`{node.decl.name}` is defined twice.")
            if is_built_in(name := node.decl.name) or name == "main":
                raise self.error(
                    node, f"OpenCL C keeps the name `{name}` for itself. Choose another."
                )
            callees = (x.name for x in walk(node.body) if isinstance(x, c_ast.FuncCall))
            calls[name] = {x.name for x in callees if isinstance(x, c_ast.ID)}
        self.defined, self.waiting = set(calls), {"barrier"}
        self.waiting |= {node.decl.name for node in functions if _is_kernel(node.decl)}
        try:
            for name in graphlib.TopologicalSorter(calls).static_order():
                if calls.get(name, set()) & self.waiting:
                    self.waiting.add(name)
        except graphlib.CycleError as cycle:
            node = next(x for x in functions if x.decl.name in cycle.args[1])
            problem = f"`{node.decl.name}` leads to a call of itself. OpenCL C has no recursion."
            raise self.error(node, problem) from None

    def _parameters(self, declaration: Any) -> list[tuple[Any, Declared]]:
        parameters = []
        for node in declaration.type.args.params if declaration.type.args else []:
            if not hasattr(node, "quals"):
                raise self.error(declaration, "each parameter needs a type.")
            kind, space, is_const = self.declared(node.type)
            if isinstance(kind, Pointer) and kind.is_array:
                kind, space, is_const = kind.decayed(), "private", False
            if space != "private":
                raise self.error(node, f"only a pointer can be __{space}. Is a * missing?")
            if _is_kernel(declaration):
                self._check_kernel_parameter(node, kind)
            if kind != "void" or node.name:
                parameters.append((node, Declared(kind, space, is_const)))
        return parameters

    def _check_kernel_parameter(self, node: Any, kind: Any) -> None:
        if isinstance(kind, Pointer):
            if kind.space == "private":
                raise self.error(
                    node, "a kernel's pointer needs __global or __local before its type."
                )
        elif kind == "bool" or ADDRESS_SIZED.keys() & getattr(node.type.type, "names", ()):
            raise self.error(node, "a kernel's parameter cannot be a bool or a size_t. Use an int.")

    def _signature(self, declaration: Any) -> Signature:
        if not isinstance(declaration.type, c_ast.FuncDecl):
            raise self.error(declaration, "a function needs its parameters, in brackets.")
        returns = self.declared(declaration.type.type).type
        if _is_kernel(declaration) and returns != "void":
            raise self.error(
                declaration, "a kernel returns void. It writes its results into a buffer."
            )
        if _is_kernel(declaration) and "static" in declaration.storage:
            raise self.error(declaration, "a kernel cannot be static.")
        kinds = tuple(each.type for _, each in self._parameters(declaration))
        earlier = self.names.get(declaration.name)
        code = earlier.code if isinstance(earlier, Signature) else self.fresh()
        signature = Signature(code, returns, kinds)
        if isinstance(earlier, Signature) and earlier != signature:
            raise self.error(declaration, f"`{declaration.name}` has other types further up.")
        self.declare(declaration, signature)
        return signature

    def _function(self, node: Any) -> list[str]:
        code, self.returns, _ = self._signature(node.decl)
        self.in_kernel, self.addressed = _is_kernel(node.decl), _addressed([node])
        arguments, body = ["item"], []
        with self.block():
            for parameter, declared in self._parameters(node.decl):
                if not parameter.name or declared.type == "void":
                    raise self.error(
                        node, "each parameter needs a name, and a type other than void."
                    )
                arguments.append(self.fresh())
                body += self.define(parameter, declared, arguments[-1])
            body += self.statements(node.body.block_items)
        if self.returns != "void":
            body.append(f"item.known(None, {self.site(node, f'the result of {node.decl.name}')})")
        if node.decl.name in self.waiting:
            body += ["return", "yield"]
        return [f"def {code}({', '.join(arguments)}):", *indented(body)]


def _addressed(nodes: list[Any]) -> frozenset[str]:
    operands = (
        x.expr for node in nodes for x in walk(node) if isinstance(x, c_ast.UnaryOp) and x.op == "&"
    )
    return frozenset(x.name for x in operands if isinstance(x, c_ast.ID))
