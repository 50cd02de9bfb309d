"""Finds where NaN and infinity begin: in a tensor that was given, in a result, or in a gradient."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from edutensor.recording.log import Event, Log, Source
from edutensor.viz.captions.tensor_facts import SEVERITY, not_finite


class Origin(NamedTuple):
    kind: str
    """"NaN" or "inf"."""
    place: Literal["given", "result", "gradient"]
    tensor: int
    event: int
    """The op or derivative that made the tensor. For one that was given, the first to read it."""
    source: Source
    """The line of that op, also for its derivative."""


def origins(log: Log) -> list[Origin]:
    """Each place that has a worse value than all that it was computed from, in order.

    Infinity may be meant, as in an attention mask. It is harmless if no later result has any.
    """
    levels = {n: SEVERITY.index(x) for n, t in enumerate(log.tensors) if (x := not_finite(t))}
    return list(_Search(log, levels).run()) if levels else []


class _Search:
    def __init__(self, log: Log, levels: dict[int, int]) -> None:
        self.log, self.levels = log, levels
        self.explained: dict[int | None, int] = {}  # by storage, since views share their values
        self.arrived: dict[int, int] = {}  # the worst gradient of each tensor, in this pass

    def run(self) -> Iterator[Origin]:
        starts = {each.start: each for each in self.log.passes}
        stops = {each.stop: each for each in self.log.passes}
        for index, event in enumerate(self.log.events):
            for target, grad in stops[index].stored if index in stops else ():
                self._passed_on([grad], self.arrived.get(target, 0))
            if index in starts:
                self.arrived = {x.target: self._worst([x.total]) for x in starts[index].seeds}
            if event.kind == "grad":
                yield from self._backward(index, event)
            elif event.inputs or event.outputs:
                yield from self._forward(index, event)

    def _worst(self, tensors: Iterable[int]) -> int:
        return max((self.levels.get(tensor, 0) for tensor in tensors), default=0)

    def _passed_on(self, tensors: Iterable[int], given: int) -> None:
        """A tensor whose values were not recorded is taken to be as bad as its causes."""
        for number in tensors:
            info = self.log.tensors[number]
            if given and info.values is None and info.statistics is None:
                self.levels[number] = given
            if level := self.levels.get(number):
                self.explained[info.storage] = max(level, self.explained.get(info.storage, 0))

    def _forward(self, index: int, event: Event) -> Iterator[Origin]:
        for number in event.inputs:
            level = self.levels.get(number, 0)
            if level > self.explained.get(self.log.tensors[number].storage, 0):
                yield Origin(SEVERITY[level], "given", number, index, event.source)
                self._passed_on([number], 0)
        given = self._worst(event.inputs)
        if (level := self._worst(event.outputs)) > given:
            worst = max(event.outputs, key=lambda number: self.levels.get(number, 0))
            yield Origin(SEVERITY[level], "result", worst, index, event.source)
        self._passed_on(event.outputs, given)

    def _backward(self, index: int, event: Event) -> Iterator[Origin]:
        """A derivative also reads its op's operands and results, which may be the cause."""
        op = event if event.forward is None else self.log.events[event.forward]
        read = (*event.inputs, *op.inputs, *(sent.target for sent in event.contributions))
        given = max([self._worst(read), *(self.arrived.get(x, 0) for x in event.inputs)])
        reported = given
        for sent in event.contributions:
            before = self.arrived.get(sent.target, 0)
            self._passed_on([sent.gradient, sent.total], given)
            own, total = self._worst([sent.gradient]), self._worst([sent.total])
            self.arrived[sent.target] = max(before, own, total)
            if (level := max(own, total if total > before else 0)) > reported:  # as in inf - inf
                reported = level
                yield Origin(SEVERITY[level], "gradient", sent.total, index, op.source)
