"""The conversions of a recording, and their totals line by line."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from edutensor.core.array import is_contiguous
from edutensor.recording.log import ArrayInfo, Event, Log, Source
from edutensor.viz.analyses.waste import line_of
from edutensor.viz.captions.storage_labels import is_autocast

KINDS = ("transfer", "autocast", "cast", "compaction", "copy", "layout change", "share")

_IMPORTS = ("from_numpy", "from_dlpack", "from_blob")
_EXPORTS = ("numpy", "to_dlpack")
_LAYOUTS = ("to_sparse", "to_sparse_csr", "to_dense", "coalesce")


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
