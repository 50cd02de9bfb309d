"""A device's context and its one command queue.

The host only puts commands in the queue, and the device works through them later, in order. That
order is all the synchronisation there is: a kernel sees whatever was queued before it.
"""

import atexit
import contextlib
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, cast

import pyopencl as cl

from edutensor.plugin import DeviceError, OutOfMemoryError, Queue, Span, Work, report, watched
from edutensor_opencl.driver import check_not_forked, forked

_QUEUED, _START, _END = cl.profiling_info.QUEUED, cl.profiling_info.START, cl.profiling_info.END


class OpenCLQueue(Queue):
    """Holds the pyopencl context and queue, and makes both on first use."""

    def __init__(self, device: cl.Device) -> None:
        self.device = device
        self.lock = threading.RLock()  # a kernel holds its arguments, so threads must take turns
        self._queue: cl.CommandQueue | None = None
        self._copies: deque[cl.Event] = deque()
        self._dropping = threading.Lock()
        self._clock: weakref.ref[_Clock] | None = None

    @property
    def queue(self) -> cl.CommandQueue:
        check_not_forked()
        if self._queue is None:
            with self.lock, self.explain_errors():
                if self._queue is None:
                    timed = cl.command_queue_properties.PROFILING_ENABLE
                    # We hold the context: Intel's driver drops one that only a queue refers to.
                    self._context = cl.Context([self.device])
                    self._queue = cl.CommandQueue(self._context, properties=timed)
                    _started.add(weakref.ref(self, _started.discard))
                    # Registered last, so that it runs before the cache folder is removed.
                    atexit.unregister(_finish_all)
                    atexit.register(_finish_all)
        return self._queue

    @property
    def context(self) -> cl.Context:
        return self.queue.context

    def synchronize(self) -> None:
        if self._queue is not None:
            with self.explain_errors():
                self.wait("synchronize", cl.enqueue_marker(self.queue))

    def wait(self, name: str, event: cl.Event) -> None:
        """Return when a command is done, and with it all that were queued before."""
        if forked():  # then the command is from before the fork, which waited for it
            return
        with self.explain_errors(), host_time("wait", name):
            event.wait()
        self._drop_finished_copies()

    def keep(self, copy: cl.Event) -> None:
        """Hold a copy's event, and so its host array, until it is done. Dropping it would wait."""
        self.queue.flush()
        self._drop_finished_copies()
        self._copies.append(copy)

    def _drop_finished_copies(self) -> None:
        if self._dropping.acquire(blocking=False):  # the collector may bring us here at any time
            try:
                done = cl.command_execution_status.COMPLETE  # the statuses of errors are lower
                while self._copies and self._copies[0].command_execution_status <= done:
                    self._copies.popleft()
            finally:
                self._dropping.release()

    def report_run(
        self, name: str, event: cl.Event, issued: float, source: str | None = None
    ) -> None:
        """Tell the recording about a command that the host queued at the time `issued`."""
        with self.lock:
            clock = self._clock() if self._clock else None
            # The two clocks drift apart, so one comparison serves for a second at most.
            if clock is None or clock.is_set or issued > clock.samples[0][0] + 1:
                clock = _Clock(_seconds_per_tick(self.device))
                self._clock = weakref.ref(clock)
            clock.samples.append((issued, event))
        report(Work("run", name, lambda: clock.span(issued, event), source=source))

    @contextlib.contextmanager
    def explain_errors(self, allocating: bool = False) -> Iterator[None]:
        try:
            yield
        except cl.Error as error:
            raise self.explain(error, allocating) from None

    def explain(self, error: cl.Error, allocating: bool = False) -> DeviceError:
        """The contract's error for one of pyopencl's, which derive from none of Python's."""
        # Anywhere but at an allocation, OUT_OF_RESOURCES may as well mean that a kernel crashed.
        codes = ["OUT_OF_HOST_MEMORY", *["OUT_OF_RESOURCES"] * allocating]
        if isinstance(error, cl.MemoryError) or any(code in str(error) for code in codes):
            return OutOfMemoryError(f"The driver of {self.device.name} ran out of memory: {error}.")
        return DeviceError(f"The driver of {self.device.name} reported an error: {error}")


class _Clock:
    """Converts the times of a series of events from the device's clock to the host's."""

    def __init__(self, tick: float) -> None:
        self.tick = tick
        self.samples: list[tuple[float, cl.Event]] = []
        self.is_set = False

    @cached_property
    def shift(self) -> float:
        # The device stamps a command just after the host issues it: the closest pair is the best.
        self.is_set = True
        cl.wait_for_events([event for _, event in self.samples])
        return max(issued - self._stamp(event, _QUEUED) for issued, event in self.samples)

    def span(self, issued: float, event: cl.Event) -> Span:
        """The times of one of the samples."""
        shift = self.shift
        return Span(issued, shift + self._stamp(event, _START), shift + self._stamp(event, _END))

    def _stamp(self, event: cl.Event, moment: cl.profiling_info) -> float:
        return cast(int, event.get_profiling_info(moment)) * self.tick


def _seconds_per_tick(device: cl.Device) -> float:
    """OpenCL prescribes nanoseconds. On Apple's own chips, its driver counts a 24 MHz clock."""
    return 1 / 24e6 if device.platform.name == device.vendor == "Apple" else 1e-9


@contextlib.contextmanager
def host_time(kind: Literal["compile", "wait"], name: str) -> Iterator[None]:
    """Tell the recording, if there is one, how long the host was kept in this block."""
    start = time.perf_counter()
    yield
    if watched():
        span = Span(start, start, time.perf_counter())
        report(Work(kind, name, lambda: span))


_started: set[weakref.ref[OpenCLQueue]] = set()  # a WeakSet's callback could swallow an interrupt


def _finish_all() -> None:
    """A busy driver may crash a process that exits, and leaves a forked one with half a copy."""
    if not forked():
        for queue in filter(None, [ref() for ref in _started.copy()]):
            with contextlib.suppress(DeviceError):
                queue.synchronize()


if hasattr(os, "register_at_fork"):  # not on Windows
    os.register_at_fork(before=_finish_all)
