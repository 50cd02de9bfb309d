"""The device's memory: one range of addresses, handed out first fit.

Freed blocks leave holes, and neighbouring holes merge. Blocks never move, so there can be enough
free bytes in all and still no hole that is large enough. That is fragmentation.

The table of blocks is always right, and the free list only follows it. So after an interrupt in the
middle of a change, the free list is simply made again from the gaps between the blocks.
"""

import operator
import threading
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edutensor.plugin import Allocator, Bytes, DeviceError, OutOfMemoryError, Region
from edutensor_sim.clock import SimQueue
from edutensor_sim.free_list import FreeList

_ALIGNMENT = 16
_JUNK = 0xFF  # NaN as a float and -1 as an integer, so that reading a fresh block shows


class _Ref(weakref.ref[Any]):
    """A weak reference that is still of use as a key when its object has gone."""

    __hash__ = object.__hash__


class _Allocation:
    """Lives as long as a block, or any part of it, does. Then `ref` is given to `on_drop`."""

    def __init__(self, address: int, nbytes: int, on_drop: Callable[[_Ref], object]) -> None:
        self.span = address, nbytes
        self.arrival = 0.0  # the simulated time at which a copy from a peer has filled it
        self.ref = _Ref(self, on_drop)


@dataclass(frozen=True, eq=False)
class Block:
    """A buffer of a simulated device. Like a pointer to a GPU's memory, it holds no data."""

    address: int
    nbytes: int
    arena: "Arena" = field(repr=False)
    _allocation: _Allocation | None = field(default=None, repr=False, kw_only=True)

    @property
    def _arrival(self) -> float:
        return self._allocation.arrival if self._allocation else 0.0


