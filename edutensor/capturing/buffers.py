"""Pass 3. Temporaries whose lifetimes do not overlap can have the same bytes.

This is an allocator that runs once, ahead of time. It goes backward through the program: a buffer
takes room at its last use, and gives it up at its first. Going that way, a result's block falls
free before the launch that makes it, and serves the temporaries that come earlier.
"""

from __future__ import annotations

from collections import defaultdict

from edutensor.capturing.program import Place, Program
from edutensor.registry import Device


def plan_buffers(program: Program) -> Program:
    firsts, lasts = defaultdict(list), defaultdict(list)
    for number, (first, last) in program.lifetimes().items():
        firsts[first].append(number)
        lasts[last].append(number)
    rooms: defaultdict[Device, _Room] = defaultdict(_Room)
    places = {}
    for moment in reversed(range(len(program.launches))):
        for number in lasts[moment]:
            device, nbytes, role = program.buffers[number]
            if role == "temporary":
                places[number] = rooms[device].take(_padded(nbytes))
        for number in firsts[moment]:
            device, nbytes, role = program.buffers[number]
            if role == "temporary":
                rooms[device].give(places[number], _padded(nbytes))
            elif role == "result":
                rooms[device].give(Place(number, 0), nbytes)
    return program._replace(places=places)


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
