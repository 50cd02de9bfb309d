"""Pass 2. Elementwise launches that follow one another become one kernel.

Each reads and writes all of its operands for one operation an element, so memory sets its speed.
Fused, an element goes through the whole run in registers, and only what is needed later is stored.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from edutensor.capturing.program import Launch, Program, Ref
from edutensor.core import dtypes
from edutensor.core.array import reshaped_strides
from edutensor.plugin import FUSED_OPS, Formula, Term
from edutensor.plugin.kernels import offers

LONGEST_RUN = 32
MOST_VIEWS = 16  # a kernel's arguments have little room


def fuse(program: Program) -> Program:
    runs: list[list[Launch]] = []
    for launch in program.launches:
        if runs and not obstacle(program, runs[-1], launch):
            runs[-1].append(_in_shape_of(runs[-1][0], launch) or launch)
        else:
            runs.append([launch])
    return with_runs(program, runs)


def with_runs(program: Program, runs: Sequence[Sequence[Launch]]) -> Program:
    """The program with one launch for each run."""
    lifetimes, launches, done = program.lifetimes(), [], 0

    def is_needed_later(ref: Ref) -> bool:
        is_seen = program.buffers[ref.buffer].role != "temporary"
        return is_seen or lifetimes[ref.buffer][1] >= done

    for run in runs:
        done += len(run)
        launches.append(_fused(run, is_needed_later) if run[1:] else run[0])
    return program._replace(launches=tuple(launches))


def obstacle(program: Program, run: Sequence[Launch], launch: Launch) -> str:
    """Why a launch cannot join the run before it. It is empty if it can."""
    if reason := why_alone(program, launch) or why_alone(program, run[0]):
        return reason
    ours, theirs = launch.outs[0], run[0].outs[0]
    if program.buffers[ours.buffer].device is not program.buffers[theirs.buffer].device:
        return "they run on different devices"
    if not (joining := _in_shape_of(run[0], launch)):
        return f"one walks over shape {theirs.shape}, and the other over {ours.shape}"
    refs = {ref for each in (*run, joining) for ref in (*each.outs, *each.reads)}
    written = {each.outs[0].buffer for each in (*run, joining)}
    if sum(ref.buffer in written for ref in refs) > len(written):
        return "they go through one buffer in two ways, so an element may wait for another"
    if len(run) >= LONGEST_RUN or len(refs) - len(written) > MOST_VIEWS:
        return "the run is as long as one kernel should be"
    return ""


def why_alone(program: Program, launch: Launch) -> str:
    if launch.kernel not in ("elementwise", "relu_grad", "add_scaled"):
        return f"{launch.name} is not elementwise"
    device = program.buffers[launch.outs[0].buffer].device
    if not offers(device.backend.kernels, "fused", launch.kernel):
        return f"{device} has no fused kernel"
    if launch.kernel == "elementwise" and launch.name not in FUSED_OPS:
        return f"{launch.name} is not among the ops that fuse"
    for ref in (*launch.outs, *launch.reads):
        if ref.dtype not in (dtypes.float32, dtypes.bool_):
            return f"{launch.name} works on {ref.dtype.name}, and only float32 and bool fuse"
    if launch.outs[0].dtype is dtypes.bool_ and not FUSED_OPS.get(launch.name):
        return f"{launch.name} gives bool here, which it cannot in a fused kernel"
    return ""


def _in_shape_of(first: Launch, launch: Launch) -> Launch | None:
    """The same launch over another's shape, if strides can say that, as after a `reshape`."""
    shape, own = first.outs[0].shape, launch.outs[0].shape
    if own == shape:
        return launch
    if np.prod(own) != np.prod(shape):
        return None
    changed = {}
    for ref in (*launch.outs, *launch.reads):
        if (steps := reshaped_strides(own, ref.strides, shape)) is None:
            return None
        changed[ref] = ref._replace(shape=shape, strides=steps)
    inputs = tuple(changed[x] if isinstance(x, Ref) else x for x in launch.inputs)
    return launch._replace(outs=(changed[launch.outs[0]],), inputs=inputs)


def _fused(run: Sequence[Launch], is_needed_later: Callable[[Ref], bool]) -> Launch:
    """Number the inputs and the terms. A view that the run has written is no input, but a term."""
    inputs: list[Ref | np.generic] = []
    terms: list[Term] = []
    known: dict[Ref, str] = {}

    def name_of(x: Ref | np.generic) -> str:
        if isinstance(x, Ref) and x in known:
            return known[x]
        inputs.append(x if isinstance(x, Ref) else np.float32(x))
        return (
            known.setdefault(x, f"x{len(inputs) - 1}")
            if isinstance(x, Ref)
            else f"x{len(inputs) - 1}"
        )

    def term(op: str, *operands: str) -> str:
        terms.append(Term(op, operands))
        return f"t{len(terms) - 1}"

    for launch in run:
        names = [name_of(x) for x in launch.inputs]
        if launch.kernel == "relu_grad":
            zero = name_of(np.float32(0))
            value = term("where", term("less_equal", names[1], zero), zero, names[0])
        elif launch.kernel == "add_scaled":
            with np.errstate(over="ignore"):
                alpha = name_of(np.float32(launch.settings[0]))
            value = term("add", names[0], term("multiply", alpha, names[1]))
        else:
            value = term(launch.name, *names)
        known[launch.outs[0]] = value
    outs = tuple(filter(is_needed_later, dict.fromkeys(launch.outs[0] for launch in run)))
    formula = Formula(tuple(terms), tuple(known[out] for out in outs))
    name = f"fused {run[0].name}…{run[-1].name}"
    return run[0]._replace(
        kernel="fused",
        name=name,
        outs=outs,
        inputs=tuple(inputs),
        settings=(formula,),
        parts=tuple(run),
    )
