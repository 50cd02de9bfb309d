"""The totals of a recording, as numbers and as a short table."""

from collections import Counter
from dataclasses import dataclass

from edutensor.recording.log import Log
from edutensor.recording.units import count, size_text, table_text


@dataclass(frozen=True)
class Totals:
    """Counts of events by device and kind, their bytes, and each device's peak."""

    events: Counter[tuple[str, str]]
    nbytes: Counter[tuple[str, str]]
    peaks: dict[str, int]
    """The most that was allocated during the recording, with what was there before it."""
    bases: dict[str, int]
    """What was there before it, less the workspace that its replays used, which is their cost."""


def totals(log: Log) -> Totals:
    """Add a recording up. A copy counts for the device that receives it."""
    starts = {device.name: device.allocated for device in log.devices}
    found = Totals(Counter(), Counter(), starts, dict(starts))
    for storage in log.storages:
        if storage.role == "workspace" and storage.born is None:
            found.bases[storage.device] -= storage.nbytes
    for event in log.events:
        found.events[event.device, event.kind] += 1
        found.nbytes[event.device, event.kind] += event.nbytes
        if event.kind == "alloc":
            found.peaks[event.device] = max(found.peaks[event.device], event.allocated)
    return found


class Summary(str):
    """Text that shows as itself when it is a cell's last expression."""

    def __repr__(self) -> str:
        return str(self)


def summarize(log: Log) -> Summary:
    """A row for each device that did something, and how the recording ended if it ended early."""
    found = totals(log)
    kinds = "op", "grad", "kernel", "cast", "sync", "alloc", "free", "copy"
    rows = [["device", *kinds[:-1], "copy in", "bytes in", "peak above start"]]
    for device in log.devices:
        counts = [found.events[device.name, kind] for kind in kinds]
        rise = found.peaks[device.name] - found.bases[device.name]
        sizes = found.nbytes[device.name, "copy"], rise
        if any(counts):
            rows.append([device.name, *(f"{n:,}" for n in counts), *map(size_text, sizes)])
    lines = [f"A recording of {count(len(log.events), 'event')}"]
    if log.events:
        lines.append(table_text(rows))
    if log.truncated:
        lines.append("It reached its limit, and holds nothing of what came after.")
    if log.error:
        lines.append(f"It ended with {log.error}")
    return Summary("\n".join(lines))
