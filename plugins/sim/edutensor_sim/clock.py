"""Simulated time: the host runs ahead and fills a queue, and the device works through it in order.

The arithmetic itself is done at once. What is simulated is when a real device would have started
and finished it, and how long the host would have waited. The clock runs only during a recording.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Literal

from edutensor.plugin import Queue, Span, Work, report, watched


@dataclass(frozen=True)
class CostModel:
    """How fast a simulated device is. The defaults are round numbers for a modest graphics card."""

    launch_seconds: float = 5e-6
    """What the host spends to put one kernel or copy in the queue."""
    kernel_seconds: float = 2e-6
    """What the device spends on a kernel, however small."""
    copy_seconds: float = 10e-6
    """What the device spends on a copy to or from the host, however small."""
    operations_per_second: float = 1e12
    memory_bytes_per_second: float = 100e9
    """Between the device's memory and its processors."""
    bus_bytes_per_second: float = 10e9
    """Between the device's memory and the host's."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 < value < float("inf"):
                raise ValueError(f"{name} must be a positive, finite number, but it is {value!r}.")

    def kernel(self, operations: int, nbytes: int) -> float:
        """Seconds for a kernel: it is bound by arithmetic or by memory, whichever is slower."""
        computing = operations / self.operations_per_second
        return self.kernel_seconds + max(computing, nbytes / self.memory_bytes_per_second)

    def copy(self, nbytes: int) -> float:
        """Seconds for a copy over the bus."""
        return self.copy_seconds + nbytes / self.bus_bytes_per_second


class _Host:
    """There is one host, so all simulated devices share its clock."""

    now = 0.0


def _ticks(seconds: float) -> float:
    """Round to about a nanosecond, in binary, so that adding and subtracting times is exact."""
    return round(seconds * 2**30) / 2**30


class SimQueue(Queue):
    """One device's work, in the order in which it was asked for."""

    def __init__(self, costs: CostModel) -> None:
        self.costs = costs
        self._busy_until = 0.0
        self._sends: list[tuple[float, float]] = []  # when its wires to other devices are in use
        self._arrivals: list[tuple[float, float]] = []
        self._deliveries: deque[Callable[[], None]] = deque()

    def submit(self, name: str, seconds: float, after: float = 0.0) -> float:
        """Queue `seconds` of work, whose data is there at `after`. Return the time when it ends."""
        if watched():
            issued = _Host.now
            _Host.now += _ticks(self.costs.launch_seconds)
            start = max(_Host.now, self._busy_until, after)
            self._busy_until = start + _ticks(seconds)
            self._report("run", name, Span(issued, start, self._busy_until))
        return self._busy_until

    def receive(self, sender: "SimQueue", seconds: float, after: float) -> float:
        """A copy from a peer, once that has done its work so far. Both go on computing meanwhile.

        A device sends one copy at a time, and receives one. Return the time when it has arrived.
        """
        if watched():
            issued = _Host.now
            _Host.now += _ticks(self.costs.launch_seconds)
            start, length = max(_Host.now, sender._busy_until, after), _ticks(seconds)
            for begins, ends in sorted(
                [*sender._sends, *self._arrivals]
            ):  # the first gap that fits
                if begins < start + length and start < ends:
                    start = ends
            for booked in (sender._sends, self._arrivals):
                booked[:] = [*(x for x in booked if x[1] > _Host.now), (start, start + length)]
            self._report("run", "peer copy", Span(issued, start, start + length))
            return start + length
        return 0.0

    def wait(self, name: str, until: float) -> None:
        """Keep the host waiting until the time that `submit` returned."""
        if watched():
            issued, _Host.now = _Host.now, max(_Host.now, until)
            self._report("wait", name, Span(issued, issued, _Host.now))

    def deliver_later(self, deliver: Callable[[], None]) -> Callable[[], None]:
        """Put `deliver` off until the returned function or `synchronize` is called."""
        pending = [deliver]

        def deliver_once() -> None:
            while pending:
                pending[0]()
                pending.clear()
            with suppress(ValueError):
                self._deliveries.remove(deliver_once)

        self._deliveries.append(deliver_once)
        if len(self._deliveries) > 16:  # downloads that nobody waits for must not pile up
            self._deliveries[0]()
        return deliver_once

    def synchronize(self) -> None:
        for deliver in list(self._deliveries):
            deliver()
        self.wait(
            "synchronize",
            max([self._busy_until, *(end for _, end in self._sends + self._arrivals)]),
        )

    def _report(self, kind: Literal["run", "wait"], name: str, span: Span) -> None:
        def finish() -> Span:
            # The recording is over. Let the queue run dry, so that the next one starts afresh.
            _Host.now = max(_Host.now, span.end)
            return span

        report(Work(kind, name, finish, simulated=True))
