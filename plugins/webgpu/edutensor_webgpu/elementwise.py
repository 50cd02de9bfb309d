"""Plans for elementwise work. A single op is a formula of one term, so both share one kernel."""

from collections.abc import Iterator, Sequence

import numpy as np

from edutensor.plugin import Formula, Term, View, is_float
from edutensor_webgpu.launches import (
    GROUP,
    Launch,
    Number,
    Walk,
    divided_up,
    launch,
    scratch,
    size_of,
    walk,
)
from edutensor_webgpu.shaders import read

RELU_GRAD = Formula((Term("less_equal", ("x1", "x2")), Term("where", ("t0", "x2", "x0"))), ("t1",))
"""Of the gradient, the ReLU's input and a zero."""
ADD_SCALED = Formula((Term("multiply", ("x2", "x1")), Term("add", ("x0", "t0"))), ("t1",))
"""Of a, b and alpha."""


def elementwise(op: str, out: View, *inputs: View | Number) -> Iterator[Launch]:
    operands = tuple(f"x{n}" for n in range(len(inputs)))
    return one_pass(op, Formula((Term(op, operands),), ("t0",)), out, *inputs)


def fused(most_buffers: int, formula: Formula, *operands: View | Number) -> Iterator[Launch]:
    """The outputs come first. If a shader cannot bind all the buffers, each term runs by itself."""
    if len({x.buffer for x in operands if isinstance(x, View)}) <= most_buffers:
        yield from one_pass("fused", formula, *operands)
        return
    outs = [x for x in operands[: len(formula.results)] if isinstance(x, View)]
    known = {f"x{n}": x for n, x in enumerate(operands[len(outs) :])}
    for n, (op, names) in enumerate(formula.terms):
        known[f"t{n}"] = term = scratch(np.float32, outs[0].shape)
        yield from elementwise(op, term, *(known[name] for name in names))
    for out, name in zip(outs, formula.results, strict=True):
        yield from elementwise("copy", out, known[name])


def one_pass(name: str, formula: Formula, *operands: View | Number) -> Iterator[Launch]:
    named = dict(zip(_names(formula, operands), operands, strict=True))
    views = {key: x for key, x in named.items() if isinstance(x, View)}
    numbers = {key: x for key, x in named.items() if isinstance(x, Number)}
    outs = {key: x for key, x in views.items() if key.startswith("out")}
    ordered, count = list(views.values()), size_of(outs["out0"].shape)
    arguments: dict[str, Walk | Number | int] = {"count": count, **numbers}
    # Every walk must take the elements in one order, which its first view decides.
    for n, start in enumerate(range(1, max(2, len(ordered)), 3)):
        arguments[f"walk{n}"] = walk(ordered[0], *ordered[start : start + 3])
    in_floats = name == "fused" or any(x.is_float for x in numbers.values())
    files = ["elementwise"]
    uses_functions = any(f"fn op_{op}(" in read("functions") for op, _ in formula.terms)
    if uses_functions and (in_floats or is_float(outs["out0"].dtype)):
        files.append("functions")  # only where needed, since a shorter text compiles sooner
    groups, code = divided_up(count, GROUP), compute_text(formula, operands)
    yield launch(name, tuple(files), outs, views, arguments, groups, code=code, in_floats=in_floats)


def _names(formula: Formula, operands: Sequence[object]) -> list[str]:
    count = len(formula.results)
    return [f"out{n}" for n in range(count)] + [f"x{n}" for n in range(len(operands) - count)]


def compute_text(formula: Formula, operands: Sequence[object]) -> str:
    """The function that `wgsl/elementwise.wgsl` calls: the loads, a line an op, and the stores."""
    names = _names(formula, operands)
    views = [name for name, x in zip(names, operands, strict=True) if isinstance(x, View)]
    at = {name: f"at{n // 3}.{'yzw'[n % 3]}" for n, name in enumerate(views[1:])}
    at["out0"] = "at0.x"
    walks = range(max(1, divided_up(len(views) - 1, 3)))
    lines = [f"let at{n} = places(p.walk{n}, i);" for n in walks]
    for name in names[len(formula.results) :]:
        value = f"load_{name}({at[name]})" if name in at else f"number(p.{name})"
        lines.append(f"let {name} = {value};")
    lines += [f"let t{n} = op_{op}({', '.join(x)});" for n, (op, x) in enumerate(formula.terms)]
    lines += [f"store_out{n}({at[f'out{n}']}, {x});" for n, x in enumerate(formula.results)]
    return "\n    ".join(["fn compute(i: u32) {", *lines]) + "\n}\n"
