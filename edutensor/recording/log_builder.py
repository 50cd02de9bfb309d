"""Turns a recorder's notes into a `Log`. This is the slow half, so it runs on demand."""

from collections import Counter, defaultdict
from itertools import chain
from types import CodeType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.recording import log, sites
from edutensor.recording.recorder import Recorder
from edutensor.recording.snapshots import Snapshot
from edutensor.recording.tensor_table import Entry
from edutensor.registry import Device, host
from edutensor.registry.handle import opened_devices

_EXAMPLES = 6
_PLAIN = (
    *("kind", "name", "cause", "parent", "call", "error", "inputs", "outputs", "arguments"),
    *("tracked", "cut", "forward", "blocking", "checksum", "allocated"),
)


def build_log(recorder: Recorder) -> log.Log:
    """The log of all that a recorder has noted so far."""
    builder = _LogBuilder(recorder, {})
    built = builder.whole()  # only now is it known which devices take part
    renamed = _older_namesakes(list(builder.devices), [*recorder.devices, *opened_devices()])
    return _LogBuilder(recorder, renamed).whole() if renamed else built


def _older_namesakes(devices: list[Device], by_age: list[Device]) -> dict[Device, str]:
    """Registering a name again makes a second device of that name. The newest keeps the name."""
    ranks = {device: rank for rank, device in enumerate(dict.fromkeys(by_age))}
    newer, names = Counter[str](), {}
    for device in sorted(devices, key=lambda device: ranks.get(device, -1), reverse=True):
        if count := newer[str(device)]:
            names[device] = f"{device} (older)" if count == 1 else f"{device} (older {count})"
        newer[str(device)] += 1
    return names


