"""Pass 2. Launches that follow one another become one kernel.

An elementwise launch reads and writes all of its operands for one operation an element, so memory
sets its speed. Fused, an element goes through the whole run in registers, and only what is needed
later is stored. Two other kernels can be part of a run, where the device offers that:

- A sum, maximum or minimum along rows. The kernel takes a row at a time, which stays in the cache.
- A matrix product, as the first. Each finished element goes through the rest before it is stored.
"""

from __future__ import annotations

from collections.abc import Sequence

from edutensor.capturing import formulas
from edutensor.capturing.program import Launch, Program, Ref
from edutensor.core import dtypes
from edutensor.plugin import EXTRA_TERMS, FUSED_OPS
from edutensor.plugin.kernels import offers

LONGEST_RUN = 32
LONGEST_WITH_PRODUCT = 16
MOST_VIEWS = 16  # that a run only reads
# OpenCL promises 1 KB for a kernel's arguments. A view takes 16 bytes, and a product's plan 576.
MOST_ARGUMENTS, MOST_WITH_PRODUCT = 63, 28
MOST_REDUCTIONS = 4  # each is another pass along the row
LONG_ROW, MANY_ROWS = 4096, 128  # one core takes a whole row, so long ones must be many
SHORT_ROW = 8  # so few leave most of a vector idle


def fuse(program: Program) -> Program:
    """A reduction that cannot join, such as a bias's gradient, waits until the run has ended."""
    runs: list[list[Launch]] = []
    waiting: list[Launch] = []
    for launch in program.launches:
        if runs and not any(_depends_on(launch, earlier) for earlier in waiting):
            first, *rest = run = runs[-1]
            if not obstacle(program, run, launch):
                run.append(launch)
                continue
            if first.kernel == "matmul" and rest and not obstacle(program, rest, launch):
                runs[-1:] = [first], [*rest, launch]  # the longer run saves more
                continue
            if launch.kernel == "reduce" and why_not_in_a_run(program, launch):
                waiting.append(launch)
                continue
        runs += [[each] for each in (*waiting, launch)]
        waiting = []
    return with_runs(program, runs + [[each] for each in waiting])


def _depends_on(launch: Launch, earlier: Launch) -> bool:
    """Whether one of them writes a buffer that the other uses."""
    return any(
        out.buffer == ref.buffer
        for writer, user in ((launch, earlier), (earlier, launch))
        for out in writer.outs
        for ref in (*user.outs, *user.reads)
    )


def with_runs(program: Program, runs: Sequence[Sequence[Launch]]) -> Program:
    """The program with one launch for each run."""
    in_order = program._replace(launches=tuple(launch for run in runs for launch in run))
    lifetimes, launches, done = in_order.lifetimes(), [], 0

    def is_needed_later(ref: Ref) -> bool:
        is_seen = program.buffers[ref.buffer].role != "temporary"
        return is_seen or lifetimes[ref.buffer][1] >= done

    for run in runs:
        done += len(run)
        launches.append(formulas.fused(run, is_needed_later) if run[1:] else run[0])
    return program._replace(launches=tuple(launches))


def obstacle(program: Program, run: Sequence[Launch], launch: Launch) -> str:
    """Why a launch cannot join the run before it. It is empty if it can."""
    if reason := why_not_in_a_run(program, launch) or why_not_in_a_run(program, run[0]):
        return reason
    if launch.kernel == "matmul":
        return "a product reads whole rows and columns, so it can only start a run"
    ours, theirs = launch.outs[0], run[0].outs[0]
    if program.buffers[ours.buffer].device is not program.buffers[theirs.buffer].device:
        return "they run on different devices"
    if run[0].kernel == "matmul" and (reason := _obstacle_after_product(run, launch)):
        return reason
    if not (together := formulas.aligned([*run, launch])):
        walked = (x.reads[0] if x.kernel == "reduce" else x.outs[0] for x in (run[0], launch))
        return "one walks over shape {}, and the other over {}".format(*(x.shape for x in walked))
    refs = {ref for each in together for ref in (*each.outs, *each.reads)}
    written = {each.outs[0].buffer for each in together}
    if sum(ref.buffer in written for ref in refs) > len(written):
        return "they go through one buffer in two ways, so an element may wait for another"
    has_product = run[0].kernel == "matmul"
    if (
        len(run) >= (LONGEST_WITH_PRODUCT if has_product else LONGEST_RUN)
        or len(refs) - len(written) > MOST_VIEWS
        or _arguments(together) > (MOST_WITH_PRODUCT if has_product else MOST_ARGUMENTS)
        or sum(each.kernel == "reduce" for each in together) > MOST_REDUCTIONS
    ):
        return "the run is as long as one kernel should be"
    return ""


def _arguments(run: Sequence[Launch]) -> int:
    """How many views its kernel may need. An update in place takes an input and an output."""
    inputs, outs = set[Ref](), set[Ref]()
    for launch in run:
        inputs |= set(launch.reads) - outs
        outs.update(launch.outs)
    return len(inputs) + len(outs)


def _obstacle_after_product(run: Sequence[Launch], launch: Launch) -> str:
    if launch.kernel == "reduce":
        return "a product is made in tiles, and a reduction needs whole rows"
    if any(ref.buffer == launch.outs[0].buffer for ref in run[0].reads):
        return "it overwrites an operand that other tiles of the product still need"
    if not any(ref.buffer == each.outs[0].buffer for ref in launch.reads for each in run):
        return "it uses nothing that comes from the product"
    return ""


def why_not_in_a_run(program: Program, launch: Launch) -> str:
    """Why a launch must stand alone, whatever its neighbours are."""
    if launch.kernel not in ("elementwise", "relu_grad", "add_scaled", *EXTRA_TERMS.values()):
        return f"{launch.name} is not elementwise"
    device = program.buffers[launch.outs[0].buffer].device
    kernels = device.backend.kernels
    if not offers(kernels, "fused", launch.kernel):
        return f"{device} has no fused kernel"
    if launch.kernel in EXTRA_TERMS.values():
        is_current = all(offers(kernels, "extra_terms", x) for x in ("fused", launch.kernel))
        if not is_current or launch.name not in kernels.extra_terms:
            return f"{launch.name} is not elementwise, and {device} does not fuse it"
    elif launch.kernel == "elementwise" and launch.name not in FUSED_OPS:
        return f"{launch.name} is not among the ops that fuse"
    for ref in (*launch.outs, *launch.reads):
        if ref.dtype not in (dtypes.float32, dtypes.bool_):
            return f"{launch.name} works on {ref.dtype.name}, and only float32 and bool fuse"
    if launch.outs[0].dtype is dtypes.bool_ and not FUSED_OPS.get(launch.name):
        return f"{launch.name} gives bool here, which it cannot in a fused kernel"
    return _why_not_by_rows(launch) if launch.kernel == "reduce" else ""


def _why_not_by_rows(reduction: Launch) -> str:
    rows, length = formulas.rows_of(reduction)
    x = formulas.reshaped(reduction.reads[0], (*reduction.outs[0].shape, length))
    if not x or abs(x.strides[-1]) != 1:
        return f"{reduction.name} does not go along rows that lie together in memory"
    if length > LONG_ROW and rows < MANY_ROWS:
        return f"{reduction.name} has only a few long rows, and is faster with all cores on each"
    if length < SHORT_ROW and rows * length > LONG_ROW:
        return (
            f"{reduction.name} has many short rows, and is faster when it takes several at a time"
        )
    return ""
