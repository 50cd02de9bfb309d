"""Who holds the memory: each device's bytes through the recording, stacked by what they are for.

A device with an address map also gets a strip that shows where its blocks lie. A request that it
refused is drawn under that strip, to the same scale, beside the largest hole that there was.
"""

from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edutensor.trace.log import Refusal, Source
from edutensor.trace.recording import Recording
from edutensor.trace.units import count, size_text
from edutensor.viz.beats import (
    Beat,
    beats,
    draw_code,
    empty_scene,
    ending,
    log_of,
    runs,
    thinned,
    told,
)
from edutensor.viz.engine import Point, Scene, View, colors, device_color, measure, tint
from edutensor.viz.footprint import REST, SHARES, Footprint
from edutensor.viz.holders import Holders
from edutensor.viz.numerals import listed

_MOST_STEPS = 120
_MOST_DEVICES = 6
_MOST_BLOCKS = 700
_COLUMNS = 360
_LEFT, _RIGHT = 92.0, 626.0  # of the chart
_PANEL, _END = 650.0, 944.0  # of the figures beside it
_COLORS = list(SHARES.values())


def memory(rec: Recording) -> View:
    """Live and reserved bytes on each device, by purpose, with the peak and who holds it."""
    return MemoryView(rec)


class _Step(NamedTuple):
    moment: int
    sentence: str
    place: Source | str
    refusal: Refusal | None = None


