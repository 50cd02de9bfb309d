"""Finds where NaN and infinity begin: in a tensor that was given, in a result, or in a gradient."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from edutensor.recording.log import BackwardPass, Event, Log, Source
from edutensor.viz.analyses.caching import once_per_log
from edutensor.viz.analyses.underflow import is_scaled
from edutensor.viz.captions.tensor_facts import SEVERITY, not_finite

Place = Literal["given", "result", "gradient"]


class Origin(NamedTuple):
    kind: str
    """"NaN" or "inf"."""
    place: Place
    tensor: int
    event: int
    """The op or derivative that made the tensor. For one that was given, the first to read it."""
    source: Source
    """The line of that op, also for its derivative."""
    cause: Origin | None = None
    """For NaN that was computed from infinity, where that began."""
    is_meant: bool = False
    """Infinity that was given or written out, as in an attention mask."""
    follows_update: bool = False
    """An op has already left NaN or infinity in a parameter."""
    is_harmful: bool = False
    """It reaches a loss, a `.grad` or a parameter; or, unless it is meant, a final result."""


@once_per_log
def origins(log: Log) -> list[Origin]:
    """Each place that has a worse value than all that it was computed from, in order."""
    levels = {n: SEVERITY.index(x) for n, t in enumerate(log.tensors) if (x := not_finite(t))}
    return _Search(log, levels).run() if levels else []


class _Taint(NamedTuple):
    """How bad some values are, as a place in `SEVERITY`, and the origins of the worst."""

    level: int = 0
    roots: frozenset[int] = frozenset()


_CLEAN = _Taint()


def _worst(taints: Iterable[_Taint]) -> _Taint:
    worst = _CLEAN
    for taint in taints:
        if taint.level > worst.level:
            worst = taint
        elif taint.level == worst.level and not taint.roots <= worst.roots:
            worst = _Taint(taint.level, taint.roots | worst.roots)
    return worst


class _Search:
    def __init__(self, log: Log, levels: dict[int, int]) -> None:
        self.log, self.levels = log, levels
        self.found: list[Origin] = []
        self.explained: dict[int | None, _Taint] = {}  # by storage, since views share their values
        self.arrived: dict[int, _Taint] = {}  # the worst gradient of each tensor, in this pass
        self.unread: dict[int | None, _Taint] = {}  # results that no op has read, by storage
        self.harmful: set[int] = set()
        self.is_spoiled = False

    def run(self) -> list[Origin]:
        starts = {each.start: each for each in self.log.passes}
        stops = {each.stop: each for each in self.log.passes}
        for index, event in enumerate(self.log.events):
            if index in stops:
                self._store(stops[index])
            if index in starts:
                seeds = starts[index].seeds
                self.arrived = {x.target: self._taint([x.total]) for x in seeds}
                self.harmful |= self._taint(x.target for x in seeds).roots
            if event.kind == "grad":
                self._backward(index, event)
            elif event.inputs or event.outputs:
                self._forward(index, event)
        if last := stops.get(len(self.log.events)):
            self._store(last)
        for root in {root for taint in self.unread.values() for root in taint.roots}:
            if not self.found[root].is_meant and self.found[root].place != "gradient":
                self.harmful.add(root)
        return [x._replace(is_harmful=n in self.harmful) for n, x in enumerate(self.found)]

    def _store(self, backward: BackwardPass) -> None:
        """A `GradScaler` lets gradients overflow on purpose, and then skips the step."""
        taints = [self.arrived.get(target, _CLEAN) for target, _ in backward.stored]
        for (_, grad), taint in zip(backward.stored, taints, strict=True):
            self._passed_on([grad], taint)
        if any(taint.level for taint in taints) and not is_scaled(self.log, backward):
            self.harmful |= self._taint(grad for _, grad in backward.stored).roots

    def _taint(self, tensors: Iterable[int]) -> _Taint:
        return _worst(
            _Taint(self.levels[n], self.explained.get(self.log.tensors[n].storage, _CLEAN).roots)
            for n in tensors
            if n in self.levels
        )

    def _passed_on(self, tensors: Iterable[int], given: _Taint) -> None:
        """A tensor whose values were not recorded is taken to be as bad as its causes."""
        for number in tensors:
            info = self.log.tensors[number]
            if given.level and info.values is None and info.statistics is None:
                self.levels[number] = given.level
            if level := self.levels.get(number):
                before = self.explained.get(info.storage, _CLEAN)
                self.explained[info.storage] = _worst([before, _Taint(level, given.roots)])

    def _begin(self, place: Place, tensor: int, index: int, level: int, given: _Taint) -> _Taint:
        event, kind = self.log.events[index], SEVERITY[level]
        op = event if event.forward is None else self.log.events[event.forward]
        is_written = not op.inputs or any("inf" in str(argument) for argument in op.arguments)
        is_meant = kind == "inf" and (place == "given" or (place == "result" and is_written))
        cause = self.found[min(given.roots)] if given.roots else None
        self.found.append(
            Origin(kind, place, tensor, index, op.source, cause, is_meant, self.is_spoiled)
        )
        return _Taint(level, frozenset([len(self.found) - 1]))

    def _forward(self, index: int, event: Event) -> None:
        tensors = self.log.tensors
        for number in event.inputs:
            level = self.levels.get(number, 0)
            if level > self.explained.get(tensors[number].storage, _CLEAN).level:
                self._passed_on([number], self._begin("given", number, index, level, _CLEAN))
            self.unread.pop(tensors[number].storage, None)
        given = self._taint(event.inputs)
        if (level := self._taint(event.outputs).level) > given.level:
            worst = max(event.outputs, key=lambda number: self.levels.get(number, 0))
            given = self._begin("result", worst, index, level, given)
        self._passed_on(event.outputs, given)
        for number in (number for number in event.outputs if number in self.levels):
            self.unread[tensors[number].storage] = given
            if tensors[number].role == "parameter":
                self.harmful |= given.roots
                self.is_spoiled = True

    def _backward(self, index: int, event: Event) -> None:
        """A derivative also reads its op's operands and results, which may be the cause."""
        op = event if event.forward is None else self.log.events[event.forward]
        read = (*event.inputs, *op.inputs, *(sent.target for sent in event.contributions))
        given = _worst([self._taint(read), *(self.arrived.get(x, _CLEAN) for x in event.inputs)])
        for sent in event.contributions:
            before = self.arrived.get(sent.target, _CLEAN)
            own, total = (self.levels.get(x, 0) for x in (sent.gradient, sent.total))
            level = max(own, total if total > before.level else 0)  # as in inf - inf
            if level > given.level:
                given = self._begin("gradient", sent.total, index, level, given)
            self._passed_on([sent.gradient], given)
            self._passed_on([sent.total], _worst([given, before]))
            self.arrived[sent.target] = _worst([before, self._taint([sent.gradient, sent.total])])
