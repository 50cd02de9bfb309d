"""From a run of launches to the one launch that stands for them all.

First every launch is written over one shape, so that element `i` means the same in each. Then
their ops are numbered as the terms of a formula.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from edutensor.capturing.program import Launch, Ref
from edutensor.core.array import Shape, reshaped_strides
from edutensor.plugin import Formula, Term


def rows_of(reduction: Launch) -> tuple[int, int]:
    """How many results a reduction has, and how many elements go into each."""
    rows = math.prod(reduction.outs[0].shape)
    return rows, math.prod(reduction.reads[0].shape) // rows


def aligned(run: Sequence[Launch]) -> list[Launch] | None:
    """The same launches over one shape, if strides can say that, as after a `reshape`.

    With a reduction, the last axis is the row that it reduces. A view with one value for each row
    is stretched along it.
    """
    shapes = [launch.outs[0].shape for launch in run]
    if run[0].kernel == "matmul":
        shapes = shapes[:1]
    elif reductions := [launch for launch in run if launch.kernel == "reduce"]:
        (rows, length), *others = set(map(rows_of, reductions))
        if others:
            return None
        shapes = [(*launch.outs[0].shape, length) for launch in reductions] + shapes
        shapes = [x for x in shapes if x[-1:] == (length,) and math.prod(x) == rows * length]
    has_rows = any(launch.kernel == "reduce" for launch in run)
    for shape in dict.fromkeys(shapes):
        launches = [_over(launch, shape, has_rows) for launch in run]
        if all(launches):
            return list(filter(None, launches))
    return None


def _over(launch: Launch, shape: Shape, has_rows: bool) -> Launch | None:
    refs = launch.outs if launch.kernel == "matmul" else (*launch.outs, *launch.reads)
    changed = {ref: new for ref in refs if (new := reshaped(ref, shape, has_rows))}
    if len(changed) < len(set(refs)):
        return None
    if launch.kernel != "matmul":
        inputs = tuple(changed[x] if isinstance(x, Ref) else x for x in launch.inputs)
        launch = launch._replace(inputs=inputs)
    return launch._replace(outs=(changed[launch.outs[0]],))


@lru_cache(4096)
def reshaped(ref: Ref, shape: Shape, may_stretch: bool = False) -> Ref | None:
    """An axis of size 1 gets a stride of 0, so that views of the same elements are equal."""
    size = math.prod(ref.shape)
    target = (*shape[:-1], 1) if may_stretch and size != math.prod(shape) else shape
    if size != math.prod(target):
        return None
    if (steps := reshaped_strides(ref.shape, ref.strides, target)) is None:
        return None
    strides = tuple(step if n > 1 else 0 for n, step in zip(target, steps, strict=True))
    return ref._replace(shape=shape, strides=strides)


def fused(run: Sequence[Launch], is_needed_later: Callable[[Ref], bool]) -> Launch:
    """Number the inputs and the terms. A view that the run has written is no input, but a term."""
    launches = aligned(run)
    assert launches
    inputs: list[Ref | np.generic] = []
    terms: list[Term] = []
    known: dict[Ref, str] = {}

    def new_input(x: Ref | np.generic) -> str:
        inputs.append(x if isinstance(x, Ref) else np.float32(x))
        return f"x{len(inputs) - 1}"

    def name_of(x: Ref | np.generic) -> str:
        if not isinstance(x, Ref):
            return new_input(x)
        if x not in known:
            known[x] = new_input(x)
        return known[x]

    def term(op: str, *operands: str) -> str:
        terms.append(Term(op, operands))
        return f"t{len(terms) - 1}"

    for launch in launches:
        names = list(map(new_input if launch.kernel == "matmul" else name_of, launch.inputs))
        if launch.kernel == "relu_grad":
            zero = new_input(np.float32(0))
            value = term("where", term("less_equal", names[1], zero), zero, names[0])
        elif launch.kernel == "add_scaled":
            with np.errstate(over="ignore"):
                alpha = new_input(np.float32(launch.settings[0]))
            value = term("add", names[0], term("multiply", alpha, names[1]))
        else:
            value = term(launch.name, *names)
        known[launch.outs[0]] = value
    outs = tuple(filter(is_needed_later, dict.fromkeys(launch.outs[0] for launch in launches)))
    return run[0]._replace(
        kernel="fused",
        name=f"fused {run[0].name}…{run[-1].name}",
        outs=outs,
        inputs=tuple(inputs),
        settings=(Formula(tuple(terms), tuple(known[out] for out in outs)),),
        parts=tuple(run),
    )
