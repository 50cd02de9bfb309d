"""The conversions of a recording, their totals line by line, and the waste among them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from edutensor.core.array import is_contiguous
from edutensor.recording.log import ArrayInfo, Event, Log, Source
from edutensor.recording.units import size_text
from edutensor.viz.captions.storage_labels import is_autocast
from edutensor.viz.conversions_view.underflow import underflows

KINDS = ("transfer", "autocast", "cast", "compaction", "copy", "layout change", "share")
UNDERFLOW = "Underflow"

_IMPORTS = ("from_numpy", "from_dlpack", "from_blob")
_EXPORTS = ("numpy", "to_dlpack")
_LAYOUTS = ("to_sparse", "to_sparse_csr", "to_dense", "coalesce")
_AVOIDABLE = ("item", "tolist", "print", "to", "synchronize", "mask", "index", "construction")
_HOST_WORK = ("index check", "mask", "sorting", "random numbers", "repeated indices")
"""Causes of copies that the library makes for itself. Their data is not the program's to move."""
_BITS = {"float16": 16, "bfloat16": 16, "float32": 32, "float64": 64}
_NUMBER = 8  # bytes. Two single numbers are often equal by chance.
_FEW_NUMBERS = 64  # bytes
_LOOP = 3  # this many waits at one place count as a loop


class ConversionEvent(NamedTuple):
    """Values in one form, and then in another. In a share, another library owns one side."""

    position: int
    event: Event
    kind: str
    before: ArrayInfo | None
    after: ArrayInfo | None

    @property
    def nbytes(self) -> int:
        """The bytes that were written."""
        return 0 if self.kind == "share" else self.event.nbytes

    @property
    def cause(self) -> str:
        return self.event.cause or self.event.name


def conversions_of(log: Log) -> Iterator[ConversionEvent]:
    """Every conversion, in order."""
    copied = set()  # the ops in which values were copied, and so not shared
    for event in log.events:
        if event.kind in ("kernel", "copy"):
            copied.add(event.parent)
    for index, event in enumerate(log.events):
        if event.error:
            continue
        if event.kind in ("copy", "cast"):
            kind = "transfer" if event.kind == "copy" else _kind_of_cast(log, event)
            yield ConversionEvent(index, event, kind, event.reads[0], event.writes)
        elif event.kind == "kernel" and event.name == "copy" and event.reads:
            parent = event if event.parent is None else log.events[event.parent]
            is_listed = parent.kind == "cast" or parent.name in _LAYOUTS
            if event.cause not in ("", "write") and not is_listed:
                read = event.reads[0]
                is_compact = read.storage is None or is_contiguous(read.shape, read.strides)
                kind = "copy" if is_compact else "compaction"
                yield ConversionEvent(index, event, kind, read, event.writes)
        elif event.kind == "op":
            before, after = (
                log.tensors[x[0]] if x else None for x in (event.inputs, event.outputs)
            )
            if event.name in _LAYOUTS and before and after:
                yield ConversionEvent(index, event, "layout change", before, after)
            elif event.name in _IMPORTS + _EXPORTS and index not in copied and (before or after):
                yield ConversionEvent(index, event, "share", before, after)


def _kind_of_cast(log: Log, cast: Event) -> str:
    """Autocast's own casts, and those that carry their gradients back, are a kind by themselves."""
    forward = None if cast.parent is None else log.events[cast.parent].forward
    is_way_back = forward is not None and is_autocast(log.events[forward])
    return "autocast" if is_way_back or cast.cause == "autocast" else "cast"


@dataclass
class Line:
    """The totals of one line of the program."""

    source: Source
    counts: Counter[str] = field(default_factory=Counter)
    nbytes: Counter[str] = field(default_factory=Counter)


def line_of(source: Source) -> tuple[str, int]:
    return source.file, source.line


def totals_by_line(log: Log, conversions: list[ConversionEvent]) -> list[Line]:
    """Each line that converted or waited, in the order in which they first did."""
    entries = [(each.position, each.event.source, each.kind, each.nbytes) for each in conversions]
    entries += [(i, e.source, "wait", 0) for i, e in enumerate(log.events) if e.kind == "sync"]
    lines: dict[tuple[str, int], Line] = {}
    for _, source, kind, nbytes in sorted(entries, key=lambda entry: entry[0]):
        line = lines.setdefault(line_of(source), Line(source))
        line.counts[kind] += 1
        line.nbytes[kind] += nbytes
    return list(lines.values())


class Waste(NamedTuple):
    """Something that a line need not do, and the way to avoid it."""

    source: Source
    title: str
    finding: str
    fix: str


def waste_in(log: Log) -> list[Waste]:
    """Repeated uploads, round trips, waits in loops, unintended promotions, and lost gradients."""
    # Gradients have to cross back.
    backward = bytearray(len(log.events))
    for walk in log.passes[:10_000]:
        backward[walk.start : walk.stop] = b"\1" * (walk.stop - walk.start)
    copies = [e for i, e in enumerate(log.events) if e.kind == "copy" and not backward[i]]
    return [
        *_underflows(log),
        *_repeats(log, [e for e in copies if e.cause not in _HOST_WORK]),
        *_round_trips(log, backward),
        *_waits(log),
        *_widenings(log),
    ]


