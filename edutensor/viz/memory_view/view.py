"""Each device's bytes through the recording, stacked by what they are used for.

A step is a stretch of the program that allocates or frees, or a request that a device refused.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edutensor.recording.core import Recording
from edutensor.recording.log import Event, Refusal, Source
from edutensor.recording.units import count, size_text
from edutensor.viz.analyses.findings import Finding
from edutensor.viz.analyses.leaks import leaks
from edutensor.viz.captions.event_groups import (
    EventGroup,
    at_line,
    ending,
    group_events,
    log_of,
    subsample,
)
from edutensor.viz.captions.numerals import listed
from edutensor.viz.captions.storage_labels import StorageLabels
from edutensor.viz.memory_view.address_map import address_map
from edutensor.viz.memory_view.by_dtype import dtype_bars, saved_by_dtype, saving
from edutensor.viz.memory_view.by_module import module_bars, shares_by_module
from edutensor.viz.memory_view.chart import chart, figures
from edutensor.viz.memory_view.footprint import REST, SHARES, WORKSPACE, Footprint
from edutensor.viz.panels.frames import code_strip, empty_scene
from edutensor.viz.player import Place, View
from edutensor.viz.scene.blocks import Block, Column, Panels

_MOST_STEPS = 120
_MOST_DEVICES = 6


def memory(rec: Recording) -> View:
    """Live and reserved bytes on each device, by purpose, with the peak and its largest blocks."""
    return MemoryView(rec)


class _MemoryStep(NamedTuple):
    moment: int
    sentence: str
    place: Source | str
    refusal: Refusal | None = None


class _Change(NamedTuple):
    """Allocations and frees that may get a step. Only those that do are put into words."""

    moment: int
    group: EventGroup
    events: list[Event]


class MemoryView(View):
    """The view that `memory` returns. Its last step shows each device at its peak."""

    def __init__(self, rec: Recording) -> None:
        log = self._log = log_of(rec)
        self._labels = StorageLabels(log)
        used = {e.device for e in log.events if e.kind == "alloc"} | {
            r.device for r in log.refusals
        }
        used |= {storage.device for storage in log.storages if storage.role == "workspace"}
        used = used or {event.device for event in log.events if event.kind == "free"}
        devices = [device for device in log.devices if device.name in used][:_MOST_DEVICES]
        self._prints = {device.name: Footprint(log, device) for device in devices}
        if not devices:
            self._plan = [_MemoryStep(0, "No memory was allocated or freed.", "")]
            super().__init__("memory", [self._plan[0].sentence], [-1])
            return
        peaks = {each.peak for each in self._prints.values()}
        found: list[_Change | _MemoryStep]
        found = [change for group in group_events(log) for change in self._changes(group, peaks)]
        found += [self._refusal_step(each) for each in log.refusals if each.device in self._prints]
        found.sort(key=lambda x: x.moment)
        chosen = subsample(
            found, _MOST_STEPS, lambda x: x.moment in peaks or isinstance(x, _MemoryStep)
        )
        shown = [self._step_of(x) if isinstance(x, _Change) else x for x in chosen]
        held = [
            f"{name} holds {size_text(each.allocated[0])}" for name, each in self._prints.items()
        ]
        first = _MemoryStep(0, f"At the start, {listed(held)}.", "Before the first line")
        last = self._last_step(shown)
        if len(shown) < len(found):
            last = last._replace(
                sentence=f"{last.sentence} The steps show {len(shown)} of {len(found):,} changes."
            )
        self._plan = [first, *shown, last]
        events = [step.moment - 1 for step in self._plan]
        super().__init__("memory", [step.sentence for step in self._plan], events)

    def _changes(self, group: EventGroup, peaks: set[int]) -> Iterator[_Change]:
        """One for a group that changes a figure, and one more for each peak inside it."""
        inside = sorted(peak for peak in peaks if group.start < peak < group.stop)
        for start, stop in pairwise([group.start, *inside, group.stop]):
            events = self._log.events[start:stop]
            if own := [e for e in events if e.storage is not None and e.device in self._prints]:
                yield _Change(stop, group, own)

    def _step_of(self, change: _Change) -> _MemoryStep:
        moment, group, events = change
        devices = dict.fromkeys(event.device for event in events)
        sentence = " Also, ".join(
            self._describe(group, [e for e in events if e.device == d], moment) for d in devices
        )
        return _MemoryStep(moment, at_line(group.head.source, sentence), group.head.source)

    def _describe(self, group: EventGroup, events: list[Event], moment: int) -> str:
        """What a group's allocations and frees on one device come to."""
        device, actions = events[0].device, []
        made, freed = ([e for e in events if e.kind == kind] for kind in ("alloc", "free"))
        names = self._labels.names((e.storage for e in made or freed), 2)
        if made:
            actions.append(f"allocates {size_text(sum(e.nbytes for e in made))} for {names}")
        if freed:
            whose = "" if made else f" of {names}"
            actions.append(f"frees {size_text(sum(e.nbytes for e in freed))}{whose}")
        each = self._prints[device]
        now = size_text(each.allocated[moment]) + (", its peak" if moment == each.peak else "")
        return f"{group.subject} {' and '.join(actions)}. {device} now holds {now}."

    def _refusal_step(self, refusal: Refusal) -> _MemoryStep:
        holes = [nbytes for _, nbytes, state in refusal.regions if state == "free"]
        each = self._prints[refusal.device]
        if is_meta := each.device.kind == "meta":  # it has no addresses, so all is one hole
            holes = [(refusal.capacity or 0) - int(each.allocated[refusal.at])]
        sentence = f"{refusal.device} refuses {size_text(refusal.nbytes)}."
        if refusal.capacity and refusal.nbytes > refusal.capacity:
            sentence += f" That is more than all of its {size_text(refusal.capacity)}."
        elif holes and sum(holes) >= refusal.nbytes:
            sentence += (
                f" It has {size_text(sum(holes))} free, but in {count(len(holes), 'hole')}, and "
                f"the largest has {size_text(max(holes))}: memory is fragmented."
            )
        elif refusal.regions or is_meta:
            free = f"Only {size_text(sum(holes))}" if any(holes) else "Nothing"
            sentence += f" {free} is free: memory is exhausted."
        return _MemoryStep(refusal.at, at_line(refusal.source, sentence), refusal.source, refusal)

    def _last_step(self, steps: list[_MemoryStep]) -> _MemoryStep:
        end = len(self._log.events)
        if refused := [step for step in steps if step.refusal]:
            device = refused[-1].refusal.device if refused[-1].refusal else ""
            peak = size_text(self._prints[device].allocated.max())
            sentence = f"{refused[-1].sentence} Its peak is {peak}.{self._leaks(device)}"
            return refused[-1]._replace(moment=end, sentence=sentence)
        each = self._busiest()
        name = each.device.name
        shares = each.shares[:, each.peak]
        where = f"at {self._log.events[each.peak - 1].source}" if each.peak else "at the start"
        largest = max(zip(shares, SHARES, strict=True), key=lambda pair: pair[0])
        sentence = f"{name} peaks at {size_text(each.allocated[each.peak])}, {where}."
        if shares[:REST].any():
            sentence += f" The largest share is {largest[1]}, with {size_text(largest[0])}."
        sentence += f" It ends with {size_text(each.allocated[-1])}."
        sentence += saving(saved_by_dtype(each, self._labels))
        sentence += self._leaks(name)
        return _MemoryStep(end, sentence + ending(self._log), "Each device at its peak")

    def _leaks(self, subject: str) -> str:
        """The largest leak on each device, after a sentence about the device `subject`."""
        largest = {leak.device: leak for leak in reversed(leaks(self._log))}
        sentence = ""
        for device, leak in sorted(largest.items(), key=lambda item: (item[0] != subject, item[0])):
            where = "of that" if device == subject else f"on {device}"
            what = count(leak.results, "result") if leak.results > 1 else "a sum over a loop"
            if leak.has_graph:
                what += ", with the graph behind. Keep .item() or .detach() instead"
            keeper = f"{leak.source} ({leak.source.text})"
            sentence += (
                f" {size_text(leak.nbytes)} {where} is held by {keeper}, which keeps {what}."
            )
        return sentence

    def _locate(self, finding: Finding) -> Place:
        """The last step names each device's largest leak. Another is shown as it last grows."""
        is_named = f"held by {finding.source} (" in self._sentences[-1]
        step = self.steps - 1 if is_named else super()._locate(finding).step
        return Place(step, words=finding.subject)

    def _moments_of(self, each: Footprint) -> list[int]:
        """The moment that each step shows of a device."""
        last = self._plan[-1].refusal
        return [step.moment for step in self._plan[:-1]] + [last.at if last else each.peak]

    def _largest_at_peak(self, each: Footprint) -> list[tuple[str, int, int]]:
        """The name, share and bytes of the storages at the peak. Equal names are added up."""
        sizes: dict[tuple[str, int], list[int]] = {}
        for number, share in each.live_storages(each.peak):
            key = self._labels.name(number), share
            sizes.setdefault(key, []).append(self._log.storages[number].nbytes)
        rows = [
            (name if len(parts) == 1 else f"{len(parts)} × {name}", share, sum(parts))
            for (name, share), parts in sizes.items()
        ]
        return sorted(rows, key=lambda row: -row[2])

    def _busiest(self) -> Footprint:
        return max(self._prints.values(), key=lambda x: (np.ptp(x.allocated), x.device.name))

    def _table(self, step: int) -> list[list[str]]:
        # Most programs capture nothing, so the workspace has a column only where there is one.
        has_workspace = any(each.shares[WORKSPACE].any() for each in self._prints.values())
        columns = [n for n in reversed(range(len(SHARES))) if n != WORKSPACE or has_workspace]
        titles = [list(SHARES)[n] for n in columns]
        table = [["device", "live", "reserved", *titles]] if self._prints else []
        for name, each in self._prints.items():
            moment = self._moments_of(each)[step]
            sizes = each.allocated[moment], each.reserved[moment], *each.shares[columns, moment]
            table.append([name, *map(size_text, sizes)])
        if self._prints and step == self.steps - 1:
            for module, shares in shares_by_module(self._busiest()).items():
                parts = [size_text(shares[n]) for n in columns]
                table.append([f" {module}", size_text(sum(shares)), "", *parts])
        return table

    def _draw(self) -> Block:
        if not self._prints:
            return empty_scene(self._plan[0].sentence)
        blocks: list[Block] = [code_strip([step.place for step in self._plan])]
        # The device on which most happens gets the room for the largest blocks of its peak.
        busiest = self._busiest()
        for each in self._prints.values():
            alone = len(self._prints) == 1
            largest = self._largest_at_peak(each)[: 6 if alone else 3 if each is busiest else 0]
            moments = self._moments_of(each)
            height = 250 if alone else 170 if each is busiest else 90
            blocks.append(Panels([chart(each, moments, height), figures(each, moments, largest)]))
            if each.device.regions or any(
                self._log.storages[n].address is not None for n, *_ in each.stretches
            ):
                refusals = {
                    index: step.refusal
                    for index, step in enumerate(self._plan)
                    if step.refusal and step.refusal.device == each.device.name
                }
                blocks += address_map(each, self._labels, moments, refusals)
        if sizes := saved_by_dtype(busiest, self._labels):
            blocks += dtype_bars(sizes)
        if rows := shares_by_module(busiest):
            blocks += module_bars(busiest.device.name, rows)
        return Column(blocks)
