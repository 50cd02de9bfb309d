"""The host and each device's queue over time: kernels, copies, compilation and waits.

The host only asks for work, and the device does it later. A step follows one request from the
host's lane to the device's, and the last step adds up where the time went.
"""

import json
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from edutensor.recording.core import Recording
from edutensor.recording.log import Event
from edutensor.recording.units import count, size_text, time_text
from edutensor.saving import replace_file
from edutensor.viz.analyses.findings import Finding
from edutensor.viz.analyses.stalls import stalls
from edutensor.viz.captions.event_groups import at_line, ending, log_of, reason, subsample
from edutensor.viz.panels.frames import code_line, code_strip, empty_scene, heading
from edutensor.viz.player import Place, View
from edutensor.viz.scene import colors
from edutensor.viz.scene.blocks import Block, Column, Deck, Meter, Row, Span, Table
from edutensor.viz.timeline_view.costs import Costs
from edutensor.viz.timeline_view.lanes import COLORS, Track, clocks
from edutensor.viz.timeline_view.roofline import cost_panels, metric
from edutensor.viz.timeline_view.schedule import HOST, Bar, bars_of, busy_seconds, chrome_trace

_MOST_STEPS = 120
_MOST_BARS, _MOST_LINES = 6, 10  # of a step's details
_DOINGS = {"launch": "launching", "compile": "compiling", "wait": "waiting, also for copies"}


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
        shown = subsample(
            list(self._by_event), _MOST_STEPS, lambda i: log.events[i].kind != "kernel"
        )
        stalled = {stall.waits[0] for stall in stalls(log)[:_MOST_STEPS]}
        self._shown = sorted(stalled.intersection(self._by_event).union(shown))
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

    def _locate(self, finding: Finding) -> Place:
        return super()._locate(finding)._replace(is_bar=True)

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
        if len(self._shown) < len(kinds):
            sentence += f" The steps show {len(self._shown)} of them."
        if simulated := [bar for bar in self._bars if bar.simulated]:
            waited = busy_seconds([bar for bar in simulated if bar.kind == "wait"])
            whole = max(bar.end for bar in simulated) - min(bar.start for bar in simulated)
            waiting = f"waits for {time_text(waited)} of that" if waited else "never waits"
            sentence += f" The simulated run takes {time_text(whole)}, and the host {waiting}."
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

    def _draw(self) -> Block:
        if not self._bars:
            return empty_scene("No kernel, copy or wait was recorded.")
        last = "Where the arithmetic went" if self._costs.is_meta else "Where the time went"
        blocks: list[Block] = [
            code_strip([*(self._log.events[i].source for i in self._shown), last])
        ]
        if not self._costs.is_meta:
            steps = {index: step for step, index in enumerate(self._shown)}
            blocks += clocks([Track("", self._log, self._bars, steps)])
            blocks.append(Deck([*map(self._detail, steps.values()), self._totals()]))
        if self._costs.by_module:
            blocks.append(cost_panels(self._costs, self._shown))
        return Column(blocks)

    def _detail(self, step: int) -> Column:
        """One request's bars on a scale of their own, and its kernel's text."""
        event, bars = self._log.events[self._shown[step]], self._by_event[self._shown[step]]
        bars = [bar for bar in bars if bar.simulated == bars[-1].simulated][-_MOST_BARS:]
        bars.sort(key=lambda bar: bar.start)
        title = (
            f"{event.name} on {event.device}"
            if event.kind == "kernel"
            else f"{event.name}, {reason(event.cause)}"
        )
        first = bars[0].start
        whole = max(max(bar.end for bar in bars) - first, 1e-12)
        rows = []
        for bar in bars:
            meter = Meter(
                bar.seconds / whole, COLORS[bar.kind], (bar.start - first) / whole, bar.name
            )
            rows.append(Row([f"{bar.lane}: {bar.kind}", time_text(bar.seconds), meter]))
        blocks: list[Block] = [heading(title), Table("lrw", rows)]
        if lines := _kernel_lines(self.kernel_source(step) or "", event):
            code = Table("w", [Row([code_line(line, 13)]) for line in lines], size=13, dense=True)
            blocks.append(Column([code], fill=colors.PANEL))
        return Column(blocks, steps=step)

    def _totals(self) -> Table:
        """On the simulated clock, if there is one."""
        bars, groups = [bar for bar in self._bars if bar.simulated] or self._bars, defaultdict(list)
        for bar in bars:
            name = bar.name if bar.kind in ("kernel", "copy") else bar.kind
            groups[bar.lane, name, bar.kind].append(bar)
        seconds = {key: busy_seconds(members) for key, members in groups.items()}
        if (launches := (HOST, "launch", "launch")) in groups:  # less what happens inside them
            inside = [bar for bar in bars if bar.lane == HOST and bar.kind != "launch"]
            seconds[launches] = busy_seconds(groups[launches] + inside) - busy_seconds(inside)
        ranked, rows = sorted(seconds, key=lambda key: -seconds[key])[:8], []
        for key in ranked:
            (lane, name, kind), time = key, max(seconds[key], 0)
            text = _DOINGS.get(kind) or f"{len(groups[key]):,} × {name}"
            meter = Meter(time / max(seconds[ranked[0]], 1e-12), COLORS[kind])
            rows.append(Row([Span(lane, bold=True), text, time_text(time), meter]))
        return Table("llrw", rows, steps=self.steps - 1)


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
