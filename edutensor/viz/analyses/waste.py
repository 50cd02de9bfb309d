"""Finds transfers, waits and casts that a program need not make, and gradients that it loses."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from edutensor.recording.log import ArrayInfo, Log, Source
from edutensor.recording.units import size_text
from edutensor.viz.analyses.caching import once_per_log
from edutensor.viz.analyses.stalls import stalls
from edutensor.viz.analyses.underflow import is_scaled, underflows

UNDERFLOW, UPLOAD, ROUND_TRIP, WAIT = "Underflow", "Repeated upload", "Round trip", "Wait in a loop"

_HOST_WORK = ("index check", "mask", "sorting", "random numbers", "repeated indices")
"""Causes of copies that the library makes for itself. Their data is not the program's to move."""
_BITS = {"float16": 16, "bfloat16": 16, "float32": 32, "float64": 64}
_NUMBER = 8  # bytes. Two single numbers are often equal by chance.
_FEW_NUMBERS = 64  # bytes
_SMALL_COPY = 1024  # bytes, such as a GAN's labels
_FEW_WAITS = 3  # in one step, as when one `print` shows a few results


def line_of(source: Source) -> tuple[str, int]:
    return source.file, source.line


class Waste(NamedTuple):
    """Something that a line need not do, and the way to avoid it."""

    source: Source
    title: str
    finding: str
    fix: str
    event: int
    """The first that could have been avoided."""
    is_minor: bool
    """It is cheap, or usual in a good program."""


@once_per_log
def waste_in(log: Log) -> list[Waste]:
    """Repeated uploads, round trips, waits in loops, unintended promotions, and lost gradients."""
    # Gradients have to cross back.
    backward = bytearray(len(log.events))
    for walk in log.passes[:10_000]:
        backward[walk.start : walk.stop] = b"\1" * (walk.stop - walk.start)
    copies = [i for i, e in enumerate(log.events) if e.kind == "copy" and not backward[i]]
    return [
        *_underflows(log),
        *_repeats(log, [i for i in copies if log.events[i].cause not in _HOST_WORK]),
        *_round_trips(log, backward),
        *_waits(log),
        *_widenings(log),
    ]


def _identity(array: ArrayInfo) -> Hashable:
    return array.storage, array.version, array.offset, array.shape


def _repeats(log: Log, copies: list[int]) -> Iterator[Waste]:
    if not copies:
        return
    changed = {tensor.storage for tensor in log.tensors if tensor.previous is not None}
    seen, again, contents = set(), defaultdict(list), defaultdict(set)
    for index in copies:
        contents[log.events[index].source].add(log.events[index].checksum)
    sent = defaultdict(set)
    for index in copies:
        event = log.events[index]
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
            again[line_of(event.source), event.device].append(index)
        seen.add(key)
        sent[event.source].add(data)
    for (_, device), indices in again.items():
        events = [log.events[index] for index in indices]
        times = "once more" if len(events) == 1 else f"{len(events):,} more times"
        finding = (
            f"sends data to {device} that it has sent before, {times} ({_size(log, indices)})."
        )
        fix = "Move it once, before the loop."
        if any(event.writes and event.writes.storage in changed for event in events):
            fix = f"The copy is changed in place, so make or clone it on {device}."
        # Each epoch sends the batches again, as the data may not fit on the device.
        is_minor = all(len(sent[x.source]) > 1 or x.nbytes < _SMALL_COPY for x in events)
        yield Waste(events[0].source, UPLOAD, finding, fix, indices[0], is_minor)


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
            trips[line_of(event.source), event.device, event.origin].append(index)
        if not is_read_out:
            untouched[_identity(target)] = event.origin or ""
        if event.device == "cpu" and event.checksum is not None and event.nbytes > _NUMBER:
            untouched[event.checksum, event.nbytes] = event.origin or ""
        if event.device == "cpu" and not is_read_out:
            derived[target.storage] = event.origin or ""
    for (_, device, origin), indices in trips.items():
        finding = f"brings back to {device} what had left it for {origin} ({_size(log, indices)})."
        fix = (
            "Keep the original, and use that." if device == "cpu" else f"Keep the work on {device}."
        )
        first = log.events[indices[0]]
        is_minor = device == "cpu" or first.nbytes <= _NUMBER
        yield Waste(first.source, ROUND_TRIP, finding, fix, indices[0], is_minor)


def _waits(log: Log) -> Iterator[Waste]:
    for source, device, waits, most_in_a_step in stalls(log):
        finding = f"makes the host wait for {device} {len(waits):,} times."
        fix = "Gather the values on the device, and read them once."
        is_minor = most_in_a_step <= _FEW_WAITS or log.events[waits[0]].cause == "synchronize"
        yield Waste(source, WAIT, finding, fix, waits[0], is_minor)


def _widenings(log: Log) -> Iterator[Waste]:
    lines = defaultdict(list)
    for index, event in enumerate(log.events):
        if event.kind == "cast" and event.cause == "promotion":
            lines[line_of(event.source), event.name].append(index)
    is_mixed = bool(lines) and any(event.cause == "autocast" for event in log.events)
    for (_, name), casts in lines.items():
        narrow, _, wide = name.partition(" to ")
        if is_mixed and wide == "float32":
            continue  # as a residual connection does on purpose
        if _BITS.get(narrow, 64) < _BITS.get(wide, 0):
            growth = "quadruples" if _BITS[wide] == 4 * _BITS[narrow] else "doubles"
            finding = f"promotes {name}, which {growth} the bytes of all that follows."
            maker = "numpy" if wide == "float64" else "edutensor"
            fix = f"{maker}'s default is {wide}: make the other operand {narrow}."
            is_minor = all(log.events[index].nbytes <= _NUMBER for index in casts)
            is_minor = is_minor or not _stays(log, casts[0], wide)
            source = log.events[casts[0]].source
            yield Waste(source, f"Hidden {wide}", finding, fix, casts[0], is_minor)


def _stays(log: Log, cast: int, dtype: str) -> bool:
    """Whether a call gives its result in a dtype. `layer_norm` only computes in a wider one."""
    first, results = log.events[cast], tuple[int, ...]()
    for index in range(cast if first.parent is None else first.parent, len(log.events)):
        if (event := log.events[index]).kind == "op":
            if (event.source, event.call) != (first.source, first.call):
                break
            results = event.outputs
    return any(log.tensors[tensor].dtype == dtype for tensor in results)


def _underflows(log: Log) -> Iterator[Waste]:
    """A loop finds the same again and again, so only the first is kept."""
    found: dict[Hashable, Waste] = {}
    fix = "These are too small for float16. Scale the loss with a GradScaler, or use bfloat16."
    for walk in log.passes[:10_000]:
        for subject, finding in underflows(log, walk):
            key = line_of(walk.source), subject
            if key not in found:
                is_minor = is_scaled(log, walk)
                found[key] = Waste(walk.source, UNDERFLOW, finding, fix, walk.start, is_minor)
    yield from found.values()


def _size(log: Log, events: list[int]) -> str:
    return size_text(sum(log.events[index].nbytes for index in events))
