"""Runs each kernel in the stepper against its budget, and trains a network on those that pass."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import edutensor as et
from edutensor.course.checking import Unanswered, exercise, require, solved
from edutensor.projects.kernels import backend, tasks
from edutensor.projects.kernels.slips import first_slip
from edutensor.projects.stages import Check, Folder, agrees, contents
from edutensor.workitems import KernelError, KernelRun
from edutensor.workitems.running import Phase

_NOT_FINITE = {
    "softmax": "exp has overflowed, or all of a row's weights are 0. Subtract the row's largest "
    "score from each score. Check that the first reduction finds it, and that spare work-items "
    "have the score -INFINITY.",
    "attention": "exp has overflowed, or all of a row's weights are 0. Subtract the largest score "
    "so far, which starts as -INFINITY.",
    "layer_norm": "Is the variance negative? Compute it from the deviations.",
}
_WRONG = {
    "compact": "Check the row and the column that you get from i, as a row has `columns` "
    "elements. Then check the offset and both strides.",
    "group_sums": "Check that x is indexed by the global id, that all else uses the local id, and "
    "that the gap goes from GROUP / 2 down to 1.",
    "row_sums": "Check that row r starts at x[r * columns], and that a work-item's columns start "
    "at its local id, in steps of GROUP.",
    "prefix_sum": "Check that the gap doubles from 1 up to GROUP / 2, and that work-item `gap` "
    "is the first that adds.",
    "histogram": "Check that every group adds each of its bins to counts exactly once, even if "
    "most of its work-items are spare.",
    "softmax": "Check that a spare work-item's score is -INFINITY, and that each work-item keeps "
    "its weight in a variable, as the rounds overwrite the local array.",
    "row_argmax": "Check that a column moves with its value, that the smaller column wins a tie, "
    "and that a spare work-item's value is -INFINITY.",
    "matmul": "Check both indexes of each tile, that each copy is guarded only by the sizes of "
    "its own matrix, and that the rounds cover k once.",
    "layer_norm": "Check that spare work-items add 0 to both sums, that both are divided by "
    "`columns`, that the variance comes from the deviations, and that 1e-5f is inside the sqrt.",
    "attention": "Check that each score starts at 0 and is divided by sqrt(DIM), that each key "
    "updates top, total and mixed, that both sums shrink when top grows, and that the last round "
    "stops at key m - 1.",
}
# For a kind of fault, and the memory of the access that is at fault.
_ADVICE = {
    ("stray access", "global"): "Check the index. If this work-item should not use that element, "
    "as when it is spare, it needs a guard.",
    ("stray access", "local"): "Check the index, its guard and the array's size. An index into "
    "local memory comes from the local id, and not from the global id.",
    ("unwritten", "local"): "Check the index and the guard, both here and where the array is "
    "filled. A spare work-item may have to store a number too.",
    ("race", "global"): "No stage needs a barrier for global memory. Check that no two work-items "
    "write the same element, unless both use an atomic.",
    ("barrier", None): "Do not return before a barrier. Keep it out of an `if` that only some "
    "enter, and out of a loop that some repeat more often than others.",
}
_ON_THE_DEVICE = ("matmul", "transpose", "add_bias", "row_sums", "relu_grad", "add_scaled")


def _source(name: str, folder: Folder) -> str:
    stage(name)  # this refuses a name that no kernel has
    return contents(Path(folder, tasks.FILES[name])).decode("utf-8-sig")


def _arguments(job: tasks.Job) -> tuple[Any, ...]:
    """The result starts with no values, except for counts, which start as zeros."""
    shape, is_count = job.expected.shape, job.expected.dtype == np.int32
    out = np.ma.array(np.zeros(shape, np.int32 if is_count else np.float32), mask=not is_count)
    return job.launched, job.group, out, *job.inputs


def _judge(name: str, source: str, case: str, job: tasks.Job) -> KernelRun:
    arguments = _arguments(job)
    try:
        run, out = KernelRun(source, *arguments), arguments[2]
    except KernelError as error:
        raise AssertionError(f"{tasks.FILES[name]}: {error}") from None
    if run.fault:
        access = run._state.faulty_access
        advice = _ADVICE.get((run.fault.kind, access.memory.space if access else None), "")
        raise AssertionError(f"{case}, the kernel stops.\n{run.fault}\n{advice}".strip())
    if not run.count("global", "writes") and not run.count("global", "reads"):
        raise Unanswered(f"{tasks.FILES[name]} reads and writes nothing yet. Have you saved it?")
    for index in np.flatnonzero(np.ma.getmaskarray(out))[:1]:
        row, column = divmod(index, out.shape[-1])
        where = f", which is row {row}, column {column}" if out.ndim > 1 else ""
        raise AssertionError(f"{case}, no work-item writes out[{index}]{where}.")
    hint = (_WRONG if np.isfinite(out := np.asarray(out)).all() else _NOT_FINITE).get(name, "")
    if out.any() and (out == out.round()).all() and (job.expected % 1).any():
        hint = f"All your results are whole numbers. Is a float stored in an int? {hint}"
    agrees(f"{case}, the result", out, job.expected, hint)
    for excess in _excesses(run, job):
        raise AssertionError(f"{case}, the values are right, but {excess}")
    return run


def _excesses(run: KernelRun, job: tasks.Job) -> Iterator[str]:
    """The parts of the budget that a run exceeds."""
    if (reads := run.count("global", "reads")) > job.reads:
        advice = "Read each number once, and keep it in a variable or in local memory."
        if any(a.kind == "updates" for a in run._state.log):
            advice = "An atomic update of global memory counts as a read. Count in local memory."
        yield f"the kernel makes {reads} global reads, and the budget is {job.reads}. {advice}"
    busiest = max(map(_most_local_reads, run._phases))
    if job.local_reads and busiest > job.local_reads:
        yield (
            f"one work-item makes {busiest} local reads between two barriers, and the budget is "
            f"{job.local_reads}. Share the work in rounds, as in stage 7, with a barrier in each."
        )
    busiest, fair = run.most("global", "reads"), math.ceil(job.reads / math.prod(job.launched))
    if busiest > 3 * fair + 9:  # one of them may fetch the weights of a convolution
        yield (
            f"one work-item makes {busiest} global reads while the others wait. Share the reads "
            f"evenly, so that each makes about {fair}."
        )
    copies = {"local": 1, "private": math.prod(job.group)}
    held = sum(copies[x.space] * len(x.values) for x in run._state.arrays.values() if x.rows)
    if job.held and held > job.held:
        yield (
            f"a group's arrays hold {held:,} numbers, and the budget is {job.held}. Keep one tile "
            "of keys and values at a time, and use each score as soon as you have it."
        )
    # A row that starts in the middle of a fetch wastes some of it, whatever the kernel does.
    if job.is_shared and all(n % 8 == 0 for n in job.inputs[0].shape[1:] + job.expected.shape[1:]):
        for kind in ("reads", "writes"):
            if (share := run.coalescing(kind)) <= 0.6:
                yield (
                    f"the {kind} are only {share:.0%} coalesced. In each line and iteration, "
                    "work-items with neighbouring numbers should use neighbouring elements."
                )


def _most_local_reads(phase: Phase) -> int:
    """An element counts once, so that a work-item may keep its own sum in local memory."""
    reads = {(a.item, a.memory, a.place) for a in phase.accesses if a.kind == "reads"}
    counts = Counter(item for item, memory, _ in reads if memory.space == "local")
    return max(counts.values(), default=0)


def _check_of(name: str) -> Check:
    def check(folder: Folder = ".") -> str:
        source = _source(name, folder)
        try:
            *_, (run, job) = [(_judge(name, source, *x), x[1]) for x in tasks.jobs(name)]
        except AssertionError as verdict:
            with suppress(KernelError):  # a source that does not parse has its verdict already
                verdict.args = (f"{verdict}\n{first_slip(source)}".strip(),)
            raise
        reads = run.count("global", "reads")
        return (
            f"In the last case, {name} made {reads} global reads, and the budget was {job.reads}."
        )

    check.__name__ = check.__qualname__ = name
    return exercise(check)


_CHECKS = {name: _check_of(name) for name in tasks.FILES}


def stage(name: str) -> Check:
    """The check of the kernel with a name, such as "softmax"."""
    if name not in _CHECKS:
        raise ValueError(f"There is no kernel {name!r}. There are {', '.join(_CHECKS)}.")
    return _CHECKS[name]


def view(name: str, folder: Folder = ".") -> Any:
    """Your kernel in the stepper: on the case that fails its check, or else on a small one."""
    source, jobs = _source(name, folder), tasks.jobs(name)
    case, job = next((x for x in jobs if not solved(_passes, name, source, *x)), jobs[0])
    print(f"{case}:")
    shown = et.viz.kernel(source, *_arguments(job))
    return shown if shown.run.fault else shown.at(0)


def _passes(name: str, source: str, case: str, job: tasks.Job) -> str:
    _judge(name, source, case, job)
    return case


def device(folder: Folder = ".") -> et.Device:
    """The device "yours", which launches those of your kernels that pass their checks."""
    passed = [name for name in _ON_THE_DEVICE if solved(_CHECKS[name], folder)]
    return backend.register({name: _source(name, folder) for name in passed})


@exercise
def digits(folder: Folder = ".") -> str:
    """Stage 19: a network learns the digits on a device made of the kernels."""
    place = device(folder)
    kernels: Any = place.backend.kernels
    if "matmul" not in kernels.sources:
        raise Unanswered("Finish stage 18 first: this stage needs a matmul that passes its check.")
    model = et.nn.Sequential(et.nn.Linear(64, 16), et.nn.ReLU(), et.nn.Linear(16, 10)).to(place)
    optimizer = et.optim.SGD(model.parameters(), 0.2, momentum=0.8)
    images, labels = et.datasets.digits(train=True, device=place)
    for rows in et.cat([et.randperm(1408) for _ in range(3 if backend.driver() else 2)]).split(32):
        optimizer.zero_grad()
        et.nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
        optimizer.step()
    images, labels = et.datasets.digits(train=False)
    accuracy = (model.cpu()(images).argmax(1) == labels).float().mean().item()
    require(accuracy > 0.85, f"The network gets only {accuracy:.0%} of the test images right.")
    tally = ", ".join(f"{name} {count} times" for name, count in sorted(kernels.launches.items()))
    return f"The network gets {accuracy:.0%} of the test images right. It launched your {tally}."


def race(folder: Folder = ".") -> None:
    """Print the time of your matmul beside edutensor's, on an OpenCL driver."""
    if not backend.driver():
        print("Timing needs an OpenCL driver, and there is none here.")
    elif not solved(_CHECKS["matmul"], folder):
        print("Finish stage 18 first: only a matmul that passes its check is timed.")
    else:
        print(backend.time_matmul(Path(folder, tasks.FILES["matmul"])))


STAGES = [*_CHECKS.values()]
STAGES.insert(18, digits)
