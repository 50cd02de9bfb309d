"""The checks of lesson 10, on kernels and queues, and the recording that stands in for a driver."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import edutensor as et
from edutensor import Device, Recording, Tensor
from edutensor.course.checking import Unanswered, exercise, require, tried
from edutensor.course.comparing import (
    expect,
    expect_calls,
    floats_from,
    number_from,
    same,
)
from edutensor.workitems import KernelError, KernelRun

__all__ = [
    "RECORDING",
    "any_shape",
    "first_kernel",
    "honest_timer",
    "kernel_text",
    "no_waits_in_the_loop",
    "shipped_recording",
    "tiled_reads",
]

RECORDING = Path(__file__).with_name("lesson10-three-matmuls.json")
"""The file of `shipped_recording`, which `tools/scripts/record_matmuls.py` writes."""


def shipped_recording() -> Recording:
    """A real OpenCL device that runs the naive, the tiled and the tuned matmul, in one queue."""
    return et.load_recording(RECORDING)


def kernel_text(name: str) -> str:
    """The OpenCL C of a kernel of that recording, such as `"matmul_tiled"`."""
    programs = "\n".join(shipped_recording().log.programs)
    pattern = rf"^__kernel void {re.escape(name)}\(.*?^\}}"
    if not (found := re.search(pattern, programs, re.MULTILINE | re.DOTALL)):
        names = ", ".join(re.findall(r"^__kernel void (\w+)", programs, re.MULTILINE))
        raise ValueError(f"The recording has no kernel {name!r}. Use one of {names}.")
    return found[0]


def _unwritten(*shape: int) -> Any:
    """A result buffer. To the stepper, a masked element has no value yet."""
    return np.ma.array(np.zeros(shape, np.float32), mask=True)


def _require_element(what: str, found: Any, truth: Any, hint: str) -> None:
    require(found is not np.ma.masked, f"{what} should be {truth:g}, but nothing writes it.")
    expect(what, found, truth, hint=hint)


def _stepped(source: str, count: int, case: str, *arguments: Any) -> KernelRun:
    """Launch in groups of 8. A compile error or a fault rejects the answer, with its message."""
    try:
        run = KernelRun(source, -(-count // 8) * 8, 8, *arguments)
    except KernelError as error:
        raise AssertionError(str(error)) from None
    if fault := run.fault:
        is_spare = (access := run._state.faulty_access) and access.item.global_id[0] >= count
        advice = {"race": "The launch replaces the loop, so only one work-item writes an element."}
        if is_spare:
            advice["stray access"] = (
                "There are more work-items than elements, so a guard must stop the spare ones."
            )
        raise AssertionError(f"{case}: {fault}\n{advice.get(fault.kind, '')}".strip())
    return run


@exercise
def first_kernel(source: str) -> str:
    """A kernel `(out, x, n)` for leaky ReLU, which the stepper runs."""
    for n in (37, 100):
        x, out = np.arange(n, dtype=np.float32) % 7 - 3.5, _unwritten(n)
        run, expected = _stepped(source, n, f"With n = {n}", out, x, n), np.where(x > 0, x, x / 10)
        if out.mask.all():
            raise Unanswered("The kernel writes nothing. Store a value in `out[i]`.")
        mistakes = [
            (np.maximum(x, 0), "That is plain ReLU. In C, 1 / 10 is 0 too: write 0.1f."),
            (np.where(x > 0, x / 10, x), "The two cases are the wrong way round."),
        ]
        written = out.filled(np.nan)
        named = next((words for values, words in mistakes if same(written, values)), "")
        for i in range(n):
            what = f"With n = {n} and x[{i}] = {x[i]:g}, out[{i}]"
            _require_element(what, out[i], expected[i], named)
        require(
            run.most("global", "writes") < n,
            f"The values are right, but one work-item does all {n} elements, in a loop of its own. "
            "The launch replaces that loop: work-item i should handle element i.",
        )
    return "100 elements were written, and the 4 spare work-items did nothing."


@exercise
def any_shape(source: str) -> str:
    """A kernel `(out, a, b, n, k, m)` that multiplies matrices of any shape."""
    for n, k, m in ((4, 4, 4), (3, 5, 4), (9, 2, 8)):
        a = (np.arange(n * k).reshape(n, k) % 7).astype(np.float32)
        b = (np.arange(k * m).reshape(k, m) - 7).astype(np.float32)
        found, case = _unwritten(n, m), f"For ({n}, {k}) @ ({k}, {m})"
        squares = "Squares pass, where n, k and m are equal. How long is a row of each?"
        hint = squares if n != m else ""
        try:
            _stepped(source, n * m, case, found, a, b, n, k, m)
        except AssertionError as fault:
            raise AssertionError(f"{fault}\n{hint}".strip()) from None
        written = found.filled(np.nan)
        if not hint and any(same(written, other) for other in (a @ b.T, a.T @ b, a.T @ b.T)):
            hint = "A matrix is read transposed. [r, c] is number r * (length of a row) + c."
        for (row, column), truth in np.ndenumerate(a @ b):
            _require_element(f"{case}, element [{row}, {column}]", found[row, column], truth, hint)
    return "A row of b has m elements. Always test with sizes that all differ."


@exercise
def tiled_reads(reads: Callable[[int, int], float]) -> str:
    """How many numbers a tiled product of two square matrices reads from global memory."""
    expect_calls(
        "global_reads",
        reads,
        [(8, 1), (8, 4), (48, 16), (15, 3)],
        lambda n, side: 2 * n**3 // side,
        (
            lambda n, side: 2 * n**3 / side**2,
            "A number in local memory is used side times, not side × side times.",
        ),
        (lambda n, side: n**3 / side, "Each round reads from both matrices."),
        (
            lambda n, side: 2 * n**2,
            "That reads each element once, but it is read again by every tile that needs it: local "
            "memory is not shared between groups.",
        ),
        (
            lambda n, side: 2 * n / side,
            "That is one work-item's reads. How many work-items are there?",
        ),
        (
            lambda n, side: 2 * n**3,
            "That is the plain kernel's count. A round covers `side` terms.",
        ),
    )
    return "2n³ / side: tiles of 16 × 16 read a sixteenth as much, for the same arithmetic."


class _Bench:
    """Work of a known length, and a clock that moves only when the host compiles or waits."""

    COMPILING, BACKLOG, WORK = 1e9, 1e4, 0.375

    def __init__(self, rec: Recording) -> None:
        self.rec = rec
        self.queued = [(0, self.BACKLOG)]  # how many events came before each, and its seconds
        self.readings: list[tuple[int, int]] = []  # the calls of `work` so far, and jobs not done

    def work(self) -> Tensor:
        self.queued.append((len(self.rec.events), self.WORK))
        return et.ones(1, device="sim:1")

    def clock(self) -> float:
        events = enumerate(self.rec.events)
        waited = max((i for i, e in events if (e.kind, e.device) == ("sync", "sim:1")), default=-1)
        done = [seconds for at, seconds in self.queued if at <= waited]
        self.readings.append((len(self.queued) - 1, len(self.queued) - len(done)))
        return sum(done) + (self.COMPILING if len(self.queued) > 1 else 0)


@exercise
def honest_timer(seconds_for: Callable[[Callable[[], Tensor], Device, Any], float]) -> str:
    """A function `(work, device, clock)` that measures one call of `work`, and nothing else."""
    with et.record(values=False) as rec:
        bench = _Bench(rec)
        answer = seconds_for(bench.work, et.device("sim:1"), bench.clock)
    seconds = number_from("seconds_for", answer)
    require(len(bench.queued) > 1, "`work` is never called. Call it with brackets: `work()`.")
    require(
        len(bench.readings) >= 2,
        "Read both times from `clock()`, and not from `time`: the check supplies its own clock.",
    )
    if not same(seconds, bench.WORK):
        (calls_before, busy_at_start), (calls, busy_at_stop) = bench.readings[0], bench.readings[-1]
        timed = calls - calls_before
        require(timed, "`work()` does not run between the two readings of the clock.")
        require(
            not busy_at_stop,
            "The clock stops while the work is still in the queue, so it measures only the launch. "
            "Synchronize with the device before you read it.",
        )
        require(
            calls_before,
            "The time includes compiling the kernel, which only the first call does. Warm up.",
        )
        require(
            not busy_at_start,
            "The time includes earlier work, such as the warm-up, that was still in the queue when "
            "the clock started. Start with an empty queue.",
        )
        expect(
            "By the check's clock, the number of seconds",
            seconds,
            bench.WORK,
            (-bench.WORK, "Subtract the earlier reading from the later."),
            (bench.WORK * timed, "That is all the timed calls. Give the time of one."),
        )
    return "It times the whole of the work, and leaves out compiling and earlier work."


@exercise
def no_waits_in_the_loop(scores: Callable[[Sequence[Tensor], Tensor], list[float]]) -> str:
    """Each batch's score from the device, with no wait until all the work is queued."""
    batches, weight = [et.randn(4, 8) for _ in range(5)], et.randn(8, 8, device="sim:1")
    expected = [(batch @ weight.cpu()).relu().mean().item() for batch in batches]
    with tried("With five batches, and the weight on sim:1"), et.record(values=False) as rec:
        found = floats_from("scores", scores(batches, weight))
    expect("The list of scores", found, expected)
    products = [i for i, e in enumerate(rec.events) if (e.kind, e.name) == ("kernel", "matmul")]
    require(
        {rec.events[i].device for i in products} == {"sim:1"},
        "The products must run on the device where the weight is.",
    )
    loop = rec.events[products[0] : products[-1]]
    require(
        not any(event.kind == "copy" and event.device == "cpu" for event in loop),
        "The host still reads results inside the loop. A read such as `item()` needs the value "
        "now, so it waits even after a non-blocking copy. Keep the results on the device "
        "until the end.",
    )
    for event in loop:
        require(
            event.kind != "sync", f"The host still waits in the loop, at `{event.source.text}`."
        )
    # The first upload has nothing ahead of it, and may carry all the batches at once.
    _, *later_copies = (event for event in rec.events[: products[-1]] if event.kind == "copy")
    require(
        not any(event.blocking for event in later_copies),
        "The host still waits for each upload, and so for all that is ahead of it in the queue.",
    )
    return "The host queues all five batches, and only then waits."
