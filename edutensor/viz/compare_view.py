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
from edutensor.viz.scene import Scene, colors
from edutensor.viz.scene.blocks import Block, Column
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
_MIDDLE, _GAP, _BAR = 396.0, 110.0, 172.0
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
    """The view that `compare` returns. Memory counts from where its recording began."""

    def __init__(self, a: Recording, b: Recording, names: Sequence[str]) -> None:
        logs = self._logs = log_of(a), log_of(b)
        if isinstance(names, str) or len(names) != 2:
            raise ValueError(
                f'names needs two headings, such as ("before", "after"), not {names!r}.'
            )
        self._names = [str(name) for name in names]
        first, second = map(_figures, logs)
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
        changes = [
            f"{row.title} from {row.spell(row.figures[0])} to {row.spell(row.figures[1])}"
            for row in different[:3]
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
        return Column([self._draw_rows(), *compared(self._logs, self._names)])

    def _draw_rows(self) -> Scene:
        scene = Scene(height=52 + 38 * len(self._rows))
        scene.box(16, 6, 928, 34, fill=colors.PANEL, radius=6)
        scene.text(_MIDDLE - _GAP, 23, self._names[0], size=17, bold=True, align="right", width=270)
        scene.text(_MIDDLE + _GAP, 23, self._names[1], size=17, bold=True, width=270)
        scene.text(932, 23, "change", size=17, bold=True, align="right")
        for index, row in enumerate(self._rows):
            y, (a, b), hover = 64 + 38 * index, row.figures, self._details(row)
            scene.text(
                _MIDDLE, y, row.title, size=16, align="center", width=2 * _GAP - 12, hover=hover
            )
            left, right = (max(1.5, _BAR * figure / max(a, b, 1)) for figure in row.figures)
            scene.box(_MIDDLE - _GAP - left, y - 12, left, 24, fill=_COLORS[0], hover=hover)
            scene.box(_MIDDLE + _GAP, y - 12, right, 24, fill=_COLORS[1], hover=hover)
            scene.text(_MIDDLE - _GAP - left - 8, y, row.spell(a), size=16, align="right", width=86)
            scene.text(_MIDDLE + _GAP + right + 8, y, row.spell(b), size=16, width=86)
            color = colors.MUTED if a == b else colors.WARNING if b > a else colors.INK
            scene.text(
                932, y, row.change, size=15, bold=a != b, color=color, align="right", width=162
            )
        return scene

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


def _figures(log: Log) -> Counter[str]:
    found, figures = totals(log), Counter[str]()
    for kind, title in _COUNTS.items():
        figures[title] = sum(found.events[device.name, kind] for device in log.devices)
    figures["bytes copied"] = sum(found.nbytes[device.name, "copy"] for device in log.devices)
    for device in [d for d in log.devices if found.events[d.name, "alloc"]][:_MOST_DEVICES]:
        figures[f"peak rise on {device.name}"] = found.peaks[device.name] - device.allocated
        changes = (
            e for e in reversed(log.events) if e.storage is not None and e.device == device.name
        )
        figures[f"left on {device.name}"] = max(0, next(changes).allocated - device.allocated)
    return figures


def _times(*logs: Log) -> list[_Row]:
    """From the first event to the end of the last, in nanoseconds, on each clock that both have."""
    rows = []
    for title, simulated in (("simulated time", True), (_MEASURED, False)):
        spans = []
        for log in logs:
            works = [x for e in log.events for x in e.activities if x.simulated is simulated]
            times = [time for x in works for time in (x.issued, x.end)]
            times += [] if simulated else [time for e in log.events for time in (e.start, e.end)]
            spans.append(round(1e9 * (max(times) - min(times))) if times else 0)
        if all(spans):
            rows.append(_Row(title, (spans[0], spans[1]), lambda n: time_text(n / 1e9)))
    return rows
