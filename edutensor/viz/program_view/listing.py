"""Launches and fused kernels as text."""

from collections.abc import Sequence
from typing import Any

from edutensor.capturing.program import Launch, Program, Ref
from edutensor.plugin import View
from edutensor.recording import sites
from edutensor.recording.excerpts import sole_statement


def call_text(launch: Launch) -> str:
    """Such as `b7 = multiply(b3, 0.5)`, where b7 is buffer 7."""
    operands = ", ".join(f"b{x.buffer}" if isinstance(x, Ref) else f"{x:g}" for x in launch.inputs)
    name = f"host: {launch.name}" if launch.kernel == "host" else launch.name
    return "".join(f"b{out.buffer} = " for out in launch.outs) + f"{name}({operands})"


def shape_text(launch: Launch) -> str:
    return str(launch.outs[0].shape) if launch.outs else ""


def line_text(launch: Launch) -> str:
    line = launch.line
    text = sole_statement("".join(sites.lines_of(line.code)[line.line - 1 : line.line]))
    return f"{'backward of ' if launch.is_backward else ''}line {line.line}: {text}".strip()


def lines_of(launches: Sequence[Launch]) -> list[str]:
    return list(dict.fromkeys(map(line_text, launches)))


def source_of(program: Program, launch: Launch) -> tuple[str, list[str]]:
    """A title, and the device's own text of a fused kernel, or else the formula as a loop."""
    device, (formula,) = program.buffers[launch.outs[0].buffer].device, launch.settings

    def views(refs: Sequence[Any]) -> list[Any]:
        return [View(None, x.dtype.numpy, *x[2:]) if isinstance(x, Ref) else x for x in refs]

    if write := getattr(device.backend.kernels, "fused_source", None):
        text = write(formula, views(launch.outs), views(launch.inputs))
        return f"The kernel that {device} compiles", text.splitlines()
    kernels = {part.kernel for part in launch.parts}
    each, place = ("row", "r") if "reduce" in kernels else ("element", "i")
    values = [f"b{x.buffer}[{place}]" if isinstance(x, Ref) else f"{x:g}" for x in launch.inputs]
    terms = [f"{op}({', '.join(names)})" for op, names in formula.terms]
    if "matmul" in kernels:
        a, b = launch.reads[:2]
        values[:2] = f"the row of b{a.buffer} for i", f"the column of b{b.buffer} for i"
        terms[0] = "dot(x0, x1)"
    body = [f"x{n} = {value}" for n, value in enumerate(values)]
    body += [f"t{n} = {term}" for n, term in enumerate(terms)]
    body += [
        f"b{x.buffer}[{place}] = {t}" for x, t in zip(launch.outs, formula.results, strict=True)
    ]
    head = f"for each {each} {place} of {shape_text(launch)}:"
    return f"What {device} does in one launch", [head, *(f"    {line}" for line in body)]
