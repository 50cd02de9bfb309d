"""Finds the loops in a long program: the same few steps, several times in a row."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

FEWEST_ROUNDS = 3
_LONGEST_ROUND = 400
_MOST_TRIES = 24  # how often a round's first step may recur within the round


class Repeat(NamedTuple):
    start: int
    period: int
    rounds: int

    @property
    def length(self) -> int:
        return self.period * self.rounds


def find_repeats(steps: Sequence[Hashable]) -> Iterator[Repeat]:
    """Repeats that do not overlap, in order. Of nested loops, the outer one is found."""
    numbers: dict[Hashable, int] = {}
    keys = [numbers.setdefault(step, len(numbers)) for step in steps]
    recurs, latest = [len(keys)] * len(keys), dict[int, int]()
    for at in reversed(range(len(keys))):
        recurs[at], latest[keys[at]] = latest.get(keys[at], len(keys)), at
    start = 0
    while start < len(keys):
        best, at = Repeat(start, 1, 1), start
        for _ in range(_MOST_TRIES):
            period = (at := recurs[at]) - start
            if period > _LONGEST_ROUND or start + FEWEST_ROUNDS * period > len(keys):
                break
            if period % best.period == 0 and 2 * period <= best.length:
                continue  # several rounds of the repeat that is known already
            first, rounds = keys[start:at], 1
            while keys[start + rounds * period : at + rounds * period] == first:
                rounds += 1
            if rounds >= FEWEST_ROUNDS and rounds * period > best.length:
                best = Repeat(start, period, rounds)
        if best.rounds > 1:
            yield best
        start += best.length