class Arena(Allocator):
    """Gives each request the lowest hole that fits, with its size rounded up to 16 bytes."""

    def __init__(self, capacity: int, queue: SimQueue) -> None:
        self._queue = queue
        self._lock = threading.RLock()
        self._memory: Bytes = np.empty(0, np.uint8)  # grows to the highest address in use
        self._blocks: dict[_Ref, tuple[int, int]] = {}  # address and size
        self._freed: deque[_Ref] = deque()
        self._holes = FreeList()
        self._holes_are_stale = True
        self._capacity = 0
        self.set_capacity(capacity)

    @property
    def capacity(self) -> int:
        """How many bytes the device has."""
        return self._capacity

    def allocate(self, nbytes: int) -> Block:
        size = -(-nbytes // _ALIGNMENT) * _ALIGNMENT
        with self._lock:
            self._merge_freed()
            start = self._holes.first_fit(size)
            if start is None:
                raise OutOfMemoryError(self._why_no_room(size))
            self._grow_to(start + size)
            self._memory[start : start + size] = _JUNK
            return self._take(start, size)

    def _take(self, start: int, size: int) -> Block:
        # A block that is dropped and never freed, as by an interrupt, is queued all the same.
        allocation = _Allocation(start, size, on_drop=self._freed.append)
        self._holes_are_stale = True
        self._blocks[allocation.ref] = allocation.span
        self._holes.take(start, size)
        self._holes_are_stale = False
        return Block(start, size, self, _allocation=allocation)

    def free(self, buffer: Block) -> None:
        """Take back a whole block. Freeing it again does nothing."""
        allocation = buffer._allocation if buffer.arena is self else None
        if allocation is None or allocation.span != (buffer.address, buffer.nbytes):
            raise DeviceError(
                f"{buffer} cannot be freed: this arena never handed it out. Free a whole block,"
                " with the allocator that it came from."
            )
        # The collector may call this in the middle of `allocate`, so it must not touch the holes.
        self._freed.append(allocation.ref)

    def _merge_freed(self) -> None:
        """Bring the holes up to date: each freed block becomes one, or joins those beside it."""
        if self._holes_are_stale:
            self._holes = FreeList()
            for region in self._regions():
                if region.state == "free":
                    self._holes.add(region.address, region.nbytes)
        self._holes_are_stale = True
        while self._freed:
            if span := self._blocks.pop(self._freed[0], None):
                self._holes.add(*span)
            self._freed.popleft()
        self._holes_are_stale = False

    def _regions(self) -> list[Region]:
        """The blocks and the gaps between them, in order."""
        regions: list[Region] = []
        end = 0
        for address, nbytes in sorted(self._blocks.values()):
            regions += Region(end, address - end, "free"), Region(address, nbytes, "used")
            end = address + nbytes
        regions.append(Region(end, self._capacity - end, "free"))
        return [region for region in regions if region.nbytes]

    def _grow_to(self, end: int) -> None:
        if end > self._memory.size:
            try:
                memory = np.empty(min(max(end, 2 * self._memory.size), self._capacity), np.uint8)
            except MemoryError:
                raise OutOfMemoryError(f"The host has no room to simulate {end:,} bytes.") from None
            memory[: self._memory.size] = self._memory
            self._memory = memory

    def _why_no_room(self, size: int) -> str:
        holes = [region.nbytes for region in self._regions() if region.state == "free"]
        if sum(holes) < size:
            return (
                f"Memory is exhausted: the block needs {size:,} bytes, and only {sum(holes):,} of"
                f" {self._capacity:,} are free."
            )
        return (
            f"Memory is fragmented: {sum(holes):,} of {self._capacity:,} bytes are free, but in"
            f" {len(holes)} holes, and the largest has {max(holes):,} where the block needs"
            f" {size:,}."
        )

    def reserved(self) -> int:
        with self._lock:
            self._merge_freed()
            return self._capacity - self._holes.nbytes

    def address(self, buffer: Block) -> int:
        return buffer.address

    def address_map(self) -> list[Region]:
        with self._lock:
            self._merge_freed()
            return self._regions()

    def set_capacity(self, nbytes: int) -> None:
        """Move the end of the address space. Blocks stay where they are, so none may lie beyond."""
        nbytes = operator.index(nbytes)
        if nbytes <= 0:
            raise ValueError(f"A capacity is a positive number of bytes, but it is {nbytes}.")
        with self._lock:
            self._merge_freed()
            top = max(map(sum, self._blocks.values()), default=0)
            if nbytes < top:
                raise DeviceError(
                    f"its blocks reach up to address {top:,} and cannot move, so they do not fit in"
                    f" {nbytes:,} bytes. Delete its tensors first"
                )
            if nbytes < self._memory.size:
                self._memory = self._memory[:top].copy()
            self._holes_are_stale = True
            self._capacity = nbytes

    def _bytes(self, block: Block) -> Bytes:
        """The memory of a block, for the device's own use, and only while it holds the lock."""
        if not isinstance(block, Block) or block.arena is not self:
            raise DeviceError(
                "A simulated device was given a buffer from another device's memory, which it"
                " cannot reach. Copy the data over first."
            )
        return self._memory[block.address : block.address + block.nbytes]

    def _transfer(self, name: str, block: Block, offset: int, data: Bytes) -> float:
        """Move the bytes now, and return the simulated time at which they arrive."""
        with self._lock:
            memory = self._bytes(block)
            if not 0 <= offset <= memory.size - data.size:
                raise DeviceError(f"{data.size:,} bytes at offset {offset:,} leave {block}.")
            if name == "upload":
                memory[offset : offset + data.size] = data
            else:
                data[:] = memory[offset : offset + data.size]
        return self._queue.submit(name, self._queue.costs.copy(data.size), block._arrival)

    def start_peer_copy(
        self, buffer: Block, offset: int, source: Any, source_offset: int, nbytes: int
    ) -> bool:
        if not isinstance(source, Block) or not buffer._allocation:
            return False
        with source.arena._lock:
            data = source.arena._bytes(source)[source_offset : source_offset + nbytes].copy()
        with self._lock:
            self._bytes(buffer)[offset : offset + nbytes] = data
        seconds, sender = self._queue.costs.copy(nbytes), source.arena._queue
        buffer._allocation.arrival = self._queue.receive(sender, seconds, source._arrival)
        return True

    def upload(self, buffer: Block, offset: int, data: Bytes) -> None:
        self._queue.wait("upload", self._transfer("upload", buffer, offset, data))

    def download(self, buffer: Block, offset: int, data: Bytes) -> None:
        self._queue.wait("download", self._transfer("download", buffer, offset, data))

    def start_upload(self, buffer: Block, offset: int, data: Bytes) -> None:
        self._transfer("upload", buffer, offset, data)

    def start_download(self, buffer: Block, offset: int, data: Bytes) -> Callable[[], None]:
        # As on a real device, `data` holds nothing of use until somebody has waited.
        in_flight = np.empty_like(data)
        arrival = self._transfer("download", buffer, offset, in_flight)
        data[:] = _JUNK
        deliver = self._queue.deliver_later(lambda: np.copyto(data, in_flight))

        def wait() -> None:
            deliver()
            self._queue.wait("download", arrival)

        return wait
