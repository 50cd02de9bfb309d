"""The bars of one clock as lanes: as data, which the player draws at any zoom, and as a still.

Several recordings can lie on one axis. Each starts at its left end, so lengths can be compared.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from edutensor.recording.log import Log
from edutensor.recording.units import size_text, time_text
from edutensor.viz.captions.event_groups import reason
from edutensor.viz.captions.storage_labels import form
from edutensor.viz.panels.frames import heading
from edutensor.viz.scene import Scene, colors, device_color, measure, tint
from edutensor.viz.scene.blocks import Block, Lanes, Span, Text
from edutensor.viz.scene.fonts import printable
from edutensor.viz.scene.html import themed
from edutensor.viz.timeline_view.costs import traffic
from edutensor.viz.timeline_view.schedule import HOST, Bar, bars_of, busy_seconds

COLORS = {
    "launch": colors.SERIES[4],
    "kernel": colors.SERIES[3],
    "copy": colors.SERIES[0],
    "compile": colors.SERIES[1],
    "wait": colors.ERROR,
}
"""The kinds are painted in this order, so a wait lies over its launch."""
_PITCH, _HEIGHT = 38, 30


class Track(NamedTuple):
    """A recording's bars. `steps` has the step that shows an event, for those that have one."""

    name: str
    log: Log
    bars: Sequence[Bar]
    steps: Mapping[int, int]


class _Lane(NamedTuple):
    name: str
    color: str
    track: Track
    bars: list[Bar]
    knots: list[tuple[float, float]]


def compared(logs: Sequence[Log], names: Sequence[str]) -> list[Block]:
    """The timelines of recordings on one scale, on each clock that all of them have."""
    tracks = [Track(name, log, bars_of(log), {}) for name, log in zip(names, logs, strict=True)]
    untimed = {device.name for log in logs for device in log.devices if device.kind == "meta"}
    return [] if any(bar.lane in untimed for x in tracks for bar in x.bars) else clocks(tracks)


def clocks(tracks: Sequence[Track]) -> list[Block]:
    """For each clock: a heading, a legend and the lanes."""
    blocks: list[Block] = []
    for simulated in (True, False):
        own = [x._replace(bars=[b for b in x.bars if b.simulated is simulated]) for x in tracks]
        if not all(track.bars for track in own):
            continue
        clock, kinds = _Clock(own, simulated), {bar.kind for x in own for bar in x.bars}
        note = "" if clock.is_even else "compiling is not to scale"
        title = (
            heading("Simulated time", "from a cost model, not from a real device")
            if simulated
            else heading("Measured time", note)
        )
        legend = [Span(kind, key=color) for kind, color in COLORS.items() if kind in kinds]
        blocks += [Text(*title.spans, *legend), Lanes(clock.data, clock.draw)]
    return blocks


def _knots(bars: Sequence[Bar]) -> tuple[list[tuple[float, float]], bool]:
    """Times with their places on the axis, which is straight between them; and whether it is even.

    A second of compiling would leave no room for microseconds of kernels, so it is squeezed.
    """
    first, last = min(bar.start for bar in bars), max(bar.end for bar in bars)
    compiling = [bar for bar in bars if bar.kind == "compile"]
    long, whole = busy_seconds(compiling), last - first
    if not whole / 2 < long < whole:
        return [(first, 0), (last, whole)], True
    knots = [(first, 0.0)]
    for bar in sorted(compiling, key=lambda bar: bar.start):
        for time, rate in ((bar.start, 1.0), (bar.end, 0.25 * (whole - long) / long)):
            if time > knots[-1][0]:
                knots.append((time, knots[-1][1] + rate * (time - knots[-1][0])))
    return [*knots, (last, knots[-1][1] + last - knots[-1][0])], False


def _label(bar: Bar) -> str:
    return bar.name.rpartition(": ")[2] if bar.kind in ("kernel", "copy") else bar.kind