def _identity(array: ArrayInfo) -> Hashable:
    return array.storage, array.version, array.offset, array.shape


def _repeats(log: Log, copies: list[Event]) -> Iterator[Waste]:
    changed = {tensor.storage for tensor in log.tensors if tensor.previous is not None}
    seen, again, contents = set(), defaultdict(list), defaultdict(set)
    for event in copies:
        contents[event.source].add(event.checksum)
    for event in copies:
        if event.device == "cpu" or (event.checksum is None and event.reads[0].storage is None):
            continue
        # Two layers' biases may both be zeros, so equal bytes count only outside `Module.to`.
        by_bytes = event.checksum is not None and event.cause != "Module.to"
        # Labels are few, so among a line's many small values some are equal by chance.
        if by_bytes and event.nbytes <= _FEW_NUMBERS and len(contents[event.source]) > 1:
            if event.reads[0].storage is None:
                continue
            by_bytes = False
        data = event.checksum if by_bytes else _identity(event.reads[0])
        key = event.source, event.device, event.nbytes, data
        if key in seen:
            again[line_of(event.source), event.device].append(event)
        seen.add(key)
    for (_, device), events in again.items():
        times = "once more" if len(events) == 1 else f"{len(events):,} more times"
        finding = f"sends data to {device} that it has sent before, {times} ({_size(events)})."
        fix = "Move it once, before the loop."
        if any(event.writes and event.writes.storage in changed for event in events):
            fix = f"The copy is changed in place, so make or clone it on {device}."
        yield Waste(events[0].source, "Repeated upload", finding, fix)


def _round_trips(log: Log, backward: bytearray) -> Iterator[Waste]:
    """Data that returns to a device: untouched, or by way of the host."""
    untouched: dict[Hashable, str] = {}  # where a copy came from, by its identity or checksum
    derived: dict[int | None, str] = {}  # the device that a host storage's values came from
    trips = defaultdict(list)
    for index, event in enumerate(log.events):
        if backward[index] or not event.writes or not event.reads:
            continue
        source, target = event.reads[0], event.writes
        if event.kind != "copy":
            homes = [derived[x.storage] for x in event.reads if x.storage in derived]
            if homes and target.storage is not None:
                derived[target.storage] = homes[0]
            continue
        if event.cause in (*_HOST_WORK, "Module.to"):
            continue
        homes = [untouched.get(_identity(source), ""), derived.get(source.storage, "")]
        homes.append(untouched.get((event.checksum, event.nbytes), ""))
        is_read_out = target.storage is None  # by `item` or `print`, which make no tensor
        if event.device in homes and not is_read_out:
            trips[line_of(event.source), event.device, event.origin].append(event)
        if not is_read_out:
            untouched[_identity(target)] = event.origin or ""
        if event.device == "cpu" and event.checksum is not None and event.nbytes > _NUMBER:
            untouched[event.checksum, event.nbytes] = event.origin or ""
        if event.device == "cpu" and not is_read_out:
            derived[target.storage] = event.origin or ""
    for (_, device, origin), events in trips.items():
        finding = f"brings back to {device} what had left it for {origin} ({_size(events)})."
        fix = (
            "Keep the original, and use that." if device == "cpu" else f"Keep the work on {device}."
        )
        yield Waste(events[0].source, "Round trip", finding, fix)


def _waits(log: Log) -> Iterator[Waste]:
    syncs = (event for event in log.events if event.kind == "sync" and event.cause in _AVOIDABLE)
    waits = Counter((event.source, event.device) for event in syncs)
    for (source, device), times in waits.items():
        if times >= _LOOP:
            finding = f"makes the host wait for {device} {times:,} times."
            fix = "Gather the values on the device, and read them once."
            yield Waste(source, "Wait in a loop", finding, fix)


def _widenings(log: Log) -> Iterator[Waste]:
    casts = (event for event in log.events if event.kind == "cast" and event.cause == "promotion")
    lines = {(line_of(e.source), e.name): e.source for e in casts}
    is_mixed = any(event.cause == "autocast" for event in log.events)
    for (_, name), source in lines.items():
        narrow, _, wide = name.partition(" to ")
        if is_mixed and wide == "float32":
            continue  # as a residual connection does on purpose
        if _BITS.get(narrow, 64) < _BITS.get(wide, 0):
            growth = "quadruples" if _BITS[wide] == 4 * _BITS[narrow] else "doubles"
            finding = f"promotes {name}, which {growth} the bytes of all that follows."
            maker = "numpy" if wide == "float64" else "edutensor"
            fix = f"{maker}'s default is {wide}: make the other operand {narrow}."
            yield Waste(source, f"Hidden {wide}", finding, fix)


def _underflows(log: Log) -> Iterator[Waste]:
    """A loop finds the same again and again, so only the first is kept."""
    found: dict[Hashable, Waste] = {}
    fix = "These are too small for float16. Scale the loss with a GradScaler, or use bfloat16."
    for walk in log.passes[:10_000]:
        for subject, finding in underflows(log, walk):
            key = line_of(walk.source), subject
            found.setdefault(key, Waste(walk.source, UNDERFLOW, finding, fix))
    yield from found.values()


def _size(events: list[Event]) -> str:
    return size_text(sum(event.nbytes for event in events))
