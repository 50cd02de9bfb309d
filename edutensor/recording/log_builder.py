"""Turns a recorder's notes into a `Log`. This is the slow half, so it runs on demand.

A note holds the keyword arguments of one of `log`'s classes, as raw values. The annotation of each
field says how its value is converted, so a new field needs no code here.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import Any, TypeVar, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from edutensor.plugin import is_float
from edutensor.recording import log, sites
from edutensor.recording.excerpts import trimmed
from edutensor.recording.module_table import arrange, joined
from edutensor.recording.recorder import Recorder
from edutensor.recording.snapshots import Snapshot
from edutensor.recording.tensor_table import Entry
from edutensor.registry import Device, host
from edutensor.registry.handle import opened_devices

T = TypeVar("T")
_EXAMPLES = 6


def build_log(recorder: Recorder) -> log.Log:
    """The log of all that a recorder has noted so far."""
    builder = _LogBuilder(recorder, {})
    built = builder.whole()  # only now is it known which devices take part
    renamed = _older_namesakes(list(builder.devices), [*recorder.devices, *opened_devices()])
    return trimmed(_LogBuilder(recorder, renamed).whole() if renamed else built)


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
        self.texts, self.file_of = recorder.locator.texts, recorder.locator.file_of
        self.unread = recorder.reader.incomplete() if recorder.reader else set()
        self.devices = dict(renamed)
        tables = (self.notes, recorder.calls, recorder.passes, recorder.moves, recorder.refusals)
        entries = chain(*tables, recorder.accesses)
        self.scripts = sites.short_names(self.file_of(x["source"].code) for x in entries)
        self.spans: dict[int, list[tuple[int, int, int, int]]] = {}
        self.sources: dict[tuple[int, int], log.Source] = {}
        self.programs: dict[str, int] = {}
        self.arrays: dict[tuple[Any, ...], log.ArrayInfo] = {}
        self.reserved: dict[str, int] = {}
        storages = dict(recorder.table.storages)
        self.numbers = {serial: number for number, serial in enumerate(storages)}
        nested = {x.get("module", -1) for x in recorder.calls if x["parent"] is not None}
        modules = recorder.table.modules.notes
        self.modules, self.places = arrange(modules, self.used_modules(), nested)
        self.storages = [self.build(log.StorageInfo, self.named(x)) for x in storages.values()]
        self.tensors = [self.tensor(entry) for entry in recorder.table.tensors[:]]
        self.calls = [self.build(log.Call, x | {"path": self.path(x)}) for x in recorder.calls]
        ops = Counter(note["source"].call for note in self.notes if note["kind"] == "op")
        self.composites = {call for call, count in ops.items() if count > 1 and call >= 0}
        self.functions: dict[int, int] = {}
        work = chain.from_iterable(note.get("activities", ()) for note in self.notes)
        self.simulation_began = min((span.issued for w, span in work if w.simulated), default=0.0)

    def whole(self) -> log.Log:
        recorder, count = self.recorder, self.count
        events = tuple(map(self.event, self.notes))
        notes = {
            "passes": [{"stop": count} | x for x in recorder.passes if x["start"] <= count],
            "moves": [x for x in recorder.moves if x["stop"] <= count],
            "refusals": [x for x in recorder.refusals if x["at"] <= count],
            "accesses": [x for x in recorder.accesses if x["at"] <= count],
        }
        return log.Log(
            **self.fields(log.Log, notes),
            events=events,
            tensors=tuple(self.tensors),
            storages=tuple(self.storages),
            devices=self.device_table(events),
            calls=tuple(self.calls),
            saved=tuple(self.saved(x) for x in recorder.saved if (x["op"] or 0) < count),
            listings=tuple(log.Listing(x, tuple(self.texts.get(x, ()))) for x in self.scripts),
            modules=tuple(self.modules),
            programs=tuple(self.programs),
            values=recorder.reader is not None,
            truncated=recorder.truncated,
            error=recorder.error,
        )

    def used_modules(self) -> dict[int, None]:
        """The modules that ran, and those whose memory an op, a kernel or a copy read."""
        table = self.recorder.table
        if not table.modules.notes:
            return {}
        states = [table.tensors[x]["state"] for note in self.notes for x in note.get("inputs", ())]
        states += [x for note in self.notes for x in note.get("reads", ())]
        read = (table.storages[x] for x in dict.fromkeys(x[5] for x in states) if x is not None)
        return dict.fromkeys(x["module"] for x in chain(self.recorder.calls, read) if "module" in x)

    def path(self, note: Entry) -> str:
        return self.modules[self.places[note["module"]]].path if "module" in note else ""

    def named(self, note: Entry) -> Entry:
        """A copy of a tensor's or a storage's note, with its module's path before its name."""
        return note | ({"name": joined(self.path(note), note["name"])} if "module" in note else {})

    def fields(self, kind: type, note: Entry | tuple[Any, ...]) -> Entry:
        """A note's values, converted. A tuple lists them in the order of the class's fields."""
        converters = _converters(kind)
        fields = dict(note if isinstance(note, dict) else zip(converters, note, strict=False))
        for name, value in fields.items():
            if (convert := converters[name]) and value is not None:
                fields[name] = convert(self, value)
        return fields

    def build(self, kind: type[T], note: Entry | tuple[Any, ...]) -> T:
        return kind(**self.fields(kind, note))

    def device(self, device: Device) -> str:
        name = self.devices.get(device) or self.devices.setdefault(device, str(device))
        if name not in self.reserved:
            self.reserved[name] = self.recorder.devices.get(device, {}).get("reserved", 0)
        return name

    def device_table(self, events: tuple[log.Event, ...]) -> tuple[log.DeviceInfo, ...]:
        table = []
        for device, name in self.devices.items():
            about = device.backend.description
            note: Entry = {"name": name, "kind": about.kind, "description": about.name}
            # The recorder notes these two at the end, which may not have come yet.
            note |= {"reserved_at_end": self.reserved.get(name, 0), "capacity": device._capacity}
            note |= self.recorder.devices.get(device, {})
            if "allocated" not in note:  # it was not registered when the recording began
                note["allocated"] = self.allocated_before(events, name)
            table.append(self.build(log.DeviceInfo, note))
        return tuple(sorted(table, key=lambda d: (d.name != "cpu", d.name)))

    def allocated_before(self, events: tuple[log.Event, ...], device: str) -> int:
        for event in events:
            if event.device == device and event.storage is not None:
                counted = 0 if self.storages[event.storage].imported else event.nbytes
                return event.allocated + (counted if event.kind == "free" else -counted)
        return 0

    def source(self, site: sites.Site) -> log.Source:
        code, key = site.code, (id(site.code), site.instruction)
        if key not in self.sources:
            if id(code) not in self.spans:
                self.spans[id(code)] = sites.spans(code)
            line, last, start, stop = self.spans[id(code)][site.instruction // 2]
            lines = self.texts.get(file := self.file_of(code), [])
            text, last_text = ("".join(lines[n - 1 : n]) for n in (line, last))
            columns = sites.characters(text, start), sites.characters(last_text, stop)
            self.sources[key] = log.Source(file, line, last, *columns, "", self.scripts[file])
        return self.sources[key]

    def array(self, state: tuple[Any, ...]) -> log.ArrayInfo:
        if state not in self.arrays:
            self.arrays[state] = self.build(log.ArrayInfo, state)
        return self.arrays[state]

    def tensor(self, entry: Entry) -> log.TensorInfo:
        note = self.named(entry)
        if (note["maker"] or 0) >= self.count:
            note["maker"] = None
        array = self.fields(log.ArrayInfo, note.pop("state"))
        return log.TensorInfo(**array, **self.fields(log.TensorInfo, note))

    def elements(self, snapshot: Snapshot | NDArray[Any] | None) -> NDArray[Any] | None:
        if isinstance(snapshot, np.ndarray):
            return snapshot
        return None if snapshot is None or snapshot in self.unread else snapshot.elements()

    def values(self, snapshot: Snapshot) -> tuple[log.Number, ...] | None:
        return None if (found := self.elements(snapshot)) is None else tuple(found.tolist())

    def sample(self, snapshots: tuple[Any, Any]) -> log.CastSample | None:
        before, after = map(self.elements, snapshots)
        return None if before is None or after is None else _compared(before, after)

    def event(self, note: Entry) -> log.Event:
        """Adds the fields that follow from the others, which the recorder has no time for."""
        note, site = dict(note), note["source"]
        work, _ = note.pop("activities", ()), note.pop("work", None)
        fields = self.fields(log.Event, note)
        fields.setdefault("end", fields["start"])
        if site.call in self.composites:
            if site.call not in self.functions:
                self.functions[site.call] = len(self.calls)
                call = log.Call("function", site.function, "", note["call"], fields["source"])
                self.calls.append(call)
            fields["call"] = self.functions[site.call]
        device, nbytes = fields.pop("device", ""), 0
        if "storage" in note:
            storage = self.storages[fields["storage"]]
            device, nbytes, fields["name"] = storage.device, storage.nbytes, storage.name
            self.reserved[device] = fields["reserved"]
        elif "writes" in note:
            device, nbytes = fields["writes"].device, fields["writes"].nbytes
        elif "contributions" in note:
            nbytes = sum(self.tensors[each.gradient].nbytes for each in fields["contributions"])
        elif note["kind"] == "op":
            outputs = [self.tensors[number] for number in note.get("outputs", ())]
            known = outputs or [self.tensors[number] for number in note["inputs"]]
            device = known[0].device if known else self.device(host())
            parts = [self.tensors[number] for x in outputs for _, number in x.parts]
            nbytes = sum(x.nbytes for x in outputs + parts if not x.parts)
        origin = fields.get("origin")
        fields["activities"] = tuple(self.activity(x, span, origin, device) for x, span in work)
        return log.Event(device=device, nbytes=nbytes, function=site.function, **fields)

    def activity(self, work: Any, span: Any, origin: str | None, device: str) -> log.Activity:
        began = self.simulation_began if work.simulated else self.recorder.began
        issued, start, end = (float(time - began) for time in span)
        program = self.programs.setdefault(work.source, len(self.programs)) if work.source else None
        place = origin if origin and work.name == "download" else device
        return log.Activity(
            work.kind, work.name, place, issued, start, end, work.simulated, program
        )

    def saved(self, entry: Entry) -> log.SavedValue:
        note = dict(entry)
        op, state = note["op"], note.pop("state")
        if note["tensor"] is None and op is not None:  # an op inside this one saved it
            own = (*self.notes[op]["inputs"], *self.notes[op].get("outputs", ()))
            tensors = self.recorder.table.tensors
            note["tensor"] = next((x for x in own if tensors[x]["state"] == state), None)
        return self.build(log.SavedValue, note | {"storage": state[5]})


Convert = Callable[[_LogBuilder, Any], Any]

_BY_ANNOTATION: dict[Any, Convert] = {
    int: lambda builder, number: int(number),  # it may be one of numpy's integers
    log.Signed: lambda builder, number: int(number),
    log.Moment: lambda builder, moment: min(moment, builder.count),
    log.Seconds: lambda builder, time: time - builder.recorder.began,
    log.StorageId: lambda builder, serial: builder.numbers[serial],
    log.ModuleId: lambda builder, number: builder.places[number],
    log.Statistics: lambda builder, x: None if x in builder.unread else x.summarize(),
    log.DeviceName: _LogBuilder.device,
    log.Source: _LogBuilder.source,
    log.ArrayInfo: _LogBuilder.array,
    log.CastSample: _LogBuilder.sample,
    tuple[log.Number, ...]: _LogBuilder.values,
}


@cache
def _converters(kind: type) -> dict[str, Convert | None]:
    return {field.name: _converter(field.type) for field in dataclasses.fields(kind)}


def _converter(hint: Any) -> Convert | None:
    """What turns a raw value into one of this annotation. None if it is one already."""
    args = get_args(hint)
    if hint in _BY_ANNOTATION:
        return _BY_ANNOTATION[hint]
    if dataclasses.is_dataclass(hint):
        return lambda builder, note: builder.build(hint, note)  # type: ignore[arg-type]
    if get_origin(hint) is not tuple:
        return _converter(args[0]) if type(None) in args else None
    each = [_converter(arg) or (lambda builder, x: x) for arg in args if arg is not ...]
    if args[-1] is ...:
        return lambda builder, items: tuple([each[0](builder, x) for x in items])
    return lambda builder, items: tuple(f(builder, x) for f, x in zip(each, items, strict=True))


def _compared(before: NDArray[Any], after: NDArray[Any]) -> log.CastSample:
    """Count the values that a cast changed, and pick the most telling."""
    # As Python's numbers, since no dtype of numpy's holds both every int64 and every float64.
    pairs = list(zip(before.tolist(), after.tolist(), strict=True))
    with np.errstate(all="ignore"):
        changed = (before.astype(object) != after.astype(object)) & ~(
            np.isnan(before) & np.isnan(after)
        )
        old, new = before.astype(np.float64), after.astype(np.float64)
        if is_float(after.dtype):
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