class MemoryView(View):
    """The view that `memory` returns. Its last step shows each device at its peak."""

    def __init__(self, rec: Recording) -> None:
        log = self._log = log_of(rec)
        self._holders = Holders(log)
        used = {e.device for e in log.events if e.kind == "alloc"} | {
            r.device for r in log.refusals
        }
        used = used or {event.device for event in log.events if event.kind == "free"}
        devices = [device for device in log.devices if device.name in used][:_MOST_DEVICES]
        self._prints = {device.name: Footprint(log, device) for device in devices}
        if not devices:
            self._plan = [_Step(0, "No memory was allocated or freed.", "")]
            super().__init__("memory", [self._plan[0].sentence], [-1])
            return
        found = [step for beat in beats(log) for step in self._steps_of(beat)]
        found += [self._refusal_step(each) for each in log.refusals if each.device in self._prints]
        peaks = {each.peak for each in self._prints.values()}
        found.sort(key=lambda step: step.moment)
        shown = thinned(found, _MOST_STEPS, lambda s: s.moment in peaks or bool(s.refusal))
        held = [
            f"{name} holds {size_text(each.allocated[0])}" for name, each in self._prints.items()
        ]
        first = _Step(0, f"At the start, {listed(held)}.", "Before the first line")
        last = self._last_step(shown)
        if len(shown) < len(found):
            last = last._replace(
                sentence=f"{last.sentence} The steps show {len(shown)} of {len(found):,} changes."
            )
        self._plan = [first, *shown, last]
        events = [step.moment - 1 for step in self._plan]
        super().__init__("memory", [step.sentence for step in self._plan], events)

    def _steps_of(self, beat: Beat) -> list[_Step]:
        """A step for a beat that changes a figure, and one more if a peak lies inside it."""
        inside = sorted({p.peak for p in self._prints.values() if beat.start < p.peak < beat.stop})
        steps = []
        for start, stop in pairwise([beat.start, *inside, beat.stop]):
            events = [
                e
                for e in self._log.events[start:stop]
                if e.storage is not None and e.device in self._prints
            ]
            if not events:
                continue
            device = events[0].device if stop not in inside else events[-1].device
            each, deeds = self._prints[device], []
            made, freed = (
                [e for e in events if (e.kind, e.device) == (kind, device)]
                for kind in ("alloc", "free")
            )
            if made:
                names = listed([self._holders.name(e.storage) for e in made], 2)
                deeds.append(f"allocates {size_text(sum(e.nbytes for e in made))} for {names}")
            if freed:
                names = (
                    ""
                    if made
                    else f" of {listed([self._holders.name(e.storage) for e in freed], 2)}"
                )
                deeds.append(f"frees {size_text(sum(e.nbytes for e in freed))}{names}")
            peak = ", its peak" if stop == each.peak else ""
            now = f"{device} now holds {size_text(each.allocated[stop])}{peak}."
            sentence = f"{beat.actor} {' and '.join(deeds)}. {now}"
            steps.append(_Step(stop, told(beat.head.source, sentence), beat.head.source))
        return steps

    def _refusal_step(self, refusal: Refusal) -> _Step:
        holes = [nbytes for _, nbytes, state in refusal.regions if state == "free"]
        sentence = f"{refusal.device} refuses {size_text(refusal.nbytes)}."
        if refusal.capacity and refusal.nbytes > refusal.capacity:
            sentence += f" That is more than all of its {size_text(refusal.capacity)}."
        elif holes and sum(holes) >= refusal.nbytes:
            sentence += (
                f" It has {size_text(sum(holes))} free, but in {count(len(holes), 'hole')}, and "
                f"the largest has {size_text(max(holes))}: memory is fragmented."
            )
        elif refusal.regions:
            sentence += f" Only {size_text(sum(holes))} is free: memory is exhausted."
        return _Step(refusal.at, told(refusal.source, sentence), refusal.source, refusal)

    def _last_step(self, steps: list[_Step]) -> _Step:
        end = len(self._log.events)
        if refused := [step for step in steps if step.refusal]:
            device = refused[-1].refusal.device if refused[-1].refusal else ""
            peak = size_text(self._prints[device].allocated.max())
            sentence = f"{refused[-1].sentence} Its peak is {peak}."
            return refused[-1]._replace(moment=end, sentence=sentence)
        name, each = max(self._prints.items(), key=lambda item: np.ptp(item[1].allocated))
        shares = each.shares[:, each.peak]
        where = f"at {self._log.events[each.peak - 1].source}" if each.peak else "at the start"
        largest = max(zip(shares, SHARES, strict=True), key=lambda pair: pair[0])
        sentence = f"{name} peaks at {size_text(each.allocated[each.peak])}, {where}."
        if shares[:REST].any():
            sentence += f" The largest share is {largest[1]}, with {size_text(largest[0])}."
        sentence += f" It ends with {size_text(each.allocated[-1])}."
        return _Step(end, sentence + ending(self._log), "Each device at its peak")

    def _moments_of(self, each: Footprint) -> list[int]:
        """The moment that each step shows of a device."""
        last = self._plan[-1].refusal
        return [step.moment for step in self._plan[:-1]] + [last.at if last else each.peak]

    def _peak_holders(self, each: Footprint) -> list[tuple[str, int, int]]:
        """The name, share and bytes of those that hold the peak. Namesakes are added up."""
        sizes: dict[tuple[str, int], list[int]] = {}
        for number, share in each.holders(each.peak):
            key = self._holders.name(number), share
            sizes.setdefault(key, []).append(self._log.storages[number].nbytes)
        rows = [
            (name if len(parts) == 1 else f"{len(parts)} × {name}", share, sum(parts))
            for (name, share), parts in sizes.items()
        ]
        return sorted(rows, key=lambda row: -row[2])

    def _table(self, step: int) -> list[list[str]]:
        table = [["device", "live", "reserved", *reversed(SHARES)]] if self._prints else []
        for name, each in self._prints.items():
            moment = self._moments_of(each)[step]
            sizes = each.allocated[moment], each.reserved[moment], *each.shares[::-1, moment]
            table.append([name, *map(size_text, sizes)])
        return table

    def _draw(self) -> Scene:
        if not self._prints:
            return empty_scene(self._plan[0].sentence)
        scene, top = Scene(), 46.0
        draw_code(scene, [step.place for step in self._plan])
        # The device on which most happens gets the room for the holders of its peak.
        busiest = max(
            self._prints.values(), key=lambda each: (np.ptp(each.allocated), each.device.name)
        )
        for each in self._prints.values():
            shares = 1 + int(each.shares[:REST].any(axis=1).sum())
            alone = len(self._prints) == 1
            holders = self._peak_holders(each)[: 6 if alone else 3 if each is busiest else 0]
            height = max(
                280 if alone else 104,
                20 * (shares + 2) + 12 + (20 * len(holders) + 26) * bool(holders),
            )
            self._draw_chart(scene, each, top, top + height)
            self._draw_figures(scene, each, top, holders)
            top += height + 26
            refusals = [step.refusal for step in self._plan if step.refusal]
            if each.device.regions or any(
                self._log.storages[n].address is not None for n, *_ in each.stretches
            ):
                top = self._draw_map(
                    scene, each, top, [r for r in refusals if r.device == each.device.name]
                )
        scene.height = top
        return scene

    def _draw_chart(self, scene: Scene, each: Footprint, top: float, bottom: float) -> None:
        name, end, peak = each.device.name, len(each.allocated), each.allocated[each.peak]
        used = scene.badge(16, top + 13, name, device_color(name), size=15, width=170)
        # Memory that never changes, such as a data set, would flatten all that does.
        floor = each.shares[REST].min() if each.shares[REST].min() > 0.7 * peak else 0.0
        fits = each.reserved.max() - floor <= 4 * (peak - floor)
        ceiling = max(peak, each.reserved.max() if fits else 0, floor + 1)
        note = f"peak {size_text(peak)}" + (
            f"; the axis starts at {size_text(floor)}" if floor else ""
        )
        note += "" if fits else "; reserved is above it"
        scene.text(26 + used, top + 13, note, size=15, bold=True, width=_RIGHT - 26 - used)
        top += 34

        def x_of(moment: float) -> float:
            return _LEFT + (_RIGHT - _LEFT) * moment / end

        def y_of(nbytes: float) -> float:
            return bottom - (bottom - top) * min(
                max((nbytes - floor) / max(ceiling - floor, 1), 0), 1
            )

        edges = np.unique(np.linspace(0, end, _COLUMNS + 1).round().astype(int))
        picks = [a + int(each.allocated[a:b].argmax()) for a, b in pairwise(edges)]

        def stairs(values: NDArray[np.float64]) -> list[Point]:
            levels = runs(y_of(value) for value in values[picks])
            return [(x_of(edges[i]), y) for y, span in levels for i in (span.start, span.stop)]

        walks = thinned(self._log.passes, 60, lambda walk: False)
        for walk in walks:
            x, width = x_of(walk.start + 1), x_of(walk.stop + 1) - x_of(walk.start + 1)
            scene.box(
                x,
                top,
                width,
                bottom - top,
                fill=tint(colors.GRADIENT, 0.08),
                hover="the backward pass",
            )
        stack = np.vstack([np.full(end, floor), floor + each.shares.cumsum(axis=0)])
        stack[-1] -= floor  # which is part of the rest
        for share, (title, color) in enumerate(SHARES.items()):
            if each.shares[share].any():
                outline = stairs(stack[share + 1]) + stairs(stack[share])[::-1]
                scene.polygon(outline, fill=color, hover=title)
        if fits and (each.reserved != each.allocated).any():
            scene.line(stairs(each.reserved), color=colors.INK, dashed=True, hover="reserved")
        scene.line([(_LEFT, top), (_LEFT, bottom), (_RIGHT, bottom)])
        reached = 40 + scene.text(_LEFT, bottom + 13, "time →", size=13, color=colors.MUTED) + _LEFT
        for walk in walks:
            if reached < (x := x_of((walk.start + walk.stop) / 2 + 1)) < _RIGHT - 24:
                scene.text(
                    x, bottom + 13, "backward", size=13, color=colors.GRADIENT, align="center"
                )
                reached = x + 80
        for nbytes, y in ((ceiling, top + 4), (floor, bottom - 5)):
            scene.text(
                _LEFT - 8,
                y,
                size_text(nbytes),
                size=13,
                color=colors.MUTED,
                align="right",
                width=80,
            )
        x, y = x_of(each.peak + 0.5), y_of(peak)
        scene.polygon([(x, y), (x - 6, y - 9), (x + 6, y - 9)], fill=colors.ERROR, hover="the peak")
        for moment, steps in runs(self._moments_of(each)):
            x = x_of(moment + 0.5)
            scene.line([(x, top), (x, bottom + 5)], color=colors.MARKER, thickness=6, steps=steps)
            scene.line([(x, top), (x, bottom + 5)], color=colors.INK, thickness=2, steps=steps)

    def _draw_figures(
        self, scene: Scene, each: Footprint, top: float, holders: list[tuple[str, int, int]]
    ) -> None:
        moments, y = self._moments_of(each), top + 13
        rows: list[tuple[str, str | None, NDArray[np.float64]]] = [("live", None, each.allocated)]
        rows += [
            (t, c, series)
            for (t, c), series in zip(SHARES.items(), each.shares, strict=True)
            if series.any()
        ][::-1]
        rows += [("reserved", None, each.reserved)]
        for title, color, series in rows:
            if color:
                scene.box(_PANEL, y - 7, 14, 14, fill=color, radius=3)
            elif title == "reserved":
                scene.line([(_PANEL, y), (_PANEL + 16, y)], color=colors.INK, dashed=True)
            scene.text(_PANEL + 22, y, title, bold=title == "live")
            for text, steps in runs(map(size_text, series[moments])):
                scene.text(
                    _END, y, text, bold=title == "live", align="right", width=100, steps=steps
                )
            y += 20
        if holders:
            scene.line([(_PANEL, y - 4), (_END, y - 4)], color=colors.FAINT, thickness=1)
            scene.text(_PANEL, y + 10, "Largest holders at the peak", bold=True)
        for name, share, nbytes in holders:
            y += 20
            scene.box(_PANEL, y + 3, 14, 14, fill=_COLORS[share], radius=3)
            used = scene.text(_END, y + 10, size_text(nbytes), align="right", width=100)
            scene.text(_PANEL + 22, y + 10, name, width=_END - _PANEL - 32 - used)

    def _draw_map(
        self, scene: Scene, each: Footprint, top: float, refusals: list[Refusal]
    ) -> float:
        """The address map. Returns the y of its bottom."""
        storages, moments = self._log.storages, self._moments_of(each)
        blocks = []
        for number, share, first, stop in each.stretches:
            steps = list(
                range(*(bisect_left(moments, m, hi=self.steps - 1) for m in (first, stop)))
            )
            steps += [self.steps - 1] * (first <= moments[-1] < stop)
            if steps and (address := storages[number].address) is not None:
                blocks.append(
                    (address, storages[number].nbytes, share, steps, self._holders.name(number))
                )
        known = {
            storage.address
            for storage in storages
            if storage.born is None and storage.device == each.device.name
        }
        blocks += [
            (address, nbytes, REST, list(range(self.steps)), "older than the recording")
            for address, nbytes, state in each.device.regions[:_MOST_BLOCKS]
            if state == "used" and address not in known
        ]
        span = max(
            [
                1,
                *(address + nbytes for address, nbytes, *_ in blocks),
                *(r.capacity or 0 for r in refusals),
            ]
        )
        if (each.device.capacity or 0) <= 4 * span:
            span = max(span, each.device.capacity or 0)

        def x_of(address: float) -> float:
            return _LEFT + (_END - _LEFT) * min(address / span, 1)

        y = top + 22
        title = f"Addresses 0 to {size_text(span)} of {each.device.name}"
        if (each.device.capacity or 0) > span:
            title += f", which has {size_text(each.device.capacity or 0)}"
        if len(blocks) > _MOST_BLOCKS:
            title += ". The smallest blocks are left out"
        scene.text(_LEFT, top + 8, title, size=13, color=colors.MUTED, width=_END - _LEFT)
        scene.box(
            _LEFT,
            y,
            _END - _LEFT,
            30,
            fill=colors.PAPER,
            edge=colors.MUTED,
            thickness=1,
            hover="free",
        )
        for address, nbytes, share, steps, name in sorted(blocks, key=lambda b: -b[1])[
            :_MOST_BLOCKS
        ]:
            x, width = x_of(address), x_of(address + nbytes) - x_of(address)
            hover = f"{name}: {nbytes:,} bytes at address {address:,}"
            scene.box(
                x,
                y,
                width,
                30,
                fill=tint(_COLORS[share], 0.4),
                edge=_COLORS[share],
                thickness=1,
                steps=steps,
                hover=hover,
            )
            if width > min(measure(name, 13) + 8, 70):
                scene.text(
                    x + width / 2,
                    y + 15,
                    name,
                    size=13,
                    align="center",
                    width=width - 8,
                    steps=steps,
                )
        for index, step in enumerate(self._plan):
            if step.refusal in refusals and step.refusal:
                _draw_refusal(scene, step.refusal, index, x_of, y)
        return y + 40 + 30 * bool(refusals)


