"""Pass 3. Temporaries whose lifetimes do not overlap can have the same bytes.

This is an allocator that runs once, ahead of time. It goes backward through the program: a buffer
takes room at its last use, and gives it up at its first. Going that way, a result's block falls
free before the launch that makes it, and serves the temporaries that come earlier.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

from edutensor.capturing.program import Launch, Place, Program
from edutensor.plugin.kernels import offers
from edutensor.registry import Device


def plan_buffers(program: Program) -> Program:
    program = _freeing_first(program)
    firsts, lasts = defaultdict(list), defaultdict(list)
    for number, (first, last) in program.lifetimes().items():
        firsts[first].append(number)
        lasts[last].append(number)
    rooms: defaultdict[Device, _Room] = defaultdict(_Room)
    held: dict[int, tuple[Place, int]] = {}  # the room of each live buffer, and its size
    places = {}
    for number, (_, nbytes, role) in enumerate(program.buffers):
        if role == "result":
            held[number] = Place(number, 0), nbytes
    for moment, launch in reversed(list(enumerate(program.launches))):
        dying = [n for n in lasts[moment] if program.buffers[n].role == "temporary"]
        heirs = _overwritten(program, launch, dying, firsts[moment])
        for number in sorted(dying, key=heirs.__contains__):
            device, nbytes, _ = program.buffers[number]
            if number in heirs:
                held[number] = held.pop(heirs[number])
            else:
                held[number] = rooms[device].take(_padded(nbytes)), _padded(nbytes)
            places[number] = held[number][0]
        for number in filter(held.__contains__, firsts[moment]):
            rooms[program.buffers[number].device].give(*held.pop(number))
    return program._replace(places=places)


def _freeing_first(program: Program) -> Program:
    """Swap two independent products if only the second lets go of more memory than it takes.

    Backward gives a layer's input its gradient, and then its weight. The other way round, the
    input is gone before its gradient comes.
    """
    launches, lifetimes = list(program.launches), program.lifetimes()
    for n, (a, b) in enumerate(pairwise(program.launches)):
        if a.kernel == b.kernel == "matmul" and launches[n] is a:
            ours, theirs = ({x.buffer for x in (*each.outs, *each.reads)} for each in (a, b))
            if a.outs[0].buffer not in theirs and b.outs[0].buffer not in ours:
                dying = [program.buffers[x] for x in theirs - ours if lifetimes[x][1] == n + 1]
                if sum(x.nbytes for x in dying if x.role == "temporary") > b.outs[0].nbytes:
                    launches[n : n + 2] = b, a
    return program._replace(launches=tuple(launches))


def _overwritten(
    program: Program, launch: Launch, dying: list[int], born: list[int]
) -> dict[int, int]:
    """An elementwise launch can write a new buffer over one that it is the last to read."""
    if launch.kernel == "relu_grad":  # a device that can bind it has promised this
        if not offers(
            program.buffers[launch.outs[0].buffer].device.backend.kernels, "bind", "relu_grad"
        ):
            return {}
    elif launch.kernel not in ("elementwise", "fused"):
        return {}
    if launch.parts and launch.parts[0].kernel == "matmul":  # other tiles still read its operands
        dying = [n for n in dying if all(x.buffer != n for x in launch.parts[0].reads)]
    heirs: dict[int, int] = {}
    for out in launch.outs:
        ours = program.buffers[out.buffer]
        if out.buffer not in born or ours.role == "input":
            continue
        for old in dying:
            is_free = old not in heirs and old not in born and program.buffers[old][:2] == ours[:2]
            refs = {x[1:] for x in (*launch.reads, *launch.outs) if x.buffer == old}
            if is_free and refs == {out[1:]} and all(x.buffer != old for x in launch.outs):
                heirs[old] = out.buffer
                break
    return heirs


def _padded(nbytes: int) -> int:
    """So that every buffer starts where an element of any dtype can."""
    return -(-nbytes // 16) * 16


class _Room:
    """The free stretches of one device's blocks."""

    def __init__(self) -> None:
        self.size_at: dict[Place, int] = {}
        self.ending_at: dict[Place, Place] = {}
        self.end = Place(None, 0)  # of the arena, which grows as needed

    def take(self, nbytes: int) -> Place:
        """The smallest stretch that is large enough, or else new room at the arena's end."""
        fitting = [place for place, size in self.size_at.items() if size >= nbytes]
        if fitting:
            place = min(fitting, key=self.size_at.__getitem__)
            if left := self._remove(place) - nbytes:
                self.give(_after(place, nbytes), left)
            return place
        if (place := self.ending_at.get(self.end, self.end)) != self.end:
            self._remove(place)
        self.end = _after(place, nbytes)
        return place

    def give(self, place: Place, nbytes: int) -> None:
        """Free a stretch, and join it to free neighbours."""
        if _after(place, nbytes) in self.size_at:
            nbytes += self._remove(_after(place, nbytes))
        if before := self.ending_at.get(place):
            place, nbytes = before, nbytes + self._remove(before)
        self.size_at[place], self.ending_at[_after(place, nbytes)] = nbytes, place

    def _remove(self, place: Place) -> int:
        del self.ending_at[_after(place, self.size_at[place])]
        return self.size_at.pop(place)


def _after(place: Place, nbytes: int) -> Place:
    return Place(place.result, place.start + nbytes)