class _LogBuilder:
    def __init__(self, recorder: Recorder, renamed: dict[Device, str]) -> None:
        self.recorder = recorder
        self.notes = recorder.events[: recorder.limit]
        self.count = len(self.notes)
        self.texts = recorder.locator.texts() if recorder.texts is None else recorder.texts
        self.unread = recorder.reader.incomplete() if recorder.reader else set()
        self.devices = dict(renamed)
        tables = (self.notes, recorder.calls, recorder.passes, recorder.moves, recorder.refusals)
        entries_with_sites = chain(*tables, recorder.accesses)
        self.scripts = sites.short_names(x["site"].code.co_filename for x in entries_with_sites)
        self.spans: dict[int, list[tuple[int, int, int, int]]] = {}
        self.sources: dict[tuple[int, int], log.Source] = {}
        self.programs: dict[str, int] = {}
        self.arrays: dict[tuple[Any, ...], log.ArrayInfo] = {}
        self.reserved: dict[str, int] = {}
        entries = dict(recorder.table.storages)
        self.numbers = {serial: number for number, serial in enumerate(entries)}
        self.storages = [self.storage(entry) for entry in entries.values()]
        self.tensors = [self.tensor(entry) for entry in recorder.table.tensors[:]]
        self.calls = [
            log.Call("module", x["name"], x["path"], x["parent"], self.source(x["site"]))
            for x in recorder.calls
        ]
        ops = Counter(note["site"].call for note in self.notes if note["kind"] == "op")
        self.composites = {call for call, count in ops.items() if count > 1 and call >= 0}
        self.functions: dict[int, int] = {}
        spans = (
            span for note in self.notes for w, span in note.get("activities", ()) if w.simulated
        )
        self.simulation_began = min((span.issued for span in spans), default=0.0)

    def whole(self) -> log.Log:
        recorder = self.recorder
        events = tuple(map(self.event, self.notes))
        passes = tuple(self.backward_pass(x) for x in recorder.passes if x["start"] <= self.count)
        moves = tuple(self.move(x) for x in recorder.moves if x["stop"] <= self.count)
        refusals = tuple(self.refusal(x) for x in recorder.refusals if x["at"] <= self.count)
        accesses = tuple(
            log.Access(x["at"], self.source(x["site"]), x["name"], x["tensors"])
            for x in recorder.accesses
            if x["at"] <= self.count
        )
        return log.Log(
            events=events,
            tensors=tuple(self.tensors),
            storages=tuple(self.storages),
            devices=self.device_table(events),
            calls=tuple(self.calls),
            saved=tuple(self.saved(x) for x in recorder.saved if (x["op"] or 0) < self.count),
            passes=passes,
            moves=moves,
            refusals=refusals,
            listings=self.listings(),
            programs=tuple(self.programs),
            values=recorder.reader is not None,
            truncated=recorder.truncated,
            error=recorder.error,
            accesses=accesses,
        )

    def moment(self, moment: int | None) -> int | None:
        return None if moment is None else min(moment, self.count)

    def device(self, device: Device) -> str:
        name = self.devices.get(device) or self.devices.setdefault(device, str(device))
        if name not in self.reserved:
            self.reserved[name] = self.recorder.devices.get(device, {}).get("reserved", 0)
        return name

    def device_table(self, events: tuple[log.Event, ...]) -> tuple[log.DeviceInfo, ...]:
        table = {}
        for device, name in self.devices.items():
            facts = dict(self.recorder.devices.get(device, {}))
            if "allocated" not in facts:  # it had no name at the start: not yet, or no longer
                facts["allocated"] = self.allocated_before(events, name)
            facts["regions"] = _regions(facts.get("regions"))
            facts.setdefault("reserved_at_end", self.reserved.get(name, 0))
            facts.setdefault("capacity", device._capacity)  # the recording is still running
            about = device.backend.description
            table[name] = log.DeviceInfo(name, about.kind, about.name, **facts)
        return tuple(sorted(table.values(), key=lambda d: (d.name != "cpu", d.name)))

    def allocated_before(self, events: tuple[log.Event, ...], device: str) -> int:
        for event in events:
            if event.device == device and event.storage is not None:
                counted = 0 if self.storages[event.storage].imported else event.nbytes
                return event.allocated + (counted if event.kind == "free" else -counted)
        return 0

    def source(self, site: sites.Site) -> log.Source:
        key = id(site.code), site.instruction
        if key not in self.sources:
            self.sources[key] = self.place(site.code, site.instruction)
        return self.sources[key]

    def place(self, code: CodeType, instruction: int) -> log.Source:
        if id(code) not in self.spans:
            self.spans[id(code)] = sites.spans(code)
        line, last, start, stop = self.spans[id(code)][instruction // 2]
        file, lines = code.co_filename, self.texts.get(code.co_filename, [])
        text, last_text = ("".join(lines[n - 1 : n]) for n in (line, last))
        columns = sites.characters(text, start), sites.characters(last_text, stop)
        return log.Source(file, line, last, *columns, text.strip(), self.scripts[file])

    def listings(self) -> tuple[log.Listing, ...]:
        stretches = defaultdict(set)
        for source in self.sources.values():
            if self.texts.get(source.file):
                stretches[source.file].add((source.line, source.end_line))
        return tuple(
            log.Listing(file, sites.excerpt(self.texts[file], recorded))
            for file, recorded in stretches.items()
        )

    def fields(self, state: tuple[Any, ...]) -> tuple[Any, ...]:
        device, dtype, shape, strides, offset, serial, version = state
        shape, strides = tuple(map(int, shape)), tuple(map(int, strides))
        storage = self.numbers.get(serial)
        return self.device(device), dtype, shape, strides, int(offset), storage, version

    def array(self, state: tuple[Any, ...]) -> log.ArrayInfo:
        if state not in self.arrays:
            self.arrays[state] = log.ArrayInfo(*self.fields(state))
        return self.arrays[state]

    def storage(self, entry: Entry) -> log.StorageInfo:
        changes: Entry = {key: self.moment(entry.get(key)) for key in ("born", "died")}
        changes |= {"device": self.device(entry["device"]), "nbytes": int(entry["nbytes"])}
        return log.StorageInfo(**entry | changes)

    def tensor(self, entry: Entry) -> log.TensorInfo:
        fields: Entry = entry | {key: self.moment(entry.get(key)) for key in ("born", "died")}
        if (values := self.elements(entry.get("values"))) is not None:
            fields["values"] = tuple(values.tolist())
        else:
            fields["values"] = None
        if large := entry.get("statistics"):
            fields["statistics"] = None if large in self.unread else large.boil_down()
        if (entry["maker"] or 0) >= self.count:
            fields["maker"] = None
        return log.TensorInfo(*self.fields(fields.pop("state")), **fields)

    def elements(self, snapshot: Snapshot | NDArray[Any] | None) -> NDArray[Any] | None:
        if isinstance(snapshot, np.ndarray):
            return snapshot
        return None if snapshot is None or snapshot in self.unread else snapshot.elements()

    def event(self, note: Entry) -> log.Event:
        site, began = note["site"], self.recorder.began
        fields: Entry = {key: note[key] for key in _PLAIN if key in note}
        fields["start"] = note["start"] - began
        fields["end"] = note["end"] - began if "end" in note else fields["start"]
        if site.call in self.composites:
            if site.call not in self.functions:
                self.functions[site.call] = len(self.calls)
                self.calls.append(
                    log.Call("function", site.function, "", note["call"], self.source(site))
                )
            fields["call"] = self.functions[site.call]
        device, nbytes = self.device(note["device"]) if "device" in note else "", 0
        if "storage" in note:
            number = fields["storage"] = self.numbers[note["storage"]]
            storage = self.storages[number]
            device, nbytes, fields["name"] = storage.device, storage.nbytes, storage.name
            self.reserved[device] = note.get("reserved", self.reserved[device])
            fields["reserved"] = self.reserved[device]
        elif "writes" in note:
            fields["reads"] = tuple(map(self.array, note["reads"]))
            out = fields["writes"] = self.array(note["writes"])
            device, nbytes = out.device, out.nbytes
        elif "contributions" in note:
            fields["contributions"] = sent = _contributions(note["contributions"])
            nbytes = sum(self.tensors[each.gradient].nbytes for each in sent)
        elif note["kind"] == "op":
            outputs = [self.tensors[number] for number in note.get("outputs", ())]
            known = outputs or [self.tensors[number] for number in note["inputs"]]
            device = known[0].device if known else self.device(host())
            parts = [self.tensors[number] for x in outputs for _, number in x.parts]
            nbytes = sum(x.nbytes for x in outputs + parts if not x.parts)
        if "origin" in note:
            fields["origin"] = self.device(note["origin"])
        if "sample" in note:
            before, after = map(self.elements, note["sample"])
            if before is not None and after is not None:
                fields["sample"] = _compared(before, after)
        fields["activities"] = tuple(
            self.activity(
                work, span, fields.get("origin") if work.name == "download" else None, device
            )
            for work, span in note.get("activities", ())
        )
        source = self.source(site)
        return log.Event(
            device=device, nbytes=nbytes, source=source, function=site.function, **fields
        )

    def activity(self, work: Any, span: Any, origin: str | None, device: str) -> log.Activity:
        began = self.simulation_began if work.simulated else self.recorder.began
        issued, start, end = (float(time - began) for time in span)
        program = self.programs.setdefault(work.source, len(self.programs)) if work.source else None
        place = origin or device
        return log.Activity(
            work.kind, work.name, place, issued, start, end, work.simulated, program
        )

    def saved(self, entry: Entry) -> log.SavedValue:
        op, tensor, storage = entry["op"], entry["tensor"], self.numbers[entry["state"][5]]
        if tensor is None and op is not None:  # an op inside this one saved it
            own = (*self.notes[op]["inputs"], *self.notes[op].get("outputs", ()))
            states = self.recorder.table.tensors
            tensor = next((x for x in own if states[x]["state"] == entry["state"]), None)
        return log.SavedValue(op, storage, tensor, self.moment(entry.get("released")))

    def backward_pass(self, entry: Entry) -> log.BackwardPass:
        stop, source = min(entry.get("stop", self.count), self.count), self.source(entry["site"])
        seeds = _contributions(entry["seeds"])
        return log.BackwardPass(entry["start"], stop, source, seeds, tuple(entry["stored"]))

    def move(self, entry: Entry) -> log.Move:
        when, source = (entry["start"], entry["stop"]), self.source(entry["site"])
        ends = self.array(entry["before"]), self.array(entry["after"])
        return log.Move(*when, source, entry["path"], entry["role"], *ends)

    def refusal(self, entry: Entry) -> log.Refusal:
        source, device = self.source(entry["site"]), self.device(entry["device"])
        sizes = int(entry["nbytes"]), entry["capacity"]
        return log.Refusal(entry["at"], source, device, *sizes, _regions(entry["regions"]))


def _regions(regions: Any) -> log.Regions:
    return tuple((int(address), int(nbytes), state) for address, nbytes, state in regions or ())


def _contributions(notes: list[tuple[int, int, int, int]]) -> tuple[log.Contribution, ...]:
    return tuple(log.Contribution(*note) for note in notes)


def _compared(before: NDArray[Any], after: NDArray[Any]) -> log.CastSample:
    """Count the values that a cast changed, and pick the most telling."""
    # As Python's numbers, since no dtype of numpy's holds both every int64 and every float64.
    pairs = list(zip(before.tolist(), after.tolist(), strict=True))
    with np.errstate(all="ignore"):
        changed = (before.astype(object) != after.astype(object)) & ~(
            np.isnan(before) & np.isnan(after)
        )
        old, new = before.astype(np.float64), after.astype(np.float64)
        if after.dtype.kind == "f":
            overflowed = np.isinf(new) & np.isfinite(old)
        elif after.dtype.kind == "b":
            overflowed = np.zeros_like(changed)
        else:
            limits = np.iinfo(after.dtype)
            overflowed = changed & ~((np.trunc(old) >= limits.min) & (old < limits.max + 1))
        vanished = changed & ~overflowed & (new == 0)
        error = np.nan_to_num(np.abs(new - old) / np.abs(old)) * changed
    # The worst of each kind first, so that a thousand overflows don't hide the one that vanished.
    rounded = changed & ~overflowed & ~vanished
    order = np.argsort(-error, kind="stable")
    kinds = [order[kind[order]].tolist() for kind in (overflowed, vanished, rounded)]
    ranked = sorted(
        (rank, k, i) for k, kind in enumerate(kinds) for rank, i in enumerate(kind[:64])
    )
    picks = [i for *_, i in ranked] + np.flatnonzero(~changed)[:64].tolist()
    examples = list({repr(pairs[i]): pairs[i] for i in picks}.values())[:_EXAMPLES]
    counts = int(rounded.sum()), int(overflowed.sum()), int(vanished.sum())
    return log.CastSample(len(pairs), *counts, tuple(examples))
