"""The device's memory: one range of addresses, handed out first fit.

Freed blocks leave holes, and neighbouring holes merge. Blocks never move, so there can be enough
free bytes in all and still no hole that is large enough. That is fragmentation.
"""

import operator
import threading
from bisect import bisect
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from edutensor.plugin import Allocator, Bytes, DeviceError, OutOfMemoryError, Region
from edutensor_sim.clock import SimQueue

_ALIGNMENT = 16
_JUNK = 0xFF  # NaN as a float and -1 as an integer, so that reading a fresh block shows


@dataclass(frozen=True, eq=False)
class Block:
    """A buffer of a simulated device. Like a pointer to a GPU's memory, it holds no data."""

    address: int
    nbytes: int
    arena: "Arena" = field(repr=False)


class Arena(Allocator):
    """Gives each request the lowest hole that fits, with its size rounded up to 16 bytes."""

    def __init__(self, capacity: int, queue: SimQueue) -> None:
        self._queue = queue
        self._lock = threading.RLock()
        self._memory: Bytes = np.empty(0, np.uint8)  # grows to the highest address in use
        self._blocks: dict[int, Block] = {}  # by address
        self._holes: list[tuple[int, int]] = []  # start and end, in order
        self._freed: deque[Block] = deque()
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
            fits = (i for i, (start, end) in enumerate(self._holes) if end - start >= size)
            if (i := next(fits, None)) is None:
                raise OutOfMemoryError(self._why_no_room(size))
            start, end = self._holes[i]
            self._grow_to(start + size)
            self._memory[start : start + size] = _JUNK  # first, so that an interrupt loses no hole
            self._holes[i : i + 1] = [(start + size, end)] if start + size < end else []
            block = self._blocks[start] = Block(start, size, self)
            return block

    def free(self, buffer: Block) -> None:
        # The collector may call this in the middle of `allocate`, so it must not touch the holes.
        if self._blocks.get(buffer.address) is not buffer:
            raise DeviceError(
                f"{buffer} cannot be freed: it is free already, or this arena never handed it out."
                " Free each block once."
            )
        del self._blocks[buffer.address]
        self._freed.append(buffer)

    def _merge_freed(self) -> None:
        """Turn freed blocks into holes, each joined with the holes that it touches."""
        while self._freed:
            block = self._freed.popleft()
            self._add_hole(block.address, block.address + block.nbytes)

    def _add_hole(self, start: int, end: int) -> None:
        first = last = bisect(self._holes, (start, end))
        if first > 0 and self._holes[first - 1][1] == start:
            first -= 1
            start = self._holes[first][0]
        if last < len(self._holes) and self._holes[last][0] == end:
            end = self._holes[last][1]
            last += 1
        self._holes[first:last] = [(start, end)]

    def _grow_to(self, end: int) -> None:
        if end > self._memory.size:
            try:
                memory = np.empty(min(max(end, 2 * self._memory.size), self._capacity), np.uint8)
            except MemoryError:
                raise OutOfMemoryError(f"The host has no room to simulate {end:,} bytes.") from None
            memory[: self._memory.size] = self._memory
            self._memory = memory

    def _why_no_room(self, size: int) -> str:
        holes = [end - start for start, end in self._holes]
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
            return self._capacity - sum(end - start for start, end in self._holes)

    def address(self, buffer: Block) -> int:
        return buffer.address

    def address_map(self) -> list[Region]:
        regions: list[Region] = []
        end = 0
        with self._lock:
            # The holes may lag behind, after a `free` or an interrupt. The gaps never do.
            for address, block in sorted(self._blocks.copy().items()):
                regions += Region(end, address - end, "free"), Region(address, block.nbytes, "used")
                end = address + block.nbytes
            regions.append(Region(end, self._capacity - end, "free"))
        return [region for region in regions if region.nbytes]

    def set_capacity(self, nbytes: int) -> None:
        """Move the end of the address space. Blocks stay where they are, so none may lie beyond."""
        nbytes = operator.index(nbytes)
        if nbytes <= 0:
            raise ValueError(f"A capacity is a positive number of bytes, but it is {nbytes}.")
        with self._lock:
            self._merge_freed()
            ends_free = self._holes and self._holes[-1][1] == self._capacity
            top = self._holes[-1][0] if ends_free else self._capacity
            if nbytes < top:
                raise DeviceError(
                    f"its blocks reach up to address {top:,} and cannot move, so they do not fit in"
                    f" {nbytes:,} bytes. Delete its tensors first"
                )
            if ends_free:
                self._holes.pop()
            if nbytes > top:
                self._holes.append((top, nbytes))
            if nbytes < self._memory.size:
                self._memory = self._memory[:top].copy()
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
        return self._queue.submit(name, self._queue.costs.copy(data.size))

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
