"""Decides which ops are drawn as one box: those of a call, or the rounds of a long loop."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

from edutensor.recording.log import Call
from edutensor.viz.graph_view.outline import Outline
from edutensor.viz.graph_view.repeats import find_repeats

COMFORTABLE = 16
"""Left to choose, the view opens modules for as long as there are no more boxes than this."""
_CROWDED = 48
"""Past this many boxes before a backward pass, loops are folded. So is one of `_MANY_ROUNDS`."""
_MANY_ROUNDS = 20


class Group(NamedTuple):
    """The op events of one box."""

    events: list[int]
    call: Call | None = None
    """What folds them. For a loop this is made up, and has no `number`."""
    number: int | None = None
    rounds: tuple[list[Group], ...] = ()
    first_round: int = 0


class Folding:
    """Of the whole recording, or with a `root`, of the inside of that call or loop."""

    def __init__(
        self, outline: Outline, depth: int | None, primitives: bool, root: Group | None = None
    ) -> None:
        self.outline, self.primitives, self.root = outline, primitives, root
        self.ops = outline.ops if root is None else root.events
        self.opens_layers = primitives or (depth is not None and depth >= outline.levels)
        """A layer, which is a module with none inside it, opens only when all others have."""
        self.depth = self._choose_depth() if depth is None else depth

    def _choose_depth(self) -> int:
        best, fewest, deepest = 1, 0, min(self.outline.levels, 7)
        for self.depth in range(1, deepest + 1) if deepest > 1 else ():
            boxes = len(list(islice(self.groups(), COMFORTABLE + 1)))
            if boxes > COMFORTABLE:
                break
            if boxes > fewest:
                best, fewest = self.depth, boxes
        return best

    def _folded_call(self, innermost: int | None) -> int | None:
        """The call that hides what happens in a call, if any does."""
        outline, log, level = self.outline, self.outline.log, 0
        around = outline.chains[self.root.number if self.root else None]
        for index in outline.chains[innermost][len(around) :]:
            if log.calls[index].kind == "fetch":
                return index
            if index not in outline.containers and log.calls[index].kind == "function":
                if not self.primitives or index in outline.optimizers:
                    return index
                continue
            # Beside a model, a module with nothing to train is a loss or the like, and no model.
            is_model = not outline.trained or log.calls[index].module in outline.trained
            is_layer = index not in outline.containers and (level > 0 or not is_model)
            if level >= self.depth or (is_layer and not self.opens_layers):
                return index
            level += 1
        return None

    def groups(self) -> Iterator[Group]:
        """One for each box, in order. No loop is folded across the start of a backward pass."""
        if self.root and self.root.rounds:
            yield from self._opened(self.root)
            return
        starts = sorted(backward.start for backward in self.outline.log.passes)
        for _, groups in groupby(self._calls(), key=lambda x: bisect_right(starts, x.events[0])):
            yield from self._with_loops_folded(list(groups))

    def around(self, op: int, name: str) -> Group:
        """The boxes that lead up to an op and a few that follow, as a call of that name."""
        groups = list(self._calls())
        at = bisect_right(groups, op, key=lambda group: group.events[0])
        near = groups[max(0, at - COMFORTABLE // 2) : at + COMFORTABLE // 4]
        return Group([event for group in near for event in group.events], Call("function", name))

    def _calls(self) -> Iterator[Group]:
        log, hidden_by = self.outline.log, dict[int | None, int | None]()

        def call_of(event: int) -> int | None:
            if (innermost := log.events[event].call) not in hidden_by:
                hidden_by[innermost] = self._folded_call(innermost)
            return hidden_by[innermost]

        for number, events in groupby(self.ops, key=call_of):
            if number is None:
                yield from (Group([event]) for event in events)
            else:
                yield Group(list(events), log.calls[number], number)

    def _with_loops_folded(self, groups: list[Group]) -> list[Group]:
        if len(groups) < _MANY_ROUNDS:
            return groups
        left, folded = len(groups), []
        for repeat in sorted(find_repeats(list(map(self._key, groups))), key=lambda x: -x.length):
            if left > _CROWDED or repeat.rounds >= _MANY_ROUNDS:
                folded.append(repeat)
                left -= repeat.length - 1
        for start, period, rounds in sorted(folded, reverse=True):
            stop = start + period * rounds
            pieces = tuple(groups[at : at + period] for at in range(start, stop, period))
            groups[start:stop] = [self._loop(pieces, 0)]
        return groups

    def _key(self, group: Group) -> Hashable:
        """Equal for the same work on the same line, by the same module. A fault has no equal."""
        log, event = self.outline.log, self.outline.log.events[group.events[-1]]
        has_nan = not self.outline.nan_events.isdisjoint(group.events)
        if event.error or has_nan or group.number in self.outline.optimizers:
            return group.events[0]
        call = group.call or (None if event.call is None else log.calls[event.call])
        source = (group.call and group.call.source) or event.source
        name = (group.call or event).name
        return name, source.file, source.line, source.column, call and call.module, event.device

    def _loop(self, rounds: tuple[list[Group], ...], first: int, is_part: bool = False) -> Group:
        log = self.outline.log
        heads = [group.call or log.events[group.events[0]] for group in rounds[0]]
        names = list(dict.fromkeys(head.name for head in heads))
        work = ", ".join(names if len(names) <= 3 else [*names[:2], "…"])
        name = f"{len(rounds):,} × {work}"
        if is_part:
            last = first + len(rounds)
            name = f"rounds {first + 1:,} to {last:,}" if rounds[1:] else f"round {last:,}"
        events = [event for each in rounds for group in each for event in group.events]
        return Group(events, Call("function", name, source=heads[0].source), None, rounds, first)

    def _opened(self, loop: Group) -> list[Group]:
        """The first rounds and the last in full, with one box for those between."""
        rounds = loop.rounds
        shown = max(1, COMFORTABLE // len(rounds[0]) - 1)
        if len(rounds) <= shown + 2:
            shown = len(rounds) - 1
        parts = [self._with_loops_folded(list(each)) for each in (*rounds[:shown], rounds[-1])]
        if between := rounds[shown:-1]:
            parts.insert(-1, [self._loop(between, loop.first_round + shown, is_part=True)])
        return [group for part in parts for group in part]
