"""Simulated devices for the project, and what a recording says of the traffic between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import edutensor as et
import edutensor_sim
from edutensor import Tensor, nn

COSTS = edutensor_sim.CostModel(
    launch_seconds=1e-7,
    copy_seconds=2e-5,
    operations_per_second=2e9,
    memory_bytes_per_second=2e9,
    bus_bytes_per_second=2e7,
)
"""Slow devices and slower links, so that a small model behaves like a large one on real GPUs."""


def cluster(count: int = 4, name: str = "node") -> list[et.Device]:
    """New simulated devices, `node:0` and on."""
    et.register_device(name, [edutensor_sim.make_backend(costs=COSTS) for _ in range(count)])
    return [et.device(name, index) for index in range(count)]


def problem(rows: int = 510) -> tuple[nn.Sequential, Tensor, Tensor]:
    """A network of four linear layers, with inputs and targets, on the host."""
    layers = [each for _ in range(3) for each in (nn.Linear(32, 32), nn.Tanh())]
    x = et.randn(rows, 32, device="cpu")
    return nn.Sequential(*layers, nn.Linear(32, 8)).cpu(), x, x[:, :8].sin()


class Task(NamedTuple):
    """A kernel or a copy, on the simulated clock."""

    name: str
    origin: str | None
    device: str
    nbytes: int
    start: float
    end: float


def tasks(recording: et.Recording, name: str | None = None) -> list[Task]:
    return [
        Task(work.name, event.origin, event.device, event.nbytes, work.start, work.end)
        for event in recording.events
        for work in event.activities
        if work.kind == "run" and name in (None, work.name)
    ]


def copies_in(recording: et.Recording) -> list[Task]:
    return tasks(recording, "peer copy")


def traffic(copies: Sequence[Task]) -> Counter[tuple[str | None, str]]:
    """The bytes that go from each device to each other one."""
    sent = Counter[tuple[str | None, str]]()
    for copy in copies:
        sent[copy.origin, copy.device] += copy.nbytes
    return sent


def rounds(copies: Sequence[Task]) -> int:
    """The most copies that come one after another, each when the last has arrived."""
    count, free = 0, 0.0
    for copy in sorted(copies, key=lambda task: task.end):
        if copy.start >= free:
            count, free = count + 1, copy.end
    return count


def seconds(recording: et.Recording) -> float:
    """The simulated time from a recording's first kernel or copy to the end of its last."""
    found = tasks(recording)
    return max(x.end for x in found) - min(x.start for x in found)
