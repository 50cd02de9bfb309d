"""A work-item's memory accesses. Each one is checked and logged.

Work-items run one after another, from barrier to barrier. A device may use any order. So two
accesses to one element, of which one writes, are a race unless a barrier separates them.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from edutensor.workitems.datatypes import DTYPES
from edutensor.workitems.errors import KernelFault, quoted, refusal

MOST_ITERATIONS = 100_000  # of one loop, by one work-item
MOST_WORK = 3_000_000  # iterations and accesses in all
ATOMICS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
    "inc": lambda old: old + 1,
    "dec": lambda old: old - 1,
    "xchg": lambda old, new: new,
    "cmpxchg": lambda old, expected, new: new if old == expected else old,
}


class Memory:
    """A buffer, or an array that the kernel declares. None is an element that has no value yet."""

    def __init__(
        self, name: str, space: str, element: str, values: list[Any], rows: tuple[int, ...] = ()
    ) -> None:
        self.name, self.space, self.dtype = name, space, DTYPES[element]
        self.values, self.first_values, self.rows = values, list(values), rows
        self.is_shared = space in ("global", "local")
        self.shape = rows  # what a picture shows; a buffer has one too, though its index is flat
        self.lanes = 0  # of a declared variable: how many numbers an element takes up
        self.writes: dict[int, Access] = {}
        self.reads: dict[int, list[Access]] = {}  # the first of all, and the first since a barrier

    @classmethod
    def declared(
        cls, name: str, space: str, element: str, rows: tuple[int, ...], lanes: int, given: Any
    ) -> Memory:
        """An array, or with no `rows` a variable. Zeros follow the values that are `given`."""
        size = math.prod(rows) * lanes
        values = [None] * size if given is None else [*given, *[0] * size][:size]
        memory = cls(name, space, element, values, rows)
        memory.lanes, memory.shape = lanes, (*rows, lanes) if lanes > 1 else rows
        return memory

    def element(self, index: int) -> str:
        index, lane = divmod(index, self.lanes or 1)
        is_inside = self.lanes and 0 <= index < math.prod(self.rows)
        place = np.unravel_index(index, self.rows) if is_inside else [index]
        component = f".s{lane:x}" if self.lanes > 1 else ""
        return self.name + "".join(f"[{n}]" for n in place) + component


Address: TypeAlias = tuple[Memory, int]


class Access(NamedTuple):
    item: WorkItem
    memory: Memory
    place: int
    kind: str  # "reads", "writes" or "updates", which is atomic
    value: Any
    site: int
    epoch: int
    moment: Any


def _is_in_lockstep(a: Access, b: Access) -> bool:
    """Whether one group makes both accesses at the same place and in the same iteration."""
    return (a.item.group, a.site, a.moment) == (b.item.group, b.site, b.moment)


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
        self.arrays: dict[int, Memory] = {}  # one for each declaration
        self.printed: list[str] = []
        self.faulty_access: Access | None = None
        self.pending_fault: tuple[KernelFault, int] | None = None  # and how long the log was then


class WorkItem:
    def __init__(self, group: Group, number: int, **ids: tuple[int, ...]) -> None:
        self.group, self.number, self.launch = group, number, group.launch
        self.global_id, self.iterations = ids["global_id"], 0
        self.moment: Any = ()
        """Which calls it is in, and which iteration of each loop. The work-items of a warp run in
        lockstep, so they pass one place of the source together if their moments are equal."""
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
        if value is None or (type(value) is tuple and None in value):
            self.fault(
                "unwritten", site, f"uses `{self.launch.sites[site][1]}` before it has a value."
            )
        return value

    def divisor(self, value: int, site: int) -> int:
        return value or self.fault("division", site, "divides an integer by zero.")

    def count_iteration(self, site: int, outer: Any, iterations: int) -> int:
        """Count one more iteration of a loop, which began at the moment `outer`."""
        self.moment = outer, iterations
        self.iterations, self.launch.iterations = self.iterations + 1, self.launch.iterations + 1
        if iterations >= MOST_ITERATIONS or self.iterations > 3 * MOST_ITERATIONS:
            self.fault(
                "endless loop",
                site,
                f"is still in this loop after {self.iterations - 1:,} iterations. Does it end?",
            )
        if self.launch.iterations + len(self.launch.log) > MOST_WORK:
            raise refusal(
                self.launch.source,
                self.launch.sites[site][0],
                f"the launch is still in this loop after {MOST_WORK:,} iterations and accesses. "
                "Either a loop never ends, or the inputs are too large to step.",
            )
        return iterations + 1

    def enter(self, site: int) -> WorkItem:
        self.moment = self.moment, site
        return self

    def leave(self, moment: Any, result: Any) -> Any:
        self.moment = moment
        return result

    def print(self, text: str) -> int:
        self.launch.printed.append(text)
        return 0

    def array(
        self, layout: tuple[str, str, tuple[int, ...], int], given: Any, site: int
    ) -> Address:
        arrays = self.group.arrays if layout[0] == "local" else {}
        if site not in arrays:
            arrays[site] = Memory.declared(self.launch.sites[site][1], *layout, given)
            self.launch.arrays[site] = arrays[site]
            self.launch.iterations += len(arrays[site].values) // 16
        return arrays[site], 0

    def moved(self, address: Address, by: int) -> Address:
        return address[0], address[1] + by

    def distance(self, a: Address, b: Address, site: int) -> int:
        if a[0] is not b[0]:
            text = f"compares a pointer into {a[0].name} with one into {b[0].name}."
            self.fault("stray access", site, text)
        return a[1] - b[1]

    def aligned(self, address: Address, lanes: int, site: int) -> Address:
        memory, place = address
        if place % lanes:
            text = f"uses a vector at {memory.element(place)}, which is no multiple of {lanes}."
            self.fault("alignment", site, f"{text} vload{lanes} and vstore{lanes} work anywhere.")
        return address

    def within(self, address: Address, index: int, size: int, step: int, site: int) -> Address:
        """A row or an element of an array. With several axes, each index must fit its own."""
        memory = address[0]
        if memory.rows[1:] and not 0 <= index < size:
            shape = "".join(f"[{n}]" for n in memory.rows)
            self.fault(
                "stray access",
                site,
                f"uses the index {index} on {memory.name}{shape}, where 0 to {size - 1} fit.",
            )
        return memory, address[1] + index * step

    def load(self, address: Address, lanes: Sequence[int], site: int) -> tuple[Any, ...]:
        return tuple(self.read(self.moved(address, lane), site) for lane in lanes)

    def store(self, address: Address, lanes: Sequence[int], values: Any, site: int) -> Any:
        for lane, value in zip(lanes, values, strict=True):
            self.write(self.moved(address, lane), value, site)
        return values

    def read(self, address: Address, site: int) -> Any:
        memory, place = address
        value = memory.values[place] if 0 <= place < len(memory.values) else None
        access = self._checked(memory, place, "reads", value, site)
        if value is None:
            text = "which nothing has written yet."
            if memory.space == "local":
                text += " Local memory does not start as zeros."
            elif memory.space == "private" and memory.rows:
                text += (
                    " An array does not start as zeros, and each work-item has its own copy of "
                    "an array that is not __local."
                )
            elif memory.space == "global":
                text += " A new buffer does not start as zeros."
            self._defer_fault("unwritten", access, text)
        if memory.is_shared:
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
        if memory.is_shared:
            last = memory.writes.get(place)  # of several atomic updates, the first stands for all
            if not (last and last.kind == kind == "updates" and self._is_unordered(last, access)):
                memory.writes[place] = access
        return value

    def atomic(self, op: str, address: Address, operands: list[Any], site: int) -> Any:
        memory, place = address
        if not 0 <= place < len(memory.values) or (old := memory.values[place]) is None:
            return self.read(address, site)
        new = ATOMICS[op](old, *operands)
        new = np.uint64(new % 2**64) if isinstance(new, int) else new  # an integer wraps
        self.write(address, np.array(new).astype(memory.dtype).item(), site, "updates")
        return old

    def _checked(self, memory: Memory, place: int, kind: str, value: Any, site: int) -> Access:
        epoch = self.group.epochs.get(memory.space, 0)
        access = Access(self, memory, place, kind, value, site, epoch, self.moment)
        if not 0 <= place < len(memory.values):
            side = "before the start" if place < 0 else "beyond the end"
            size = len(memory.values) // (memory.lanes or 1)
            self._defer_fault("stray access", access, f"{side}: {memory.name} has {size} elements.")
        if memory.is_shared:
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
            advice, first = "", self.launch.faulty_access
            was_read = first and first[1:4] == (access.memory, access.place, "reads")
            if earlier.kind == access.kind and _is_in_lockstep(earlier, access):
                other = ", or use an atomic" if access.memory.dtype.kind in "iu" else ""
                why = "No barrier can separate them"
                advice = f" Give each element one writer{other}."
            if was_read and (advice or earlier is first):
                # This write shows why the read was at fault: a barrier is missing, or none helps.
                self.launch.pending_fault = None
            line = self.launch.sites[earlier.site][0]
            self._defer_fault(
                "race",
                access,
                f"which {earlier.item} {earlier.kind} at line {line}. {why}, so either may "
                f"come first: a race.{advice}",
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