def _words(log: Log, bar: Bar) -> list[str]:
    """What a click on a bar tells: its label, its title, its line and its bytes."""
    event = log.events[bar.event]
    words = [_label(bar), f"{bar.kind}: {bar.name}", f"{event.source}: {event.source.text}"]
    if event.kind == "kernel":
        read = size_text(sum(map(traffic, event.reads)))
        written = event.writes and f"{size_text(traffic(event.writes))}: {form(event.writes)}"
        return [*words, f"It reads {read}" + (f", and writes {written}." if written else ".")]
    route = f"{size_text(event.nbytes)} go from {event.origin} to {event.device}"
    what = route if event.kind == "copy" else f"The host waits for {event.device}"
    return [*words, f"{what}, {reason(event.cause)}."]


class _Clock:
    def __init__(self, tracks: Sequence[Track], simulated: bool) -> None:
        self.unit = 1e-9 if simulated else 1e-7  # finer digits would be noise, and not compress
        self.lanes: list[_Lane] = []
        self.is_even = True
        for track in tracks:
            knots, is_even = _knots(track.bars)
            self.is_even &= is_even
            by_lane = defaultdict[str, list[Bar]](list, {HOST: []})
            for bar in sorted(track.bars, key=lambda bar: bar.start):
                by_lane[bar.lane].append(bar)
            for lane in sorted(by_lane, key=lambda lane: (lane != HOST, lane)):
                name = printable(f"{track.name}: {lane}" if track.name else lane)
                color = device_color("cpu" if lane == HOST else lane.removeprefix("to "))
                self.lanes.append(_Lane(name, color, track, by_lane[lane], knots))
        self.span = max(self.unit, *(lane.knots[-1][1] for lane in self.lanes))

    def data(self) -> dict[str, Any]:
        """See `Clock` in `lane_picture.js`. Bars that have the same words share them."""
        texts: dict[str, int] = {}
        sorts: list[list[int]] = []
        known: dict[Hashable, int] = {}

        def sort_of(log: Log, bar: Bar) -> int:
            event = log.events[bar.event]
            arrays = [(x.dtype, x.shape, x.strides) for x in (*event.reads, event.writes) if x]
            place = event.source.file, event.source.line, event.device, event.origin, event.cause
            key = id(log), bar.kind, bar.name, place, *arrays
            if key not in known:
                known[key] = len(sorts)
                words = [texts.setdefault(printable(x), len(texts)) for x in _words(log, bar)]
                sorts.append([list(COLORS).index(bar.kind), *words])
            return known[key]

        lanes = []
        for name, color, track, bars, knots in self.lanes:
            first = knots[0][0]
            times = np.array([(bar.start, bar.end) for bar in bars]).reshape(-1, 2)
            starts, ends = ((times - first) / self.unit).round().astype(np.int64).T
            steps = (track.steps.get(bar.event) for bar in bars)
            lanes.append(
                {
                    "name": name,
                    "color": color,
                    "knots": [((t - first) / self.unit, at / self.unit) for t, at in knots],
                    "gaps": np.diff(starts, prepend=0).tolist(),
                    "lengths": (ends - starts).tolist(),
                    "sorts": [sort_of(track.log, bar) for bar in bars],
                    "steps": {at: step for at, step in enumerate(steps) if step is not None},
                }
            )
        return {
            "unit": self.unit,
            "span": round(self.span / self.unit),
            "isEven": self.is_even,
            "paints": [(themed(color), themed(tint(color, 0.35))) for color in COLORS.values()],
            "sorts": sorts,
            "texts": list(texts),
            "lanes": lanes,
        }

    def draw(self, width: float) -> Scene:
        bottom = 4 + _PITCH * len(self.lanes)
        scene = Scene(width, bottom + 18)
        left = 28 + min(220, max(measure(lane.name, bold=True) for lane in self.lanes))
        scale = (width - 8 - left) / self.span
        stepping: dict[int, list[tuple[float, float, float]]] = defaultdict(list)
        placed = []
        for row, lane in enumerate(self.lanes):
            times = np.array([(bar.start, bar.end) for bar in lane.bars]).reshape(-1, 2)
            xs = left + scale * np.interp(times, *np.transpose(lane.knots))
            placed.append([(a, b, bar) for (a, b), bar in zip(xs.tolist(), lane.bars, strict=True)])
            for start, end, bar in placed[-1]:
                if (step := lane.track.steps.get(bar.event)) is not None:
                    stepping[step].append((start, 4 + _PITCH * row, max(2, end - start)))
        for step, frames in stepping.items():
            for x, y, length in frames:
                scene.box(
                    x - 5, y - 4, length + 10, _PITCH, fill=colors.MARKER, radius=4, steps=step
                )
        for row, (lane, bars) in enumerate(zip(self.lanes, placed, strict=True)):
            y = 4 + _PITCH * row
            scene.badge(0, y + _HEIGHT / 2, lane.name, lane.color, width=left - 11)
            scene.line([(left, y + _HEIGHT), (width, y + _HEIGHT)], color=colors.FAINT, thickness=1)
            _draw_lane(scene, bars, y)
        for step, frames in stepping.items():
            for x, y, length in frames[:8]:
                scene.box(x, y, length, _HEIGHT, edge=colors.INK, thickness=2, steps=step)
            x, y, _ = frames[0]
            for to_x, to_y, _ in [frame for frame in frames if frame[1] != y][:1]:
                ends = (x + 1, y + _HEIGHT), (to_x + 1, to_y)
                scene.line(ends, color=colors.INK, thickness=2, steps=step)
        gap = _round_gap(self.span)
        for time in np.arange(0, self.span, gap).tolist()[: None if self.is_even else 2]:
            x, text = left + scale * time, time_text(time) if time else "0"
            scene.line([(x, bottom - 8), (x, bottom - 2)], thickness=1)
            if not self.is_even:  # a scale bar
                scene.line([(left, bottom - 2), (x, bottom - 2)], thickness=1)
                x, text = (left + x) / 2, text if time else ""
            x = min(x, width - measure(text, 13) / 2)
            scene.text(x, bottom + 8, text, size=13, color=colors.MUTED, align="center")
        return scene


