"""A work-item's memory accesses. Each one is checked and logged.

Work-items run one after another, from barrier to barrier. A device may use any order. So two
accesses to one element, of which one writes, are a race unless a barrier separates them.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from edutensor.workitems.errors import KernelError, KernelFault, quoted
from edutensor.workitems.numbers import DTYPES

MOST_ITERATIONS = 100_000  # of one loop, by one work-item
MOST_WORK = 3_000_000  # iterations and accesses in all


class Memory:
    """A buffer, or an array that the kernel declares. None is an element that has no value yet."""

    def __init__(
        self, name: str, space: str, element: str, values: list[Any], rows: tuple[int, ...] = ()
    ) -> None:
        self.name, self.space, self.dtype = name, space, DTYPES[element]
        self.values, self.first_values, self.rows = values, list(values), rows
        self.writes: dict[int, Access] = {}
        self.reads: dict[int, list[Access]] = {}  # the first of all, and the first since a barrier

    def element(self, index: int) -> str:
        place = (
            np.unravel_index(index, self.rows)
            if self.rows and 0 <= index < len(self.values)
            else [index]
        )
        return self.name + "".join(f"[{n}]" for n in place)


Address: TypeAlias = tuple[Memory, int]


class Access(NamedTuple):
    item: WorkItem
    memory: Memory
    place: int
    kind: str  # "reads", "writes" or "updates", which is atomic
    value: Any
    site: int
    epoch: int


class Group:
    """A work-group as it runs. An epoch ends at each barrier that covers its kind of memory."""

    def __init__(self, number: int, launch: LaunchState) -> None:
        self.number, self.launch = number, launch
        self.epochs = {"local": 0, "global": 0}
        self.arrays: dict[int, Memory] = {}


class LaunchState:
    """What all the work-items of a launch share."""

    def __init__(self, source: str, sites: list[tuple[int, str]], axes: int) -> None:
        self.source, self.sites, self.axes = source, sites, axes
        self.log: list[Access] = []
        self.iterations = 0
        self.faulty_access: Access | None = None
        self.pending_fault: tuple[KernelFault, int] | None = None  # and how long the log was then


class WorkItem:
    def __init__(self, group: Group, number: int, **ids: tuple[int, ...]) -> None:
        self.group, self.number, self.launch = group, number, group.launch
        self.global_id, self.iterations = ids["global_id"], 0
        vars(self).update(ids)

    def __str__(self) -> str:
        own = self.global_id[: self.launch.axes]
        return f"work-item {own if own[1:] else own[0]}"

    def fault(self, kind: str, site: int, text: str) -> NoReturn:
        line = self.launch.sites[site][0]
        raise KernelFault(
            f"Line {line}: {self} {text}{quoted(self.launch.source, line)}", kind, line
        )

    def known(self, value: Any, site: int) -> Any:
        if value is None:
            self.fault(
                "unwritten", site, f"uses `{self.launch.sites[site][1]}` before it has a value."
            )
        return value

    def divisor(self, value: int, site: int) -> int:
        return value or self.fault("division", site, "divides an integer by zero.")

    def count_iteration(self, site: int, iterations: int) -> int:
        """Count one more iteration of a loop."""
        self.iterations, self.launch.iterations = self.iterations + 1, self.launch.iterations + 1
        if iterations >= MOST_ITERATIONS or self.iterations > 3 * MOST_ITERATIONS:
            self.fault(
                "endless loop",
                site,
                f"is still in this loop after {self.iterations - 1:,} iterations. Does it end?",
            )
        if self.launch.iterations + len(self.launch.log) > MOST_WORK:
            raise KernelError(
                f"This launch is too large to step: over {MOST_WORK:,} loop iterations and "
                "accesses. Use smaller inputs."
            )
        return iterations + 1

    def array(
        self, space: str, element: str, rows: tuple[int, ...], given: Any, site: int
    ) -> Address:
        arrays = self.group.arrays if space == "local" else {}
        if site not in arrays:
            size = math.prod(rows)
            self.launch.iterations += size // 16
            values = [None] * size if given is None else [*given, *[0] * size][:size]
            arrays[site] = Memory(self.launch.sites[site][1], space, element, values, rows)
        return arrays[site], 0

    def moved(self, address: Address, by: int) -> Address:
        return address[0], address[1] + by

    def within(self, address: Address, index: int, rows: tuple[int, ...], site: int) -> Address:
        """A row or an element of an array. With several axes, each index must fit its own."""
        memory = address[0]
        if memory.rows[1:] and not 0 <= index < rows[0]:
            shape = "".join(f"[{n}]" for n in memory.rows)
            self.fault(
                "stray access",
                site,
                f"uses the index {index} on {memory.name}{shape}, where 0 to {rows[0] - 1} fit.",
            )
        return memory, address[1] + index * math.prod(rows[1:])

    def read(self, address: Address, site: int) -> Any:
        memory, place = address
        value = memory.values[place] if 0 <= place < len(memory.values) else None
        access = self._checked(memory, place, "reads", value, site)
        if value is None:
            text = "which nothing has written yet."
            if memory.space == "local":
                text += (
                    " Local memory does not start as zeros. If another work-item is to write "
                    "it, a barrier must come between."
                )
            self._defer_fault("unwritten", access, text)
        if memory.space != "private":
            seen = memory.reads.setdefault(place, [access, access])
            if seen[1].item.group is not self.group or seen[1].epoch != access.epoch:
                seen[1] = access
        return 0 if value is None else value

    def write(self, address: Address, value: Any, site: int, kind: str = "writes") -> Any:
        memory, place = address
        access = self._checked(memory, place, kind, value, site)
        for earlier in memory.reads.get(place, ()):
            self._check_race(earlier, access)
        memory.values[place] = value
        if memory.space != "private":
            last = memory.writes.get(place)  # of several atomic updates, the first stands for all
            if not (last and last.kind == kind == "updates" and self._is_unordered(last, access)):
                memory.writes[place] = access
        return value

    def atomic(self, op: str, address: Address, amount: int, site: int) -> Any:
        memory, place = address
        if not 0 <= place < len(memory.values) or (old := memory.values[place]) is None:
            return self.read(address, site)
        new = {"min": min(old, amount), "max": max(old, amount), "sub": old - amount}.get(
            op, old + amount
        )
        self.write(address, np.array(new).astype(memory.dtype).item(), site, "updates")
        return old

    def _checked(self, memory: Memory, place: int, kind: str, value: Any, site: int) -> Access:
        access = Access(
            self, memory, place, kind, value, site, self.group.epochs.get(memory.space, 0)
        )
        if not 0 <= place < len(memory.values):
            side = "before the start" if place < 0 else "beyond the end"
            self._defer_fault(
                "stray access", access, f"{side}: {memory.name} has {len(memory.values)} elements."
            )
        if memory.space != "private":
            if last := memory.writes.get(place):
                self._check_race(last, access)
            self.launch.log.append(access)
        return access

    def _is_unordered(self, earlier: Access, access: Access) -> bool:
        is_separated = earlier.item.group is self.group and earlier.epoch != access.epoch
        return earlier.item is not self and not is_separated

    def _check_race(self, earlier: Access, access: Access) -> None:
        if self._is_unordered(earlier, access) and not earlier.kind == access.kind == "updates":
            fence = f"CLK_{access.memory.space.upper()}_MEM_FENCE"
            why = (
                f"No barrier({fence}) lies between them"
                if earlier.item.group is self.group
                else "They are in different groups"
            )
            line = self.launch.sites[earlier.site][0]
            self._defer_fault(
                "race",
                access,
                f"which {earlier.item} {earlier.kind} at line {line}. {why}, so either may "
                "come first: a race.",
            )

    def _defer_fault(self, kind: str, access: Access, text: str) -> None:
        """Raise at the end of the phase, as a barrier that some have missed may be the cause."""
        state = self.launch
        try:
            self.fault(
                kind, access.site, f"{access.kind} {access.memory.element(access.place)}, {text}"
            )
        except KernelFault as fault:
            if not state.pending_fault:
                state.pending_fault, state.faulty_access = (fault, len(state.log)), access
            if kind == "stray access":
                raise
