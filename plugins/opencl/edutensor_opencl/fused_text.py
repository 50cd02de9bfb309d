"""Writes the OpenCL C for a formula: load the inputs, one line for each term, and store.

Numbers, strides and inner sizes go into the text. The outermost size is an argument, so the
parameters of a model, which an optimizer treats alike, share one kernel.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from edutensor.plugin import EXTRA_TERMS, Formula, Operand, View
from edutensor_opencl.walks import MAX_GROUP, Axis, contiguous_strides, merge_axes

_EXPRESSIONS = {
    "copy": "{}",
    "negative": "-{}",
    "abs": "fabs({})",
    **{op: f"{op}({{}})" for op in ("floor", "exp", "log", "log1p", "sqrt")},
    **{op: f"{op.upper()}({{}})" for op in ("sin", "cos", "tanh", "erf")},
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "pow": "pow({}, {})",
    "maximum": "MAXIMUM({}, {})",
    "minimum": "MINIMUM({}, {})",
    "equal": "{} == {} ? ONE : ZERO",
    "not_equal": "{} != {} ? ONE : ZERO",
    "less": "{} < {} ? ONE : ZERO",
    "less_equal": "{} <= {} ? ONE : ZERO",
    "bitwise_and": "{} * {}",
    "bitwise_or": "fmax({}, {})",
    "bitwise_xor": "fabs({} - {})",
    "where": "{} != ZERO ? {} : {}",
    "matmul": "product",
}


class FusedText:
    """`views` are the kernel's arguments by name. It walks `axes`, the innermost first."""

    def __init__(self, formula: Formula, outs: Sequence[View], inputs: Sequence[Operand]) -> None:
        self.terms = {f"t{n}": term for n, term in enumerate(formula.terms)}
        self.has_product = formula.terms[0].op == "matmul"
        self.reductions = [
            t for t, (op, _) in self.terms.items() if EXTRA_TERMS.get(op) == "reduce"
        ]
        self.inputs = {f"x{n}": x for n, x in enumerate(inputs)}
        if self.has_product:  # the matmul kernel reads those two
            del self.inputs["x0"], self.inputs["x1"]
        self.results = {f"out{n}": name for n, name in enumerate(formula.results)}
        self.views = dict(zip(self.results, outs, strict=True))
        self.views |= {f"in{n[1:]}": x for n, x in self.inputs.items() if isinstance(x, View)}

        shape, strides = outs[0].shape, [view.strides for view in self.views.values()]
        if self.reductions:
            row = Axis(shape[-1], tuple(each[-1] for each in strides))
            self.axes = [row, *merge_axes(shape[:-1], [each[:-1] for each in strides])]
        elif self.has_product:  # which gives its elements by their place in a contiguous result
            axes = merge_axes(shape, [contiguous_strides(shape), *strides])
            self.axes = [Axis(size, steps[1:]) for size, steps in axes]
        else:
            self.axes = merge_axes(shape, strides)
        outer = [f"j{n}" for n in range(1, len(self.axes))]
        self.indices = ["i", *(["row"] if len(self.axes) == 2 else outer)]
        reaches = (sum(abs(step) * n for step, n in zip(x, shape, strict=True)) for x in strides)
        self.index = "int" if max(reaches) < 2**30 else "long"

    @property
    def team(self) -> int:
        """How many work-items of a GPU share a row: a power of two that leaves each about four."""
        return min(MAX_GROUP, 1 << ((self.axes[0].size - 1) // 4).bit_length())

    def __str__(self) -> str:
        inner, *outer = self.axes
        rows = " * ".join(["n", *(str(axis.size) for axis in outer[:-1])])
        if self.has_product:
            return self._after_product()
        if self.reductions:
            head = f"FOR_EACH_ROW(row, {rows}, {inner.size}, {self.team})"
            body = self._by_rows()
        else:
            sizes = f"{rows}, {inner.size}" if outer else "1, n"
            head, body = f"FOR_EACH_ELEMENT({self.index}, row, i, {sizes})", self._by_elements()
        parameters = (",\n" + " " * 20).join(["long n", *self._parameters()])
        loop = _block(head, [*self._coordinates(), *body])
        return "\n".join([*_block(f"__kernel void fused({parameters})", loop), ""])

    def _by_elements(self) -> list[str]:
        return [*map(self._line, [*self.inputs, *self.terms]), *map(self._store, self.results)]

    def _after_product(self) -> str:
        """A function for each finished element, and the macros by which matmul calls it."""
        size, index = self.axes[0].size, self.index
        place = (
            f"{index} row = at / {size}, i = at % {size};" if self.axes[1:] else f"{index} i = at;"
        )
        head = f"INLINE void finish(lanes product, {index} at, long left FUSED_VIEWS)"
        arguments = "".join(f", {name}, {name}_start" for name in self.views)
        return "\n".join(
            [
                "// The matmul kernel calls FINISH in place of storing its sums.",
                " \\\n    , ".join(["#define FUSED_VIEWS", *self._parameters()]),
                f"#define FINISH(at, left, sums) \\\n    finish(sums, at, left{arguments})",
                *_block(head, [place, *self._coordinates(), *self._by_elements()]),
                "",
            ]
        )

    def _by_rows(self) -> list[str]:
        """What is the same along a row is computed once. The rest is computed in each loop anew.

        A value's turn is the number of loops that must end before it is known. Nothing is stored
        before the last loop, since an output may lie over an input.
        """
        turns = dict.fromkeys(self.inputs, 0)
        varying = {name for name, x in self.inputs.items() if isinstance(x, View) and x.strides[-1]}
        for name, (_, operands) in self.terms.items():
            turns[name] = max(turns[x] for x in operands) + (name in self.reductions)
            if name not in self.reductions and varying.intersection(operands):
                varying.add(name)
        wide = [out for out in self.results if self.views[out].strides[-1]]
        last = max([turns[t] - 1 for t in self.reductions] + [turns[self.results[x]] for x in wide])

        lines = []
        for turn in range(last + 2):
            lines += [self._line(x) for x in turns if turns[x] == turn and x not in varying]
            due = {t: self.terms[t] for t in self.reductions if turns[t] == turn + 1}
            stored = wide if turn == last else []
            needed = {term.operands[0] for term in due.values()} | {self.results[x] for x in stored}
            for name in reversed(self.terms):
                if name in needed and name in varying:
                    needed.update(self.terms[name].operands)
            body = [self._line(x) for x in turns if x in needed and x in varying]
            for name, (op, (operand,)) in due.items():
                lines.append(f"Reduction r{name[1:]} = START(OP_{op.upper()});")
                body.append(f"TAKE(OP_{op.upper()}, r{name[1:]}, {operand});")
            if due or stored:
                lines += _block("ALONG_ROW(i)", [*body, *map(self._store, stored)])
        return lines + [f"ONCE_A_ROW {self._store(x)}" for x in self.results if x not in wide]

    def _line(self, name: str) -> str:
        if name in self.reductions:
            value = f"RESULT(OP_{self.terms[name].op.upper()}, r{name[1:]})"
        elif name in self.terms:
            value = _EXPRESSIONS[self.terms[name].op].format(*self.terms[name].operands)
        elif isinstance(self.inputs[name], View):
            value = self._access("READ", f"in{name[1:]}")
        else:
            value = _literal(self.inputs[name])
        return f"lanes {name} = {value};"

    def _store(self, out: str) -> str:
        return f"{self._access('WRITE', out, self.results[out])};"

    def _access(self, verb: str, view: str, *value: str) -> str:
        strides = [axis.strides[list(self.views).index(view)] for axis in self.axes]
        steps = [*zip(self.indices, strides, strict=True)][::-1]
        wide = "L" if self.index == "long" else ""  # ALONG_ROW counts in an int on a GPU
        at = " + ".join(i if step == 1 else f"{i} * {step}{wide}" for i, step in steps if step)
        macro = f"{verb}_BOOL" if self.views[view].dtype == np.bool_ else verb
        return f"{macro}({', '.join((view, at or '0', str(strides[0]), *value))})"

    def _parameters(self) -> list[str]:
        return [
            f"__global {'' if name in self.results else 'const '}"
            f"{'uchar' if x.dtype == np.bool_ else 'float'} *{name}, long {name}_start"
            for name, x in self.views.items()
        ]

    def _coordinates(self) -> list[str]:
        """From the number of a row to its place along each outer axis, if there are several."""
        parts, below = [], 1
        for index, axis in zip(self.indices[1:], self.axes[1:], strict=True):
            quotient = f"row / {below}" if below > 1 else "row"
            parts.append(
                f"{index} = {quotient}" + ("" if axis is self.axes[-1] else f" % {axis.size}")
            )
            below *= axis.size
        return [f"{self.index} {', '.join(parts)};"] if parts[1:] else []


def _block(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{", *(f"    {line}" for line in body), "}"]


def _literal(number: Any) -> str:
    special = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
    text = str(np.float32(number))
    return special.get(text, f"{text}f")
