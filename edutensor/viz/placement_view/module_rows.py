"""A row for each module, on a device that holds a model with more tensors than there are rows."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from edutensor.recording.log import Log
from edutensor.recording.units import size_text
from edutensor.viz.captions.event_groups import runs
from edutensor.viz.captions.modules import grouped
from edutensor.viz.captions.names import name_span
from edutensor.viz.captions.storage_labels import ROLE_COLORS
from edutensor.viz.panels.frames import changing
from edutensor.viz.scene.blocks import Cell, Strip, stacked

_MOST_MODULES = 11
_FEW_TENSORS = 14
_ROLES = ("parameter", "buffer", "optimizer state", "gradient", "workspace", "")


class ModuleRows:
    """`modules` has each storage's module, and `lifetime` gives the steps between two moments."""

    def __init__(
        self,
        log: Log,
        device: str,
        modules: dict[int, int],
        lifetime: Callable[[int | None, int | None], range],
    ) -> None:
        here = {n: log.storages[n] for n in modules if log.storages[n].device == device}
        owned = {n for n, storage in here.items() if storage.module is not None}
        # A variable keeps a row of its own, whichever layer made it.
        members = [n for n, storage in here.items() if n in owned or not storage.name]
        weights: Counter[int] = Counter()
        for number in members if len(owned) > _FEW_TENSORS else ():
            weights[modules[number]] += here[number].nbytes
        groups = grouped(log, weights, _MOST_MODULES)
        self.row_of = {n: groups[modules[n]] for n in members if groups}
        """The name of the row that holds each of these storages."""
        steps = len(lifetime(None, None))
        self.sizes = {name: np.zeros((steps, len(_ROLES)), np.int64) for name in groups.values()}
        """For each row: its bytes at each step, by role."""
        for number, name in self.row_of.items():
            storage = here[number]
            alive, role = lifetime(storage.born, storage.died), _ROLES.index(storage.role)
            self.sizes[name][alive.start : alive.stop, role] += min(storage.nbytes, 1 << 48)

    def cells(self, name: str) -> list[Cell]:
        """A row with a bar, which is to scale with those of the others."""
        most = max(1, *(int(each.sum(axis=1).max()) for each in self.sizes.values()))
        sizes, bars = self.sizes[name].tolist(), []
        for by_role, steps in runs(map(tuple, sizes)):
            parts = (
                (
                    nbytes / most,
                    ROLE_COLORS[role],
                    f"{role or 'other tensors'}: {size_text(nbytes)}",
                )
                for role, nbytes in zip(_ROLES, by_role, strict=True)
                if nbytes
            )
            bars += stacked(parts, steps)
        totals = changing(size_text(sum(by_role)) for by_role in sizes)
        return [name_span(name), Strip(bars), totals]
