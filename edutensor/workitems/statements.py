"""Translates C's statements to lines of Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pycparser import c_ast

from edutensor.workitems.datatypes import converted
from edutensor.workitems.declarations import Declarations, unset
from edutensor.workitems.scope import Variable

_STATEMENTS = "Compound Decl DeclList Typedef If For While DoWhile Switch Break Continue Return"


def indented(lines: list[str]) -> list[str]:
    return [f" {line}" for line in lines or ["pass"]]


class Statements(Declarations):
    returns: Any = "void"  # the type that the function at hand returns
    _around: tuple[str, ...] = ()
    """The loops and switches around a statement: "" for a loop, and a flag for a switch."""

    def statement(self, node: Any) -> list[str]:
        kind = type(node).__name__
        if node is None or kind == "EmptyStatement":
            return []
        self.line(node)
        if kind in ("Label", "Case", "Default"):
            raise self.outside(node, "A label, other than directly in a switch,")
        if kind in _STATEMENTS.split():
            lines: list[str] = getattr(self, f"_{kind}")(node)
            return lines
        return [self.value(node).code]

    def statements(self, nodes: Sequence[Any] | None) -> list[str]:
        return [line for node in nodes or () for line in self.statement(node)]

    def _Decl(self, node: Any) -> list[str]:
        if isinstance(node.type, c_ast.FuncDecl):
            raise self.outside(node, "Declaring a function inside another")
        return self.variable(node)

    def _Compound(self, node: Any) -> list[str]:
        with self.block():
            return self.statements(node.block_items)

    def _If(self, node: Any) -> list[str]:
        lines = [f"if {self.condition(node.cond)}:", *indented(self.statement(node.iftrue))]
        no = self.statement(node.iffalse)
        return [*lines, "else:", *indented(no)] if no else lines

    def _For(self, node: Any) -> list[str]:
        with self.block():
            return [*self.statement(node.init), *self._loop(node, self.statement(node.next), False)]

    def _While(self, node: Any) -> list[str]:
        return self._loop(node, [], False)

    def _DoWhile(self, node: Any) -> list[str]:
        return self._loop(node, [], True)

    def _loop(self, node: Any, advance: list[str], runs_once: bool) -> list[str]:
        """The step comes first, from the second iteration on, so that `continue` reaches it."""
        again, outer, site = self.fresh(), self.fresh(), self.site(node)
        test = [f"if not {self.condition(node.cond)}: break"] if node.cond else []
        self._around += ("",)
        body = self.statement(node.stmt)
        self._around = self._around[:-1]
        later, always = (advance + test, []) if runs_once else (advance, test)
        iteration = [f"if {again}:", *indented(later), *always]
        iteration += [f"{again} = item.count_iteration({site}, {outer}, {again})", *body]
        start = f"{again}, {outer} = 0, item.moment"
        return [start, "while True:", *indented(iteration), f"item.moment = {outer}"]

    def _Switch(self, node: Any) -> list[str]:
        """A loop that runs once, so that `break` ends it. It skips the cases before the chosen."""
        code, kind = self.number(node, self.value(node.cond), whole=True)
        chosen, continues = self.fresh(), self.fresh()
        cases = (
            node.stmt.block_items or [] if isinstance(node.stmt, c_ast.Compound) else [node.stmt]
        )
        labels: dict[int | None, int] = {}
        body: list[str] = []
        self._around += (continues,)
        with self.block():
            for number, case in enumerate(cases):
                if not isinstance(case, c_ast.Case | c_ast.Default):
                    raise self.outside(case, "A statement before the first case of a switch")
                label = None
                if isinstance(case, c_ast.Case):
                    written = self.integer_constant(case.expr, "a case")
                    label = self.constant(converted(f"({written})", "", kind))
                if labels.setdefault(label, number) != number:
                    raise self.error(case, "the switch has this case twice.")
                # Newer parsers fill the gap with an empty statement, at the place of the case.
                first = next(iter(case.stmts), None)
                is_filled = isinstance(first, c_ast.EmptyStatement) and first.coord == case.coord
                if is_filled or isinstance(first, c_ast.Decl):
                    problem = "a case needs a statement first. Put a declaration in { }."
                    raise self.error(case, problem)
                body += [f"if {chosen} <= {number}:", *indented(self.statements(case.stmts))]
                skipped = self._forget_values()
        self._around = self._around[:-1]
        default = labels.pop(None, len(cases))
        lines = [f"{chosen}, {continues} = {labels}.get({code}, {default}), False"]
        lines += [*(skipped if cases else []), "while True:", *indented([*body, "break"])]
        if "" in self._around:
            lines += [f"if {continues}:", *indented(self._Continue(node))]
        return lines

    def _forget_values(self) -> list[str]:
        """A jump to a later case skips the declarations so far. Returns lines that unset those."""
        lines = []
        for name, each in self.names.maps[0].items():
            if isinstance(each, Variable) and each.value.code.isidentifier():
                self.names[name] = each._replace(may_be_unset=True)
                lines.append(f"{each.value.code} = {unset(each.value.type)}")
        return lines

    def _Break(self, node: Any) -> list[str]:
        if not self._around:
            raise self.error(node, "break belongs in a loop. To end a work-item, write return.")
        return ["break"]

    def _Continue(self, node: Any) -> list[str]:
        if "" not in self._around:
            raise self.error(node, "continue belongs in a loop. To end a work-item, write return.")
        return [f"{self._around[-1]} = True", "break"] if self._around[-1] else ["continue"]

    def _Return(self, node: Any) -> list[str]:
        value = self.value(node.expr) if node.expr else None
        if (value is None or value.type == "void") != (self.returns == "void"):
            problem = "a void function returns no value, and any other returns one."
            advice = " A kernel writes its results into a buffer." if self.in_kernel else ""
            raise self.error(node, problem + advice)
        if value and value.type != "void":
            return [f"return {self.to(node, value, self.returns)}"]
        return [value.code, "return"] if value else ["return"]