def _draw_refusal(
    scene: Scene, refusal: Refusal, step: int, x_of: Callable[[float], float], y: float
) -> None:
    holes = sorted((r for r in refusal.regions if r[2] != "used"), key=lambda region: -region[1])
    for address, nbytes, state in holes[:40]:
        x, width, text = (
            x_of(address),
            x_of(address + nbytes) - x_of(address),
            f"{size_text(nbytes)} {state}",
        )
        fill = colors.MARKER if state == "free" else colors.FAINT
        scene.box(x, y + 1, width, 28, fill=fill, steps=step, hover=text)
        for label in (text, size_text(nbytes)):
            if measure(label, 13) + 6 < width:
                scene.text(x + width / 2, y + 15, label, size=13, align="center", steps=step)
                break
    width = max(x_of(refusal.nbytes) - _LEFT, 2)
    x = min(x_of(holes[0][0]) if holes else _LEFT, _END - width)
    scene.box(
        x,
        y + 36,
        width,
        24,
        fill=tint(colors.ERROR, 0.2),
        edge=colors.ERROR,
        thickness=2,
        dashed=True,
        steps=step,
    )
    text = f"refused: {size_text(refusal.nbytes)}"
    if refusal.capacity and refusal.nbytes > refusal.capacity:
        text += f", which is {refusal.nbytes / refusal.capacity:,.3g} times this strip"
    needed = measure(text, bold=True) + 16
    left = (
        x + (width - needed) / 2
        if needed < width
        else x + width
        if x + width + needed < _END
        else x - needed
    )
    scene.text(max(left, 0) + 8, y + 48, text, bold=True, color=colors.ERROR, width=800, steps=step)
