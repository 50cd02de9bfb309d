"""Runs each kernel in the stepper against its budget, and trains a network on those that pass."""

from __future__ import annotations

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

import edutensor as et
from edutensor.course.checking import Unanswered, exercise, require, solved
from edutensor.projects.kernels import backend, tasks
from edutensor.projects.stages import Check, Folder, agrees, contents
from edutensor.workitems import KernelError, KernelRun

_UNTOUCHED = -777.0
_OVERFLOW = (
    "exp has overflowed or vanished. Subtract the row's largest score, which a spare work-item "
    "must not raise to 0."
)


def _source(name: str, folder: Folder) -> str:
    stage(name)  # this refuses a name that no kernel has
    return contents(Path(folder, tasks.FILES[name])).decode("utf-8-sig")


def _arguments(job: tasks.Job) -> tuple[Any, ...]:
    start = np.int32(0) if job.expected.dtype == np.int32 else np.float32(_UNTOUCHED)
    out = np.full(job.expected.shape, start)
    return job.launched, job.group, out, *job.inputs


def _judge(name: str, source: str, case: str, job: tasks.Job) -> KernelRun:
    arguments = _arguments(job)
    try:
        run, out = KernelRun(source, *arguments), arguments[2]
    except KernelError as error:
        raise AssertionError(str(error)) from None
    require(not run.fault, f"{case}: {run.fault}")
    if not run.count("global", "writes") and not run.count("global", "reads"):
        raise Unanswered(f"{tasks.FILES[name]} reads and writes nothing yet.")
    for place in np.argwhere(out == _UNTOUCHED)[:1]:
        raise AssertionError(f"{case}, nothing writes out{place.tolist()}.")
    has_overflowed = name == "softmax" and not np.isfinite(out).all()
    agrees(f"{case}, the result", out, job.expected, _OVERFLOW if has_overflowed else "")
    right, reads = f"{case}, the values are right, but", run.count("global", "reads")
    require(
        reads <= job.reads,
        f"{right} it makes {reads} global reads, and the budget is {job.reads}. Fetch a "
        "number once, and keep it in a variable or in local memory. An atomic update counts "
        "as a read.",
    )
    tallies = (
        Counter(a.item for a in x.accesses if (a.memory.space, a.kind) == ("local", "reads"))
        for x in run._phases
    )
    busiest = max((n for tally in tallies for n in tally.values()), default=0)
    require(
        busiest <= (job.local_reads or busiest),
        f"{right} one work-item makes {busiest} local reads between two barriers, and the "
        f"budget is {job.local_reads}. The others stand idle meanwhile: work in rounds, with many "
        "at work in each.",
    )
    busiest, fair = run.most("global", "reads"), math.ceil(job.reads / math.prod(job.launched))
    require(
        busiest <= 3 * fair + 3,
        f"{right} one work-item makes {busiest} global reads, where an equal share is {fair}.",
    )
    if job.is_shared and all(n % 8 == 0 for n in job.inputs[0].shape[1:] + job.expected.shape[1:]):
        for kind in ("reads", "writes"):
            share = run.coalescing(kind)
            require(
                share > 0.6,
                f"{right} its {kind} are only {share:.0%} coalesced. At any moment, "
                "neighbouring work-items should be at neighbouring elements.",
            )
    return run


def _check_of(name: str) -> Check:
    def check(folder: Folder = ".") -> str:
        source = _source(name, folder)
        *_, (run, job) = [(_judge(name, source, case, job), job) for case, job in tasks.jobs(name)]
        reads = run.count("global", "reads")
        return f"{name} made {reads} global reads in the last case, of a budget of {job.reads}."

    check.__name__ = check.__qualname__ = name
    return exercise(check)


_CHECKS = {name: _check_of(name) for name in tasks.FILES}


def stage(name: str) -> Check:
    """The check of the kernel with a name, such as "softmax"."""
    if name not in _CHECKS:
        raise ValueError(f"There is no kernel {name!r}. There are {', '.join(_CHECKS)}.")
    return _CHECKS[name]


def view(name: str, folder: Folder = ".") -> Any:
    """Your kernel in the stepper: on the first case in which it faults, or else on a small one."""
    source = _source(name, folder)
    views = [et.viz.kernel(source, *_arguments(job)) for _, job in tasks.jobs(name)]
    return next((each for each in views if each.run.fault), views[0].at(0))


def device(folder: Folder = ".") -> et.Device:
    """The device "yours", which launches those of your kernels that pass their checks."""
    passed = [name for name, check in _CHECKS.items() if solved(check, folder)]
    return backend.register({name: _source(name, folder) for name in passed})


@exercise
def digits(folder: Folder = ".") -> str:
    """The last stage: a network learns the digits on a device made of the kernels."""
    place = device(folder)
    kernels: Any = place.backend.kernels
    if "matmul" not in kernels.sources:
        raise Unanswered("This needs your matmul. numpy stands in for any other kernel that fails.")
    model = et.nn.Sequential(et.nn.Linear(64, 16), et.nn.ReLU(), et.nn.Linear(16, 10)).to(place)
    optimizer = et.optim.SGD(model.parameters(), 0.2, momentum=0.8)
    images, labels = et.datasets.digits(train=True, device=place)
    for rows in et.cat([et.randperm(1408) for _ in range(3 if backend.driver() else 2)]).split(32):
        optimizer.zero_grad()
        et.nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
        optimizer.step()
    images, labels = et.datasets.digits(train=False)
    accuracy = (model.cpu()(images).argmax(1) == labels).float().mean().item()
    require(accuracy > 0.85, f"The network reads only {accuracy:.0%} of the held-out digits.")
    tally = ", ".join(f"{count} of {name}" for name, count in sorted(kernels.launches.items()))
    return (
        f"It reads {accuracy:.0%} of the held-out digits, after these launches of yours: {tally}."
    )


def race(folder: Folder = ".") -> None:
    """Print the time of your matmul beside edutensor's, on an OpenCL driver."""
    if not backend.driver():
        print("Timing needs an OpenCL driver, and there is none here.")
    elif not solved(_CHECKS["matmul"], folder):
        print("Only a matmul that passes its check goes to a real driver.")
    else:
        print(backend.time_matmul(Path(folder, tasks.FILES["matmul"])))


STAGES = [*_CHECKS.values(), digits]
