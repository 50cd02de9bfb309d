"""The checks of lesson 10, on kernels and queues, and the recording that stands in for a driver."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import edutensor as et
from edutensor import Device, Recording, Tensor
from edutensor.course.checking import Unanswered, exercise, require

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

_ROOM = 2**14  # elements in every buffer, so that a faulty kernel still stays inside it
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
    x = np.arange(100, dtype=np.float32) % 7 - 3.5

    def result(count: int) -> NDArray[Any]:
        out = _with_room(np.empty(0), device)
        launch(source, count, out, _with_room(x, device), len(x))
        return out.cpu().numpy()

    out = result(len(x))
    if (out == _UNTOUCHED).all():
        raise Unanswered("The kernel writes nothing. Store a value in `out[i]`.")
    expected = np.where(x > 0, x, x / 10)
    for value, found, wanted in zip(x, out, expected, strict=False):
        require(
            math.isclose(found, wanted, rel_tol=1e-5),
            f"For {value:g} the result is {'missing' if found == _UNTOUCHED else found}, and it "
            f"should be {wanted:g}. Work-item i reads x[i] and writes out[i].",
        )
    require(
        (out[len(x) :] == _UNTOUCHED).all(),
        "The values are right, but the kernel also writes beyond the end of `out`. There are more "
        "work-items than elements, and the last element is number n - 1.",
    )
    require(
        result(1)[len(x) - 1] == _UNTOUCHED,
        "One work-item does many elements, so the kernel has a loop of its own. Here the launch is "
        "the loop: the kernel handles element i alone.",
    )
    return "100 work-items wrote an element each, and the 28 spare ones kept still."


@exercise
def matmul_kernel(launch: Callable[..., object], source: str, device: Device) -> str:
    """A kernel `(out, a, b, n, k, m)` that multiplies matrices of any shape."""
    for n, k, m in ((4, 4, 4), (3, 5, 4), (6, 2, 7)):
        a, b = np.arange(n * k).reshape(n, k) % 5, np.arange(k * m).reshape(k, m) - 7
        out = _with_room(np.empty(0), device)
        launch(source, n * m, out, _with_room(a, device), _with_room(b, device), n, k, m)
        is_right = np.array_equal(out.cpu().numpy(), _with_room(a @ b, et.device("cpu")).numpy())
        require(
            is_right or n != m,
            "Now even square matrices fail. Is one of them read transposed? Element [r, c] is "
            "number r * (length of a row) + c.",
        )
        require(
            is_right,
            f"Squares pass, but ({n}, {k}) @ ({k}, {m}) does not. In a square, n, k and m can "
            "stand in for each other. How long is a row of a, and how long is a row of b?",
        )
    return "A row of b has m elements. Always test with sizes that all differ."


@exercise
def tiled_reads(reads: Callable[[int, int], float]) -> str:
    """How many numbers a tiled product of two square matrices reads from global memory."""
    for n, side in ((8, 1), (8, 4), (48, 16)):
        tiles = pairs = n // side
        counted = sum(2 * side * side for _ in range(tiles * tiles) for _ in range(pairs))
        found = reads(n, side)
        misconceptions = {
            counted / side: "A number in local memory is used side times, not side × side times.",
            counted / 2: "Each round reads from both matrices.",
            2 * n * n: "That reads each element once, but it is read again by every tile that "
            "needs it: local memory is not shared between groups.",
        }
        general = "There are n × n work-items. How often does each go round the outer loop?"
        require(
            found == counted,
            f"For n = {n} and side = {side}, it is not {found:,}. "
            + misconceptions.get(found, general),
        )
    return "2n³ / side: tiles of 16 × 16 read a sixteenth as much, for the same arithmetic."


class _Bench:
    """Work of 1 second, and a clock that moves only when the host compiles or waits."""

    COMPILING, BACKLOG = 1e9, 1e4

    def __init__(self, rec: Recording) -> None:
        self.rec, self.readings = rec, 0
        self.queued = [(0, self.BACKLOG)]  # how many events came before each, and its seconds

    def work(self) -> Tensor:
        self.queued.append((len(self.rec.events), 1.0))
        return et.ones(1, device="sim:1")

    def clock(self) -> float:
        self.readings += 1
        events = enumerate(self.rec.events)
        waited = max((i for i, e in events if (e.kind, e.device) == ("sync", "sim:1")), default=-1)
        compiling = self.COMPILING if len(self.queued) > 1 else 0
        return compiling + sum(seconds for at, seconds in self.queued if at <= waited)


@exercise
def honest_timer(seconds_for: Callable[[Callable[[], Tensor], Device, Any], float]) -> str:
    """A function `(work, device, clock)` that measures one call of `work`, and nothing else."""
    with et.record(values=False) as rec:
        bench = _Bench(rec)
        seconds = seconds_for(bench.work, et.device("sim:1"), bench.clock)
    calls = len(bench.queued) - 1
    require(calls, "Call `work()`, with the brackets.")
    require(
        bench.readings >= 2,
        "Read both times from `clock()`, and not from `time`: the check brings a clock of its own.",
    )
    waits = [i for i, event in enumerate(rec.events) if event.kind == "sync"]
    require(
        waits and waits[-1] >= bench.queued[-1][0] and seconds >= 1,
        "The clock stops while the work is still in the queue, so it measures only the launch. "
        "Wait for the device before you read it.",
    )
    require(
        seconds < bench.COMPILING / calls,
        "The time includes compiling the kernel, which happens in the first call only. Warm up.",
    )
    require(
        math.isclose(seconds, 1),
        "The time includes earlier work, such as the warm-up, that was still in the queue when "
        "the clock started. Start with an empty queue, and give the time of one call.",
    )
    return "It counts the work itself: not the compiler, not the backlog, not just the launch."


@exercise
def no_waits_in_the_loop(scores: Callable[[Sequence[Tensor], Tensor], list[float]]) -> str:
    """Each batch's score from the device, with no wait until all the work is queued."""
    batches, weight = [et.randn(4, 8) for _ in range(5)], et.randn(8, 8, device="sim:1")
    with et.record(values=False) as rec:
        found = scores(batches, weight)
    expected = [(batch @ weight.cpu()).relu().mean().item() for batch in batches]
    require(
        isinstance(found, list) and all(isinstance(score, float) for score in found),
        "Return a list of Python numbers, as `tolist()` gives.",
    )
    require(
        len(found) == len(expected) and np.allclose(found, expected, 1e-4),
        "The scores have changed. There is one for each batch, in order.",
    )
    products = [i for i, e in enumerate(rec.events) if (e.kind, e.name) == ("kernel", "matmul")]
    require(
        {rec.events[i].device for i in products} == {"sim:1"},
        "The products must run on the device where the weight is.",
    )
    loop = rec.events[products[0] : products[-1]]
    require(
        not any(event.kind == "sync" for event in loop),
        "The host still waits for results inside the loop. `item()` needs the value now, whatever "
        "the copies before it did. Keep the results on the device, and read them after the loop.",
    )
    # The first upload has nothing ahead of it, and may carry all the batches at once.
    _, *later_copies = (event for event in rec.events[: products[-1]] if event.kind == "copy")
    require(
        not any(event.blocking for event in later_copies),
        "The host still waits for each upload, and so for all that is ahead of it in the queue.",
    )
    return "The host queues all five batches, and only then waits."
