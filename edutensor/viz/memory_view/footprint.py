"""One device's memory through a recording, and what each byte was held for.

A storage counts in one share at a time. What the program holds anyway keeps its share, so a weight
or a data set that the graph has saved is no saved activation. Any other storage is one while some
node holds it.
"""

from collections import defaultdict

import numpy as np

from edutensor.recording.log import DeviceInfo, Log
from edutensor.viz.captions.storage_labels import ROLE_COLORS
from edutensor.viz.memory_view.inputs import Inputs
from edutensor.viz.scene import colors, tint

SHARES = {
    "parameters": ROLE_COLORS["parameter"],
    "optimizer state": ROLE_COLORS["optimizer state"],
    "gradients": ROLE_COLORS["gradient"],
    "saved activations": ROLE_COLORS["saved"],
    "capture's workspace": tint(ROLE_COLORS["workspace"], 0.5),
    "data": colors.MUTED,
    "the rest": tint(ROLE_COLORS[""], 0.6),
}
"""The shares and their colours, from the bottom of the chart up."""

_BY_ROLE = {"parameter": 0, "optimizer state": 1, "gradient": 2, "workspace": 4}
SAVED, WORKSPACE, DATA, REST = 3, 4, 5, 6


class Footprint:
    """Each series has a figure for every moment: entry `m` is the state after `m` events."""

    def __init__(self, log: Log, device: DeviceInfo) -> None:
        self.log, self.device, end = log, device, len(log.events) + 1
        self.allocated = np.full(end, float(device.allocated))
        self.reserved = np.full(end, float(device.reserved))
        changes = [
            (index + 1, event.allocated, event.reserved)
            for index, event in enumerate(log.events)
            if event.storage is not None and event.device == device.name
        ]
        if changes:
            moments, allocated, reserved = np.array(changes, dtype=float).T
            first = int(moments[0])
            latest = np.searchsorted(moments, np.arange(first, end), side="right") - 1
            self.allocated[first:], self.reserved[first:] = allocated[latest], reserved[latest]
        self.peak = int(self.allocated.argmax())
        """The first moment at which the most was allocated."""

        held = defaultdict(list)
        for saved in log.saved:
            first = 0 if saved.op is None else saved.op
            held[saved.storage].append(
                (first, end if saved.released is None else saved.released + 1)
            )
        inputs = Inputs(log)
        self.lasting = (
            inputs.data | inputs.leaves | {n for n, x in enumerate(log.storages) if x.role}
        )
        """The storages that are there whether or not the graph saves them."""
        self.stretches: list[tuple[int, int, int, int]] = []
        """A storage, its share, and the moments from which and up to which it has that share."""
        for number, storage in enumerate(log.storages):
            if storage.device == device.name and storage.nbytes and not storage.imported:
                born = 0 if storage.born is None else min(storage.born + 1, end)
                died = end if storage.died is None else storage.died + 1
                share = DATA if number in inputs.data else _BY_ROLE.get(storage.role, REST)
                saves = [] if number in self.lasting else sorted(held[number])
                self._add(number, share, born, died, saves)

        steps = np.zeros((len(SHARES), end + 1))
        for number, share, first, stop in self.stretches:
            steps[share, first] += log.storages[number].nbytes
            steps[share, stop] -= log.storages[number].nbytes
        self.shares = steps.cumsum(axis=1)[:, :end].clip(min=0)
        self.shares[REST] = (self.allocated - self.shares[:REST].sum(axis=0)).clip(min=0)

    def _add(
        self, number: int, share: int, now: int, end: int, held: list[tuple[int, int]]
    ) -> None:
        for first, stop in held:
            first, stop = min(max(first, now), end), min(stop, end)
            if first < stop:
                if now < first:
                    self.stretches.append((number, share, now, first))
                self.stretches.append((number, SAVED, first, stop))
                now = stop
        if now < end:
            self.stretches.append((number, share, now, end))

    def unchanging(self) -> dict[int, float]:
        """The bytes of data and of the rest that are there throughout."""
        return {share: float(self.shares[share].min()) for share in (DATA, REST)}

    def live_storages(self, moment: int) -> list[tuple[int, int]]:
        """The storages that live at a moment, each with its share, the largest first."""
        alive = [(n, share) for n, share, first, stop in self.stretches if first <= moment < stop]
        return sorted(alive, key=lambda entry: -self.log.storages[entry[0]].nbytes)
