"""The checks of lesson 10, on kernels and queues, and the recording that stands in for a driver."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import edutensor as et
from edutensor import Device, Recording, Tensor
from edutensor.course.checking import Unanswered, exercise, require, tried
from edutensor.course.comparing import contrast, expect, expect_calls, number_from, returned, same

__all__ = [
    "RECORDING",
    "honest_timer",
    "kernel_text",
    "leaky_relu",
    "matmul_kernel",
    "no_waits_in_the_loop",
    "shipped_recording",
    "tiled_reads",
]

RECORDING = Path(__file__).parent / "lessons" / "10-three-matmuls.json"
"""The file of `shipped_recording`, which `scripts/record_matmuls.py` writes."""

_ROOM = 2**14  # elements in every buffer, so that a buggy kernel still stays inside it
_UNTOUCHED = -777.0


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


def _with_room(values: NDArray[Any], device: Device) -> Tensor:
    """A flat buffer that starts with the values, and goes on with a mark."""
    flat = np.full(_ROOM, _UNTOUCHED, np.float32)
    flat[: values.size] = values.ravel()
    return et.tensor(flat, device=device)


@exercise
def leaky_relu(launch: Callable[..., object], source: str, device: Device) -> str:
    """A kernel `(out, x, n)`, which `launch(source, count, *arguments)` runs on the device."""

    def result(text: str, x: NDArray[Any], count: int) -> NDArray[Any]:
        out = _with_room(np.empty(0), device)
        launch(text, count, out, _with_room(x, device), len(x))
        return out.cpu().numpy()

    for n in (37, 100):
        x = np.arange(n, dtype=np.float32) % 7 - 3.5
        out, expected = result(source, x, n), np.where(x > 0, x, x / 10)
        if (out == _UNTOUCHED).all():
            raise Unanswered("The kernel writes nothing. Store a value in `out[i]`.")
        mistakes = [
            (np.maximum(x, 0), "That is plain ReLU. In C, 1 / 10 is 0 too: write 0.1f."),
            (np.where(x > 0, x / 10, x), "The two cases are the wrong way round."),
        ]
        named = next((words for values, words in mistakes if same(out[:n], values)), "")
        for i in range(n):
            what = f"With n = {n} and x[{i}] = {x[i]:g}, out[{i}]"
            require(
                out[i] != _UNTOUCHED, f"{what} should be {expected[i]:g}, but nothing writes it."
            )
            expect(what, out[i], expected[i], (out[i], named))
        _require_nothing_beyond(out, n)

    # A loop may share the work out, as a grid-stride loop does. To see, run work-item 0 alone.
    if result(source, x, 1)[n - 1] != _UNTOUCHED and "get_local_id" not in source:
        alone = f"#undef get_global_id\n#define get_global_id(axis) ((size_t) 0)\n{source}"
        require(
            (result(alone, x, n)[:n] == _UNTOUCHED).any(),
            "The values are right, but one work-item does all 100 elements, in a loop of its own. "
            "Here the launch is the loop: work-item i handles element i.",
        )
    return "100 work-items wrote an element each, and the 28 spare ones kept still."


def _require_nothing_beyond(out: NDArray[Any], size: int) -> None:
    stray = np.flatnonzero(out[size:] != _UNTOUCHED) + size
    if stray.size:
        raise AssertionError(
            f"The values are right, but the kernel also writes beyond the end: to out[{stray[0]}], "
            f"when `out` has {size} elements. There are more work-items than elements, so a guard "
            "must stop the spare ones."
        )


@exercise
def matmul_kernel(launch: Callable[..., object], source: str, device: Device) -> str:
    """A kernel `(out, a, b, n, k, m)` that multiplies matrices of any shape."""
    for n, k, m in ((4, 4, 4), (3, 5, 4), (9, 2, 8)):
        a, b = np.arange(n * k).reshape(n, k) % 7, np.arange(k * m).reshape(k, m) - 7
        buffer = _with_room(np.empty(0), device)
        launch(source, n * m, buffer, _with_room(a, device), _with_room(b, device), n, k, m)
        out = buffer.cpu().numpy()
        found, expected = out[: n * m].reshape(n, m), a @ b
        if not same(found, expected):
            row, column = np.argwhere(found != expected)[0]
            what = f"For ({n}, {k}) @ ({k}, {m}), element [{row}, {column}]"
            value, truth = found[row, column], expected[row, column]
            require(value != _UNTOUCHED, f"{what} should be {truth}, but nothing writes it.")
            if n != m:
                named = "Squares pass, where n, k and m are equal. How long is a row of each?"
            elif any(same(found, other) for other in (a @ b.T, a.T @ b, a.T @ b.T)):
                named = "A matrix is read transposed. [r, c] is number r * (length of a row) + c."
            else:
                named = ""
            raise AssertionError(f"{contrast(what, value, truth)} {named}".strip())
        _require_nothing_beyond(out, n * m)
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
        seconds = number_from(
            "seconds_for", seconds_for(bench.work, et.device("sim:1"), bench.clock)
        )
    require(len(bench.queued) > 1, "`work` is never called. Call it with brackets: `work()`.")
    require(
        len(bench.readings) >= 2,
        "Read both times from `clock()`, and not from `time`: the check brings a clock of its own.",
    )
    if not same(seconds, bench.WORK):
        (calls_before, busy_at_start), (calls, busy_at_stop) = bench.readings[0], bench.readings[-1]
        require(
            calls > calls_before, "`work()` does not run between the two readings of the clock."
        )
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
            (
                bench.WORK * (calls - calls_before),
                "That is all the timed calls. Give the time of one.",
            ),
        )
    return "It counts the work itself: not the compiler, not the backlog, not just the launch."


@exercise
def no_waits_in_the_loop(scores: Callable[[Sequence[Tensor], Tensor], list[float]]) -> str:
    """Each batch's score from the device, with no wait until all the work is queued."""
    batches, weight = [et.randn(4, 8) for _ in range(5)], et.randn(8, 8, device="sim:1")
    expected = [(batch @ weight.cpu()).relu().mean().item() for batch in batches]
    with tried("With five batches, and the weight on sim:1"), et.record(values=False) as rec:
        found = returned("scores", scores(batches, weight), list, "a list of Python numbers")
    for score in found:
        require(
            isinstance(score, float | np.floating),
            f"The list should hold Python numbers, but it holds a `{type(score).__name__}`.",
        )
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
        "now, whatever the copies before it did. Keep the results on the device until the end.",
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
