"""Two recordings side by side: what each cost in ops, launches, copies, memory and time."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from edutensor.recording.core import Recording
from edutensor.recording.log import Log
from edutensor.recording.summary import totals
from edutensor.recording.units import size_text, time_text
from edutensor.viz.captions.event_groups import log_of
from edutensor.viz.captions.numerals import listed
from edutensor.viz.player import View
from edutensor.viz.scene import colors
from edutensor.viz.scene.blocks import Block, Column, Meter, Row, Span, Strip, Table
from edutensor.viz.scene.fonts import shortened
from edutensor.viz.timeline_view.lanes import compared

_COUNTS = {
    "op": "ops",
    "grad": "derivatives",
    "kernel": "kernel launches",
    "cast": "casts",
    "sync": "waits",
    "copy": "copies",
}
_MOST_DEVICES = 6
_MEASURED = "measured time"
_COLORS = colors.SERIES[4], colors.SERIES[3]


def compare(a: Recording, b: Recording, names: Sequence[str] = ("first", "second")) -> View:
    """Two recordings side by side. `names` gives each a heading, such as "before" and "after"."""
    return CompareView(a, b, names)


class _Row(NamedTuple):
    title: str
    figures: tuple[int, int]
    spell: Callable[[int], str]

    @property
    def change(self) -> str:
        a, b = self.figures
        if a == b:
            return "the same"
        difference = f"{'+' if b > a else '−'}{self.spell(abs(b - a))}"
        if not a or abs(b - a) < a / 200:
            return difference
        if 0 < b <= a / 100:  # which would round to −100%, as if nothing were left
            return f"{difference} (÷ {a / b:,.0f})"
        ratio = f"× {b / a:,.1f}" if b >= 2 * a else f"{(b - a) / a:+.0%}".replace("-", "−")
        return f"{difference} ({ratio})"


class CompareView(View):
    """The view that `compare` returns."""

    def __init__(self, a: Recording, b: Recording, names: Sequence[str]) -> None:
        logs = self._logs = log_of(a), log_of(b)
        if isinstance(names, str) or len(names) != 2:
            raise ValueError(
                f'names needs two headings, such as ("before", "after"), not {names!r}.'
            )
        self._names = [str(name) for name in names]
        first, second = _figures(*logs)
        self._rows = [
            _Row(
                title,
                (first[title], second[title]),
                "{:,}".format if title in _COUNTS.values() else size_text,
            )
            for title in dict.fromkeys([*first, *second])
        ]
        self._rows += _times(*logs)
        different = [row for row in self._rows if row.figures[0] != row.figures[1]]
        different = [row for row in different if row.title != _MEASURED]
        different.sort(key=lambda row: min(row.figures) / max(row.figures))
        subjects: dict[str, _Row] = {}  # a device's memory has three rows, and counts once
        for row in different:
            subjects.setdefault(row.title.rpartition(" on ")[2], row)
        changes = [
            f"{row.title} from {row.spell(row.figures[0])} to {row.spell(row.figures[1])}"
            for row in list(subjects.values())[:3]
        ]
        sentence = (
            f"The largest changes: {listed(changes)}."
            if changes
            else "Both cost the same in every count and size."
        )
        if any(log.truncated for log in logs):
            sentence += " A recording stopped at its limit, so its figures are too low."
        super().__init__("compare", [sentence])

    def _table(self, step: int) -> list[list[str]]:
        steady = [
            row for row in self._rows if row.title != _MEASURED
        ]  # text is the same on every run
        rows = [[row.title, *map(row.spell, row.figures), row.change] for row in steady]
        return [["", *self._names, "change"], *rows]

    def _draw(self) -> Block:
        first, second = (shortened(name, 200, bold=True) for name in self._names)
        rows = list(map(self._drawn, self._rows))
        table = Table("lrwlr", rows, ["", first, "", second, "change"], size=15)
        return Column([table, *compared(self._logs, self._names)])

    def _drawn(self, row: _Row) -> Row:
        """The two bars grow from the middle, each towards its figure."""
        (a, b), hover = row.figures, self._details(row)
        left, right = (0.495 * figure / max(a, b, 1) for figure in row.figures)
        bars = [
            Meter(left, _COLORS[0], 0.495 - left, hover),
            Meter(right, _COLORS[1], 0.505, hover),
        ]
        bars = [bar for bar, figure in zip(bars, row.figures, strict=True) if figure]
        color = colors.MUTED if a == b else colors.WARNING if b > a else colors.INK
        change = Span(row.change, color=color, bold=a != b)
        return Row([Span(row.title, hover=hover), row.spell(a), Strip(bars), row.spell(b), change])

    def _details(self, row: _Row) -> str:
        """Which ops, kernels or causes account for the difference."""
        kinds = [kind for kind, title in _COUNTS.items() if title == row.title]
        a, b = (
            Counter(
                e.cause if e.kind in ("copy", "sync") else e.name
                for e in log.events
                if e.kind in kinds
            )
            for log in self._logs
        )
        names = sorted((n for n in a | b if a[n] != b[n]), key=lambda n: -abs(a[n] - b[n]))
        lines = [f"{name}: {a[name]:,} → {b[name]:,}" for name in names[:10]]
        return "\n".join([f"{row.title}: {row.figures[0]:,} → {row.figures[1]:,}", *lines])


def _figures(*logs: Log) -> list[Counter[str]]:
    """The figures of each log. A device has rows if either of them needs memory on it."""
    used = [e.device for log in logs for e in log.events if e.kind == "alloc"]
    used += [x.device for log in logs for x in log.storages if x.role == "workspace"]
    devices = sorted(set(used), key=lambda name: (name != "cpu", name))[:_MOST_DEVICES]
    sums = list(map(totals, logs))
    results = []
    for log, found in zip(logs, sums, strict=True):
        figures = Counter[str]()
        for kind, title in _COUNTS.items():
            figures[title] = sum(found.events[device.name, kind] for device in log.devices)
        figures["bytes copied"] = sum(found.nbytes[device.name, "copy"] for device in log.devices)
        starts = {device.name: device.allocated for device in log.devices}
        ends = starts | {e.device: e.allocated for e in log.events if e.storage is not None}
        for name in devices:
            if all(name in each.peaks for each in sums):  # a log knows only the devices it used
                figures[f"peak on {name}"] = found.peaks[name]
            base = found.bases.get(name, 0)
            figures[f"peak rise on {name}"] = found.peaks.get(name, 0) - base
            figures[f"left on {name}"] = max(0, ends.get(name, 0) - base)
        results.append(figures)
    return results


def _times(*logs: Log) -> list[_Row]:
    """From the first event to the end of the last, in nanoseconds, on one clock that both have.

    The measured time of a simulated run is only that of the simulator, so it comes second.
    """
    for title, simulated in (("simulated time", True), (_MEASURED, False)):
        spans = []
        for log in logs:
            works = [x for e in log.events for x in e.activities if x.simulated is simulated]
            times = [time for x in works for time in (x.issued, x.end)]
            times += [] if simulated else [time for e in log.events for time in (e.start, e.end)]
            spans.append(round(1e9 * (max(times) - min(times))) if times else 0)
        if all(spans):
            return [_Row(title, (spans[0], spans[1]), lambda n: time_text(n / 1e9))]
    return []
