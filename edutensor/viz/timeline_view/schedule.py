"""Who was busy when: the host and each device's queue, as bars on a clock.

Simulated time and measured time have nothing to do with each other, so each has its own clock. On
the simulated one, the host does nothing but launch and wait.
"""

from bisect import bisect_left, bisect_right
from typing import Any, NamedTuple

from edutensor.recording.log import Activity, Log

HOST = "host"


class Bar(NamedTuple):
    """A stretch of one lane. Its kind is kernel, copy, launch, compile or wait."""

    simulated: bool
    lane: str
    kind: str
    name: str
    start: float
    end: float
    event: int

    @property
    def seconds(self) -> float:
        return self.end - self.start


def bars_of(log: Log) -> list[Bar]:
    """All the bars, in the order of their events."""
    issues = sorted(x.issued for event in log.events for x in event.activities if x.simulated)
    simulated = {device.name for device in log.devices if device.kind == "simulated"}
    bars = []
    for index, event in enumerate(log.events):
        if event.kind not in ("kernel", "copy", "sync"):
            continue
        ends = {event.device, event.origin or event.device}
        kind = "wait" if event.kind == "sync" else event.kind
        if not event.activities or not ends <= simulated | {"cpu"}:
            # With no report from a device, all that we know is how long the call took.
            own = "launch" if event.activities and kind != "wait" else kind
            start = max([event.start, *(x.end for x in event.activities if x.kind == "compile")])
            is_untimed = own == "kernel" and event.device != "cpu"
            lane = event.device if is_untimed else HOST
            bars.append(Bar(False, lane, own, event.name, start, max(start, event.end), index))
        for work in event.activities:
            if work.kind == "run":
                if work.simulated:
                    bars.append(_launch(work, issues, index))
                own = "copy" if event.kind == "copy" else "kernel"
                # A copy between two devices runs beside their kernels, so it has its own lane.
                lane = f"to {work.device}" if work.name == "peer copy" else work.device
                bars.append(Bar(work.simulated, lane, own, work.name, work.start, work.end, index))
            elif work.simulated or kind != "wait":
                bars.append(
                    Bar(work.simulated, HOST, work.kind, work.name, work.start, work.end, index)
                )
    return bars


def _launch(work: Activity, issues: list[float], index: int) -> Bar:
    """The host launches until it asks for the next thing. The last is as long as the one before."""
    at = bisect_right(issues, work.issued)
    earlier = bisect_left(issues, work.issued) - 1
    if at < len(issues):
        end = min(work.start, issues[at])
    else:
        end = min(work.start, 2 * work.issued - issues[earlier]) if earlier >= 0 else work.start
    return Bar(True, HOST, "launch", work.name, work.issued, max(end, work.issued), index)


def busy_seconds(bars: list[Bar]) -> float:
    """The time that some bars cover, counting overlaps once."""
    total, reached = 0.0, -float("inf")
    for bar in sorted(bars, key=lambda bar: bar.start):
        total += max(0.0, bar.end - max(bar.start, reached))
        reached = max(reached, bar.end)
    return total


def chrome_trace(log: Log, bars: list[Bar]) -> dict[str, Any]:
    """The Trace Event format: a process for each clock, and a thread for each lane."""
    lanes = list(dict.fromkeys((bar.simulated, bar.lane) for bar in bars))
    entries: list[dict[str, Any]] = []
    for simulated in dict.fromkeys(simulated for simulated, _ in lanes):
        title = {"name": "simulated time" if simulated else "measured time"}
        entries.append({"ph": "M", "name": "process_name", "pid": 1 + simulated, "args": title})
    places = {lane: {"pid": 1 + lane[0], "tid": number} for number, lane in enumerate(lanes, 1)}
    for (_, lane), place in places.items():
        entries.append({"ph": "M", "name": "thread_name", **place, "args": {"name": lane}})
    for bar in bars:
        event = log.events[bar.event]
        facts = {"line": str(event.source), "code": event.source.text, "bytes": event.nbytes}
        entries.append(
            {
                "ph": "X",
                "name": bar.name if bar.kind in ("kernel", "copy") else f"{bar.kind}: {bar.name}",
                "cat": bar.kind,
                "ts": bar.start * 1e6,
                "dur": bar.seconds * 1e6,
                **places[bar.simulated, bar.lane],
                "args": facts | ({"cause": event.cause} if event.cause else {}),
            }
        )
    return {"traceEvents": entries, "displayTimeUnit": "ns"}
