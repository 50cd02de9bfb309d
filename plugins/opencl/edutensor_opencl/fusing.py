"""Writes a kernel for a run of elementwise ops: load the inputs, one line for each op, and store.

Numbers, strides and inner sizes go into the text. The outermost size is an argument, so the
parameters of a model, which an optimizer treats alike, share one kernel.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from edutensor.plugin import Formula, Operand, View
from edutensor_opencl.programs import Launcher
from edutensor_opencl.sources import ProgramSource
from edutensor_opencl.walks import Axis, merge_axes, work_items_for

_EXPRESSIONS = {
    "copy": "{}",
    "negative": "-{}",
    "abs": "fabs({})",
    **{op: f"{op}({{}})" for op in ("floor", "exp", "log", "log1p", "sqrt", "erf")},
    **{op: f"{op.upper()}({{}})" for op in ("sin", "cos", "tanh")},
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
}


def fused(
    launcher: Launcher, formula: Formula, outs: Sequence[View], inputs: Sequence[Operand]
) -> None:
    views = [*outs, *(x for x in inputs if isinstance(x, View))]
    source = ProgramSource(("fused.cl",), generated=kernel_text(formula, outs, inputs))
    places = [part for view in views for part in (view.buffer, view.offset)]
    work_items = work_items_for(launcher.gpu, math.prod(outs[0].shape))
    size = _axes(views)[-1].size
    launcher.launch(source, "fused", np.dtype(np.float32), work_items, size, *places)


def _axes(views: Sequence[View]) -> list[Axis]:
    return merge_axes(views[0].shape, [view.strides for view in views])


def kernel_text(formula: Formula, outs: Sequence[View], inputs: Sequence[Operand]) -> str:
    views = {f"out{n}": x for n, x in enumerate(outs)}
    views |= {f"in{n}": x for n, x in enumerate(inputs) if isinstance(x, View)}
    inner, *outer = _axes(list(views.values()))
    indices = ["row"] if len(outer) == 1 else list("jklmnopqrsuvwz"[: len(outer)])

    def access(verb: str, name: str, *value: str) -> str:
        number = list(views).index(name)
        steps = zip(
            ("i", *indices), (axis.strides[number] for axis in (inner, *outer)), strict=True
        )
        at = " + ".join(i if step == 1 else f"{i} * {step}" for i, step in [*steps][::-1] if step)
        macro = verb + "_BOOL" * (views[name].dtype == np.bool_)
        return f"{macro}({', '.join((name, at or '0', str(inner.strides[number]), *value))})"

    body = _coordinates(indices, outer) if outer[1:] else []
    for n, x in enumerate(inputs):
        body.append(
            f"lanes x{n} = {access('READ', f'in{n}') if isinstance(x, View) else _literal(x)};"
        )
    for n, (op, operands) in enumerate(formula.terms):
        body.append(f"lanes t{n} = {_EXPRESSIONS[op].format(*operands)};")
    body += [f"{access('WRITE', f'out{n}', value)};" for n, value in enumerate(formula.results)]

    parameters = ["long n"] + [
        f"__global {'const ' * (name[0] == 'i')}{'uchar' if x.dtype == np.bool_ else 'float'} "
        f"*{name}, long {name}_start"
        for name, x in views.items()
    ]
    rows = " * ".join(["n", *(str(axis.size) for axis in outer[:-1])])
    return "\n".join(
        [
            "__kernel void fused(" + (",\n" + " " * 20).join(parameters) + ") {",
            f"    FOR_EACH_ELEMENT(row, i, {f'{rows}, {inner.size}' if outer else '1, n'}) {{",
            *(f"        {line}" for line in body),
            "    }",
            "}\n",
        ]
    )


def _coordinates(indices: Sequence[str], outer: Sequence[Axis]) -> list[str]:
    """From the number of a row to its place along each outer axis."""
    parts, below = [], 1
    for index, axis in zip(indices, outer, strict=True):
        wraps = f" % {axis.size}" * (index != indices[-1])
        parts.append(f"{index} = row{f' / {below}' * (below > 1)}{wraps}")
        below *= axis.size
    return [f"long {', '.join(parts)};"]


def _literal(number: Any) -> str:
    special = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
    text = str(np.float32(number))
    return special.get(text, f"{text}f")
