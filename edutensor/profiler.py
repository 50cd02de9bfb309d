"""PyTorch's profiler, as a table of a recording. The rows are edutensor's ops, by their own names.

Times include the cost of recording. `viz.timeline(prof.recording)` draws the same events.
"""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

from edutensor import absent
from edutensor.recording.core import record
from edutensor.recording.units import size_text, table_text, time_text

__all__ = ["ProfilerActivity", "profile", "record_function"]

ProfilerActivity = enum.Enum("ProfilerActivity", "CPU CUDA XPU")

_FIGURES = ("cpu_time_total", "device_time_total", "cpu_memory_usage", "device_memory_usage")
_running: list[profile] = []


class _Span(NamedTuple):
    start: float
    end: float
    key: str  # empty for an event that only adds its figures to the rows around it
    shapes: str = ""
    figures: dict[str, float] | None = None


class EventList(list[SimpleNamespace]):
    """A row for each name. Times are in microseconds, and `self_` leaves out the rows within."""

    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        """The rows as text, with the largest first if `sort_by` names a figure."""
        rows, order = list(self), sort_by and sort_by.replace("cuda", "device")
        if order:
            if order.removeprefix("self_") not in ("count", *_FIGURES):
                raise ValueError(f"sort_by is count or one of {_FIGURES}, not {sort_by!r}.")
            rows.sort(key=lambda row: -getattr(row, order))
        lines = [["Name", "Self CPU", "CPU total", "Device", "CPU Mem", "Device Mem", "# of Calls"]]
        for row in rows if row_limit < 0 else rows[:row_limit]:
            times = row.self_cpu_time_total, row.cpu_time_total, row.device_time_total
            sizes = map(size_text, (row.cpu_memory_usage, row.device_memory_usage))
            name = f"{row.key} {row.input_shapes}".strip()
            lines.append([name, *(time_text(x / 1e6) for x in times), *sizes, str(row.count)])
        total = sum(row.self_cpu_time_total for row in self) / 1e6
        return f"{table_text(lines)}\nSelf CPU time total: {time_text(total)}"


class profile:
    """Record a `with` block. Every device, shape and allocation is recorded, whatever is asked."""

    def __init__(
        self,
        *,
        activities: object = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
    ) -> None:
        self._record = record(values=False)

    def __enter__(self) -> Self:
        self.recording, self._labels = self._record.__enter__(), list[_Span]()
        assert self.recording._recorder
        self._began = self.recording._recorder.began
        _running.append(self)
        return self

    def __exit__(self, *exception: Any) -> None:
        _running.remove(self)
        self._record.__exit__(*exception or (None, None, None))

    start, stop = __enter__, __exit__

    def step(self) -> None:
        """With no schedule, every step is recorded."""

    def _spans(self) -> Iterator[_Span]:
        log = self.recording.log
        for event in log.events:
            where, figures = "cpu" if event.device == "cpu" else "device", {}
            if event.kind in ("alloc", "free"):
                figures[f"{where}_memory_usage"] = event.nbytes * (-1.0) ** (event.kind == "free")
            elif where == "device":
                runs = [x.end - x.start for x in event.activities if x.kind == "run"]
                figures["device_time_total"] = 1e6 * sum(runs)
            key = {"op": event.name, "grad": f"{event.name} backward"}.get(event.kind, "")
            shapes = str([list(log.tensors[n].shape) for n in event.inputs])
            yield _Span(event.start, event.end, key, shapes, figures)

    def key_averages(self, group_by_input_shape: bool = False) -> EventList:
        """The totals for each op, and for each label of `record_function`."""
        totals: dict[tuple[str, str], Any] = {}
        around: list[tuple[float, Any]] = []
        for span in sorted([*self._labels, *self._spans()], key=lambda x: (x.start, -x.end)):
            around = [(end, row) for end, row in around if end > span.start]
            if span.key:
                name = span.key, span.shapes if group_by_input_shape else ""
                row, time = totals.setdefault(name, Counter()), 1e6 * (span.end - span.start)
                row.update(count=1, cpu_time_total=time, self_cpu_time_total=time)
                if around:
                    around[-1][1]["self_cpu_time_total"] -= time
                around.append((span.end, row))
            for figure, amount in (span.figures or {}).items() if around else ():
                around[-1][1][f"self_{figure}"] += amount
                for _, row in around:
                    row[figure] += amount
        names = ("count", *_FIGURES, *(f"self_{figure}" for figure in _FIGURES))
        return EventList(
            SimpleNamespace(key=key, input_shapes=shapes, **{name: row[name] for name in names})
            for (key, shapes), row in totals.items()
        )


@contextmanager
def record_function(name: str) -> Iterator[None]:
    """Give a block, or a function, a row of its own in the table."""
    start = perf_counter()
    try:
        yield
    finally:
        for each in _running:
            each._labels.append(_Span(start - each._began, perf_counter() - each._began, name))


absent.explain_missing_names(globals())
