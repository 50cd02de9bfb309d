"""A launch: its sizes and arguments, the groups in turn, and the resulting counts."""

from __future__ import annotations

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from edutensor.ops import Tensor
from edutensor.ops.factories import tensor
from edutensor.workitems.datatypes import DTYPES, VECTORS, Pointer, split, stride
from edutensor.workitems.declarations import MOST_ELEMENTS
from edutensor.workitems.errors import KernelError, KernelFault
from edutensor.workitems.memory import Access, Group, LaunchState, Memory, WorkItem
from edutensor.workitems.translating import translate

MOST_ITEMS, LARGEST_GROUP, LARGEST_BUFFER = 2**14, 1024, 2**18
WARP, SECTOR = 32, 32  # work-items that a GPU runs in step, and the bytes that it fetches at once
_MOST_PRINTED = 200  # lines
Size = int | Sequence[int]


class Phase(NamedTuple):
    """What one group does from one barrier to the next."""

    items: list[WorkItem]
    accesses: list[Access]
    barrier: int | None  # the line of the one that ends it


class KernelRun:
    """A launch that has been stepped. `fault` is what stopped it, or None, and `printed` is the
    text of its calls of printf."""

    def __init__(self, source: str, global_size: Size, local_size: Size | None, *args: Any) -> None:
        if not isinstance(source, str):
            raise TypeError(f"A kernel is OpenCL C in a string, not a {type(source).__name__}.")
        self._source = source.replace("\r\n", "\n")
        self._kernel = kernel = translate(self._source)
        self._global, self._local = _sizes(global_size, local_size)
        if kernel.group not in (None, (*self._local, 1, 1)[:3]):
            raise KernelError(
                f"{kernel.name} requires groups of {kernel.group}, not {self._local}."
            )
        if len(args) != len(kernel.parameters):
            names = ", ".join(name for name, _ in kernel.parameters)
            raise KernelError(
                f"{kernel.name} takes {len(kernel.parameters)} arguments ({names}), not "
                f"{len(args)}."
            )
        self._buffers: dict[int, tuple[Memory, Any]] = {}
        given = [
            self._argument(name, kind, x)
            for (name, kind), x in zip(kernel.parameters, args, strict=True)
        ]
        self._state = LaunchState(self._source, kernel.sites, len(self._global))
        self._phases: list[Phase] = []
        self.fault: KernelFault | None = None
        try:
            with np.errstate(all="ignore"):
                for number, group_id in enumerate(_ids(self._groups())):
                    self._run_group(Group(number, self._state), group_id, given)
        except KernelFault as fault:
            self.fault = fault.with_traceback(None)
        else:
            self._write_back()
        self.printed = "".join(self._state.printed)

    def _print(self) -> None:
        lines = self.printed.splitlines()
        if lines[_MOST_PRINTED:]:
            lines[_MOST_PRINTED:] = [f"… and {len(lines) - _MOST_PRINTED:,} more lines"]
        for line in lines:
            print(line)

    def _groups(self) -> tuple[int, ...]:
        return tuple(map(operator.floordiv, self._global, self._local))

    def _argument(self, name: str, kind: Any, x: Any) -> Any:
        if kind in VECTORS:
            scalar, lanes = VECTORS[kind]
            if np.shape(x) != (lanes,):
                raise KernelError(f"`{name}` is a {kind}, so give it {lanes} numbers.")
            return tuple(self._argument(name, scalar, each) for each in x)
        if not isinstance(kind, Pointer):
            x = x.item() if isinstance(x, Tensor | np.ndarray) and not x.ndim else x
            if not isinstance(x, Real if DTYPES[kind].kind == "f" else Integral):
                raise KernelError(
                    f"`{name}` is a single {kind}, but it is given a {type(x).__name__}."
                )
            with np.errstate(all="ignore"):
                return np.array(x).astype(DTYPES[kind]).item()
        scalar = split(kind.element)[0]
        if kind.space == "local":
            if not isinstance(x, Integral) or not 0 < int(x) <= MOST_ELEMENTS:
                raise KernelError(
                    f"`{name}` is __local, so give its number of elements, up to {MOST_ELEMENTS:,}."
                )
            return lambda: Memory(name, "local", scalar, [None] * int(x) * stride(kind.element))
        if not isinstance(x, Tensor | np.ndarray):
            raise KernelError(
                f"`{name}` is a buffer, so give an array or a tensor, not a {type(x).__name__}."
            )
        if math.prod(x.shape) > LARGEST_BUFFER:
            raise KernelError(f"`{name}` is too large to step: over {LARGEST_BUFFER:,} elements.")
        values = np.array(x.tolist(), x.dtype.numpy) if isinstance(x, Tensor) else x
        if values.dtype != (wanted := DTYPES[scalar]):
            raise KernelError(
                f"`{name}` points to {kind.element}, so it needs {wanted}, not "
                f"{values.dtype}. Convert it first."
            )
        if id(x) not in self._buffers:
            memory = Memory(name, "global", scalar, values.ravel().tolist())
            memory.shape, self._buffers[id(x)] = tuple(x.shape), (memory, x)
        return self._buffers[id(x)][0]

    def _run_group(self, group: Group, group_id: tuple[int, ...], given: list[Any]) -> None:
        shared = [x() if callable(x) else x for x in given]  # each group has its own local memory
        arguments = [(x, 0) if isinstance(x, Memory) else x for x in shared]
        sizes = {
            "global_size": self._global,
            "local_size": self._local,
            "num_groups": self._groups(),
        }
        common = {name: (*size, 1, 1, 1) for name, size in sizes.items()} | {
            "group_id": (*group_id, 0, 0, 0),
            "global_offset": (0, 0, 0, 0),
        }
        items = []
        for number, own in enumerate(_ids(self._local)):
            place = (g * n + i for g, n, i in zip(group_id, self._local, own, strict=True))
            items.append(
                WorkItem(
                    group, number, global_id=(*place, 0, 0, 0), local_id=(*own, 0, 0, 0), **common
                )
            )
        running = [self._kernel.start(item, *arguments) for item in items]
        while True:
            barrier = self._run_phase(items, running)
            if not barrier:
                return
            group.epochs["local"] += barrier[1] & 1
            group.epochs["global"] += barrier[1] >> 1 & 1

    def _run_phase(self, items: list[WorkItem], running: list[Any]) -> tuple[int, int] | None:
        state = self._state
        start, barrier, fault = len(state.log), None, None
        try:
            barrier = self._common_barrier(items, [next(each, None) for each in running])
        except KernelFault as error:
            fault = error
        if fault and fault.kind == "barrier":
            state.faulty_access = None
        elif state.pending_fault:
            fault, end = state.pending_fault
            del state.log[end:]
        line = self._kernel.sites[barrier[0]][0] if barrier and not fault else None
        self._phases.append(Phase(items, state.log[start:], line))
        if fault:
            raise fault
        return barrier

    def _common_barrier(self, items: list[WorkItem], stops: list[Any]) -> tuple[int, int] | None:
        waiting = next((n for n, stop in enumerate(stops) if stop), 0)
        for item, stop in zip(items, stops, strict=True):
            if stop != stops[waiting]:
                other = f"waits at line {self._kernel.sites[stop[0]][0]}" if stop else "has ended"
                text = (
                    f"waits at this barrier, but {item} {other}. All of a group must reach the "
                    "same barrier."
                )
                items[waiting].fault("barrier", stops[waiting][0], text)
        barrier: tuple[int, int] | None = stops[waiting]
        return barrier

    def _write_back(self) -> None:
        for memory, x in self._buffers.values():
            if memory.writes:
                known = [0 if value is None else value for value in memory.values]
                values = np.array(known, memory.dtype).reshape(x.shape)
                if np.ma.isMaskedArray(x):
                    values = np.ma.array(values, mask=[value is None for value in memory.values])
                x[...] = tensor(values, device=x.device) if isinstance(x, Tensor) else values

    def count(self, space: str, kind: str) -> int:
        """How many elements of "global" or "local" memory the launch "reads" or "writes"."""
        return sum(a.memory.space == space and a.kind in (kind, "updates") for a in self._state.log)

    def most(self, space: str, kind: str) -> int:
        """The same count for the busiest work-item."""
        log = self._state.log
        counts = Counter(
            a.item for a in log if a.memory.space == space and a.kind in (kind, "updates")
        )
        return max(counts.values(), default=0)

    def barriers(self) -> int:
        """The most barriers that one group passes."""
        return max(Counter(x.items[0] for x in self._phases).values()) - 1

    def coalescing(self, kind: str = "reads") -> float:
        """The share of a GPU's fetches that is needed: 1 if neighbours take neighbours."""
        requests: defaultdict[Any, set[int]] = defaultdict(set)
        for item, memory, place, what, _, site, _, moment in self._state.log:
            if memory.space == "global" and what == kind:
                requests[memory, item.group, item.number // WARP, site, moment].add(place)
        needed = fetched = 0
        for (memory, *_), places in requests.items():
            each = SECTOR // memory.dtype.itemsize
            needed += -(-len(places) // each)
            fetched += len({place // each for place in places})
        return needed / fetched if fetched else 1.0


def run(source: str, global_size: Size, local_size: Size | None, *args: Any) -> KernelRun:
    """Run a kernel on arrays, tensors and numbers, and raise its fault if it has one.

    Its writes reach the arguments only if it ends well. A `__local` pointer takes a length.
    """
    done = KernelRun(source, global_size, local_size, *args)
    done._print()
    if done.fault:
        raise done.fault
    return done


def _ids(sizes: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Axis 0 changes fastest."""
    return (each[::-1] for each in product(*map(range, sizes[::-1])))


def _sizes(global_size: Any, local_size: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    def read(name: str, size: Any) -> tuple[int, ...]:
        sizes = tuple(size) if isinstance(size, Sequence) else (size,)
        if not (
            1 <= len(sizes) <= 3 and all(isinstance(n, Integral) and int(n) > 0 for n in sizes)
        ):
            raise KernelError(
                f"{name} is a whole number above 0, or up to three of them, not {size!r}."
            )
        return tuple(map(int, sizes))

    whole = read("global_size", global_size)
    chosen = [math.gcd(n, 32 if len(whole) == 1 else 4) for n in whole]
    group = read("local_size", chosen if local_size is None else local_size)
    if len(group) != len(whole) or any(map(operator.mod, whole, group)):
        raise KernelError(
            f"local_size {group} must divide global_size {whole}, axis by axis. Round that "
            "up, and guard the kernel."
        )
    if math.prod(whole) > MOST_ITEMS or math.prod(group) > LARGEST_GROUP:
        raise KernelError(
            f"This launch is too large to step: the most is {MOST_ITEMS:,} work-items, in "
            f"groups of {LARGEST_GROUP:,}."
        )
    return whole, group