def _round_gap(whole: float) -> float:
    """A round time that goes into the whole at most six times."""
    unit = float(10.0 ** np.floor(np.log10(whole / 6)))
    return next(unit * factor for factor in (1, 2, 5, 10, 20) if whole / (unit * factor) <= 6)


def _draw_lane(scene: Scene, bars: list[tuple[float, float, Bar]], y: float) -> None:
    """Slivers are merged. A bar has its label if that fits, and no other bar lies over it."""
    boxes: list[tuple[float, float, Bar]] = []
    for kind in COLORS:
        for left, right, bar in (
            each for each in bars if each[2].kind == kind and each[2].seconds > 0
        ):
            first, last, other = boxes[-1] if boxes else (0, 0, None)
            if other and other.kind == kind and left - last < 1 and right - first < 3:
                boxes[-1] = first, max(last, right), other
            else:
                boxes.append((left, right, bar))
    for left, right, bar in boxes:
        color, is_wide = COLORS[bar.kind], right - left > 4
        fill, edge = (tint(color, 0.35), color) if is_wide else (color, None)
        scene.box(left, y, max(right - left, 1), _HEIGHT, fill=fill, edge=edge, thickness=1)
    taken: list[tuple[float, float]] = []
    for left, right, bar in (box for box in reversed(boxes) if box[1] - box[0] > 4):
        fits = measure(_label(bar), 13) + 6 < right - left
        if fits and all(right <= a + 1 or left >= b - 1 for a, b in taken):
            scene.text((left + right) / 2, y + _HEIGHT / 2, _label(bar), size=13, align="center")
        taken.append((left, right))
