"""The host and each device's queue over time: kernels, copies, compilation and waits.

The host only asks for work, and the device does it later. A step follows one request from the
host's lane to the device's, and the last step adds up where the time went.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from edutensor.recording.core import Recording
from edutensor.recording.log import Event
from edutensor.recording.units import count, size_text, time_text
from edutensor.saving import replace_file
from edutensor.viz.captions.event_groups import at_line, ending, log_of, reason, subsample
from edutensor.viz.panels.frames import draw_code, draw_legend, empty_scene
from edutensor.viz.player import View
from edutensor.viz.scene import Scene, colors, device_color, measure, tint
from edutensor.viz.timeline_view.costs import Costs
from edutensor.viz.timeline_view.roofline import draw_costs, metric
from edutensor.viz.timeline_view.schedule import HOST, Bar, bars_of, busy_seconds, chrome_trace

_MOST_STEPS = 120
_MOST_LANES = 9
_LEFT, _RIGHT, _LANE = 132.0, 936.0, 38
_MOST_BARS, _MOST_LINES = 6, 10  # of a step's details
_DOINGS = {"launch": "launching", "compile": "compiling", "wait": "waiting, also for copies"}
_COLORS = {
    "launch": colors.SERIES[4],
    "kernel": colors.SERIES[3],
    "copy": colors.SERIES[0],
    "compile": colors.SERIES[1],
    "wait": colors.ERROR,
}


def timeline(rec: Recording) -> "TimelineView":
    """The host and each device's queue over time. `save("x.json")` writes a Chrome trace."""
    return TimelineView(rec)


class TimelineView(View):
    """The view that `timeline` returns. Its text has no measured time, so it never varies."""

    def __init__(self, rec: Recording) -> None:
        log = self._log = log_of(rec)
        self._bars = bars_of(log)
        self._costs = Costs(log, self._bars)
        self._by_event: defaultdict[int, list[Bar]] = defaultdict(list)
        for bar in self._bars:
            self._by_event[bar.event].append(bar)
        self._shown = subsample(
            list(self._by_event), _MOST_STEPS, lambda i: log.events[i].kind != "kernel"
        )
        sentences = [at_line(log.events[i].source, self._sentence(i)) for i in self._shown]
        super().__init__(
            "timeline", [*sentences, self._conclusion()], [*self._shown, len(log.events) - 1]
        )

    def kernel_source(self, step: int) -> str | None:
        """The whole program that holds a step's kernel, or None if its device gave none."""
        step = self._index(step)
        work = self._log.events[self._shown[step]].activities if step < len(self._shown) else ()
        return next((self._log.programs[x.program] for x in work if x.program is not None), None)

    def to_chrome_trace(self) -> dict[str, Any]:
        """The timeline in the format that Perfetto and chrome://tracing open, ready for `json`."""
        return chrome_trace(self._log, self._bars)

    def save(self, path: str | os.PathLike[str], step: int | None = None) -> None:
        """As for any view. The ending `.json` gives a Chrome trace."""
        if Path(path).suffix.lower() != ".json":
            return super().save(path, step)
        replace_file(path, json.dumps(self.to_chrome_trace()).encode())
        return None

    def _sentence(self, index: int) -> str:
        event, bars = self._log.events[index], self._by_event[index]
        simulated = [bar for bar in bars if bar.simulated]
        if event.kind == "sync":
            waited = sum(bar.seconds for bar in simulated)
            length = f" That takes {time_text(waited)} of simulated time." if waited else ""
            return (
                f"the host waits until {event.device} has caught up, {reason(event.cause)}.{length}"
            )
        if event.kind == "copy":
            sentence = (
                f"{size_text(event.nbytes)} go from {event.origin} to {event.device}, "
                f"{reason(event.cause)}. The host {'waits' if event.blocking else 'goes on'}."
            )
        elif event.activities and any(bar.lane != HOST for bar in bars):
            sentence = f"the host puts {event.name} in the queue of {event.device}, and goes on."
        else:
            place = (
                "itself" if event.device == "cpu" else f"on {event.device}, which reports no times"
            )
            return f"the host runs {event.name} {place}."
        if work := [bar for bar in simulated if bar.lane != HOST]:
            queued = max(0.0, work[0].start - simulated[0].end)
            delay = f"starts {time_text(queued)} later and " if queued > 1e-9 else ""
            sentence += (
                f" In simulated time it {delay}takes {time_text(sum(bar.seconds for bar in work))}."
            )
        return sentence

    def _conclusion(self) -> str:
        if not self._bars:
            return "No kernel, copy or wait was recorded." + ending(self._log)
        kinds: list[str] = [self._log.events[index].kind for index in self._by_event]
        kernels, copies, waits = map(kinds.count, ("kernel", "copy", "sync"))
        sentence = (
            f"In all: {count(kernels, 'kernel')}, {count(copies, 'copy', 'copies')} and "
            f"{count(waits, 'wait')}."
        )
        if simulated := [bar for bar in self._bars if bar.simulated]:
            waited = busy_seconds([bar for bar in simulated if bar.kind == "wait"])
            whole = max(bar.end for bar in simulated) - min(bar.start for bar in simulated)
            sentence += (
                f" The simulated run takes {time_text(whole)}, and the host waits for "
                f"{time_text(waited)} of that."
            )
        if len(self._shown) < len(kinds):
            sentence += f" The steps show {len(self._shown)} of them."
        if (costs := self._costs).is_meta:
            flops = metric(sum(cost.flops for cost in costs.by_module.values()))
            sentence += f" {costs.device} counts {flops} FLOPs. It has no times to report."
        return sentence + ending(self._log)

    def _table(self, step: int) -> list[list[str]]:
        indices = self._by_event if step == len(self._shown) else [self._shown[step]]
        groups = defaultdict(list)
        for index in indices:
            event = self._log.events[index]
            # A device may have several kernels for one job, and knows best which one ran.
            ran = [x.name for x in event.activities if x.kind == "run" and event.kind == "kernel"]
            groups[event.device, event.kind, ran[-1] if ran else event.name].append(index)
        table = [["device", "event", "name", "count", "time"]] if groups else []
        untimed = {x.name: "none" for x in self._log.devices if x.kind == "meta"}
        for key, members in list(groups.items())[:60]:
            bars = [bar for index in members for bar in self._by_event[index] if bar.simulated]
            own = [bar for bar in bars if bar.lane != HOST or key[1] == "sync"]
            time = f"{time_text(sum(bar.seconds for bar in own))} simulated" if bars else "measured"
            table.append([*key, f"{len(members):,}", untimed.get(key[0], time)])
        if step == len(self._shown) and (costs := self._costs).by_module:
            table.append(["device", "module", "FLOPs", "bytes", "time"])
            for name, cost in costs.by_module.items():
                time = f"{time_text(cost.seconds)} simulated" if costs.is_simulated else "measured"
                time = untimed.get(costs.device, time)
                table.append([costs.device, name, metric(cost.flops), size_text(cost.nbytes), time])
        return table

    def _draw(self) -> Scene:
        if not self._bars:
            return empty_scene("No kernel, copy or wait was recorded.")
        scene, top = Scene(), 44.0
        last = "Where the arithmetic went" if self._costs.is_meta else "Where the time went"
        draw_code(scene, [*(self._log.events[i].source for i in self._shown), last])
        if self._costs.is_meta:
            scene.height = draw_costs(scene, self._costs, self._shown, top)
            return scene
        clocks = [[bar for bar in self._bars if bar.simulated is flag] for flag in (True, False)]
        clocks = [bars for bars in clocks if bars]
        for bars in clocks:
            top = self._draw_clock(scene, bars, top, is_first=bars is clocks[0])
        scene.line([(16, top), (944, top)], color=colors.FAINT, thickness=1)
        bottoms = [self._draw_detail(scene, step, top + 6) for step in range(len(self._shown))]
        scene.height = max(self._draw_totals(scene, clocks[0], top + 6), *bottoms) + 8
        if self._costs.by_module:
            scene.height = draw_costs(scene, self._costs, self._shown, scene.height)
        return scene

    def _draw_clock(self, scene: Scene, bars: list[Bar], top: float, is_first: bool) -> float:
        x_of, time_at, is_squeezed = _axis(bars)
        title = "Simulated time" if bars[0].simulated else "Measured time"
        used = scene.text(16, top + 12, title, size=15, bold=True)
        note = "compiling is not to scale" if is_squeezed else ""
        if bars[0].simulated:
            note = "from a cost model, not from a real device"
        scene.text(28 + used, top + 12, note, size=13, color=colors.MUTED)
        if is_first:
            legend = [
                (k, c) for k, c in _COLORS.items() if any(bar.kind == k for bar in self._bars)
            ]
            draw_legend(scene, 956 - sum(38 + measure(k, 13) for k, _ in legend), top + 12, legend)
        lanes = sorted({HOST} | {bar.lane for bar in bars}, key=lambda lane: (lane != HOST, lane))
        tops = {lane: top + 28 + _LANE * row for row, lane in enumerate(lanes[:_MOST_LANES])}
        bottom = top + 28 + _LANE * len(tops)
        for step, index in enumerate(self._shown):
            for bar in self._by_event[index]:
                if bar.simulated == bars[0].simulated and bar.lane in tops:
                    x, width = x_of(bar.start), x_of(bar.end) - x_of(bar.start)
                    scene.box(
                        x - 5,
                        tops[bar.lane] - 4,
                        width + 10,
                        _LANE,
                        fill=colors.MARKER,
                        radius=4,
                        steps=step,
                    )
        for lane, y in tops.items():
            color = device_color("cpu" if lane == HOST else lane)
            scene.badge(16, y + 15, lane, color, width=_LEFT - 24)
            scene.line([(_LEFT, y + 30), (_RIGHT, y + 30)], color=colors.FAINT, thickness=1)
            self._draw_lane(scene, [bar for bar in bars if bar.lane == lane], y, x_of)
        for step, index in enumerate(self._shown):
            own = [
                b
                for b in self._by_event[index]
                if b.simulated == bars[0].simulated and b.lane in tops
            ]
            for bar in own[:8]:
                x, width = x_of(bar.start), max(2, x_of(bar.end) - x_of(bar.start))
                scene.box(x, tops[bar.lane], width, 30, edge=colors.INK, thickness=2, steps=step)
            if work := next((bar for bar in own[1:] if bar.lane != HOST), None):
                ends = (
                    (x_of(own[0].start) + 1, tops[HOST] + 30),
                    (x_of(work.start) + 1, tops[work.lane]),
                )
                scene.line(ends, color=colors.INK, thickness=2, steps=step)
        for x in [_LEFT, _RIGHT] if is_squeezed else _ticks(time_at(_RIGHT)):
            scene.line([(x, bottom - 8), (x, bottom - 2)], thickness=1)
            text = time_text(time_at(x)) if x > _LEFT else "0"
            scene.text(
                x,
                bottom + 8,
                text,
                size=13,
                color=colors.MUTED,
                align="right" if x > _RIGHT - 30 else "center",
            )
        return bottom + 24

    def _draw_lane(
        self, scene: Scene, bars: list[Bar], y: float, x_of: Callable[[float], float]
    ) -> None:
        """The kinds are painted in turn, so a wait lies over its launch. Slivers are merged."""
        labelled: list[tuple[float, float]] = []
        labels = []
        for kind, color in _COLORS.items():
            groups: list[tuple[float, float, list[Bar]]] = []
            for bar in sorted((b for b in bars if b.kind == kind), key=lambda bar: bar.start):
                left, right = x_of(bar.start), x_of(bar.end)
                if groups and left - groups[-1][1] < 1 and right - groups[-1][0] < 3:
                    first, last, members = groups.pop()
                    members.append(bar)
                    groups.append((first, max(last, right), members))
                elif bar.seconds > 0 and len(groups) < 900:
                    groups.append((left, right, [bar]))
            for left, right, members in groups:
                name, width = members[0].name, max(right - left, 1)
                what = f"{kind}: {name}" if len(members) == 1 else f"{len(members)} × {kind}"
                source = self._log.events[members[0].event].source
                length = time_text(sum(bar.seconds for bar in members))
                hover = f"{what}\n{length}\n{source}: {source.text}"
                edge = color if width > 4 else None
                scene.box(
                    left,
                    y,
                    width,
                    30,
                    fill=tint(color, 0.35) if edge else color,
                    edge=edge,
                    thickness=1,
                    hover=hover,
                )
                text = name.rpartition(": ")[2] if kind in ("kernel", "copy") else kind
                if measure(text, 13) + 6 < width:
                    labels.append((left, right, text))
        for left, right, text in reversed(labels):
            is_covered = text == "launch" and any(
                b.kind != "launch" and x_of(b.start) < right - 1 and x_of(b.end) > left + 1
                for b in bars
            )
            if not is_covered and all(right <= a + 1 or left >= b - 1 for a, b in labelled):
                labelled.append((left, right))
                scene.text((left + right) / 2, y + 15, text, size=13, align="center")

    def _draw_detail(self, scene: Scene, step: int, top: float) -> float:
        """One request's bars on a scale of their own, and its kernel's text. Returns the bottom."""
        event, bars = self._log.events[self._shown[step]], self._by_event[self._shown[step]]
        bars = [bar for bar in bars if bar.simulated == bars[-1].simulated][-_MOST_BARS:]
        lines = _kernel_lines(self.kernel_source(step) or "", event)
        title = (
            f"{event.name} on {event.device}"
            if event.kind == "kernel"
            else f"{event.name}, {reason(event.cause)}"
        )
        scene.text(16, top + 12, title, size=15, bold=True, width=_RIGHT - 16, steps=step)
        bars.sort(key=lambda bar: bar.start)
        first, last = bars[0].start, max(bar.end for bar in bars)
        scale, left = (_RIGHT - 270) / max(last - first, 1e-12), 268
        for row, bar in enumerate(bars):
            y, color = top + 40 + 26 * row, _COLORS[bar.kind]
            scene.text(16, y, f"{bar.lane}: {bar.kind}", size=15, width=160, steps=step)
            scene.text(
                left - 10, y, time_text(bar.seconds), size=15, align="right", width=78, steps=step
            )
            scene.box(
                left + (bar.start - first) * scale,
                y - 9,
                max(bar.seconds * scale, 2),
                18,
                fill=color,
                steps=step,
                hover=bar.name,
            )
        bottom = top + 28 + 26 * len(bars)
        if lines:
            height = 10 + 19 * len(lines)
            scene.box(16, bottom + 2, 928, height, fill=colors.PANEL, radius=6, steps=step)
            for row, line in enumerate(lines):
                scene.text(26, bottom + 16 + 19 * row, line, mono=True, width=910, steps=step)
            bottom += 2 + height
        return bottom

    def _draw_totals(self, scene: Scene, bars: list[Bar], top: float) -> float:
        step, groups = self.steps - 1, defaultdict(list)
        for bar in bars:
            name = bar.name if bar.kind in ("kernel", "copy") else bar.kind
            groups[bar.lane, name, bar.kind].append(bar)
        seconds = {key: busy_seconds(members) for key, members in groups.items()}
        if (launches := (HOST, "launch", "launch")) in groups:  # less what happens inside them
            inside = [bar for bar in bars if bar.lane == HOST and bar.kind != "launch"]
            seconds[launches] = busy_seconds(groups[launches] + inside) - busy_seconds(inside)
        ranked = sorted(seconds, key=lambda key: -seconds[key])[:8]
        for row, key in enumerate(ranked):
            (lane, name, kind), y = key, top + 16 + 26 * row
            scene.text(16, y, lane, size=15, bold=True, width=108, steps=step)
            text = _DOINGS.get(kind) or f"{len(groups[key]):,} × {name}"
            scene.text(_LEFT, y, text, size=15, width=260, steps=step)
            width = max(2, 440 * seconds[key] / max(seconds[ranked[0]], 1e-12))
            scene.box(400, y - 9, width, 18, fill=_COLORS[kind], steps=step)
            scene.text(
                408 + width, y, time_text(max(seconds[key], 0)), size=15, width=96, steps=step
            )
        return top + 4 + 26 * len(ranked)


def _axis(bars: list[Bar]) -> tuple[Callable[[float], float], Callable[[float], float], bool]:
    """From a time to its x, and from an x to the time since the start; and whether it is uneven.

    A second of compiling would leave no room for microseconds of kernels, so it is squeezed.
    """
    first, last = min(bar.start for bar in bars), max(bar.end for bar in bars)
    compiling = [bar for bar in bars if bar.kind == "compile"]
    long, whole = busy_seconds(compiling), max(last - first, 1e-12)
    is_squeezed = whole / 2 < long < whole
    squeeze = 0.25 * (whole - long) / long if is_squeezed else 1.0
    times, places = [first], [0.0]
    for bar in sorted(compiling, key=lambda bar: bar.start):
        for time, rate in ((bar.start, 1.0), (bar.end, squeeze)):
            if time > times[-1]:
                places.append(places[-1] + rate * (time - times[-1]))
                times.append(time)
    places.append(places[-1] + max(first + whole - times[-1], 1e-12))
    knots, xs = (
        np.array([*times, first + whole]),
        _LEFT + (_RIGHT - _LEFT) * np.array(places) / places[-1],
    )
    return (
        lambda time: float(np.interp(time, knots, xs)),
        lambda x: float(np.interp(x, xs, knots)) - first,
        is_squeezed,
    )


def _ticks(whole: float) -> list[float]:
    """Where round times lie on an even axis."""
    whole = max(whole, 1e-9)
    unit = 10.0 ** np.floor(np.log10(whole / 6))
    gap = next(unit * factor for factor in (1, 2, 5, 10, 20) if whole / (unit * factor) <= 6)
    return [_LEFT + (_RIGHT - _LEFT) * time / whole for time in np.arange(0, whole, gap).tolist()]


def _kernel_lines(program: str, event: Event) -> list[str]:
    """The first lines of the kernel that an event ran, out of its whole program."""
    name = next((x.name.partition(":")[0] for x in event.activities if x.program is not None), "")
    found = re.search(rf"\bvoid\s+{re.escape(name)}\s*\(", program)
    start = program.rfind("\n", 0, found.start()) + 1 if found else 0
    lines = program[start : start + 4000].expandtabs(4).splitlines()
    lines = lines[: lines.index("}") + 1] if "}" in lines else lines
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = ["…  (the view's kernel_source(step) gives all of it)"]
    return lines
