"""A graph of lesson 4's `Scalar`s that notes what a student's walk does with it.

Work is counted and not timed, so a walk that would never finish is stopped at once.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from edutensor.course.checking import require, tried

if TYPE_CHECKING:
    from edutensor.course.lesson04 import Scalar

_TOO_DEEP = (
    "That is too deep for recursion. Use a loop, with a list of the nodes that are still to be "
    "explored."
)


class WatchedSlope(float):
    """A slope, which notes each gradient of its node that it is multiplied by."""

    node: Scalar
    source: Scalar
    passed: list[float]

    def __mul__(self, other: float) -> float:
        if other == self.node.grad and other is not self:
            self.passed.append(other)
        return float(self) * other

    __rmul__ = __mul__


class _ReadLimitedInputs(list[tuple["Scalar", float]]):
    """A node's inputs, which raise an error if they are read too often."""

    def __init__(self, case: str, inputs: Iterable[tuple[Scalar, float]]) -> None:
        super().__init__(inputs)
        self.case, self.reads = case, 0

    def __iter__(self) -> Iterator[tuple[Scalar, float]]:
        self.reads += 1
        require(
            self.reads <= 200,
            f"{self.case}, this was stopped after 200 visits to one node. A loop that never ends "
            "does that, and so does one that follows every path. Explore a node only the first "
            "time that you meet it.",
        )
        return super().__iter__()


class Graph:
    """A case for a check: its root, and by name each leaf with its true gradient."""

    def __init__(self, case: str, root: Scalar, **leaves: tuple[Scalar, float]) -> None:
        self.case, self.root, self.leaves = case, root, leaves
        self.edges: list[WatchedSlope] = []
        seen, stack = {root}, [root]
        while stack:
            node = stack.pop()
            stack += {source for source, _ in node.inputs} - seen
            seen.update(source for source, _ in node.inputs)
            node.inputs = _ReadLimitedInputs(
                case, (self._watched(node, *pair) for pair in node.inputs)
            )
        self.nodes = sorted(seen, key=lambda node: node.serial, reverse=True)

    def _watched(self, node: Scalar, source: Scalar, slope: float) -> tuple[Scalar, float]:
        self.edges.append(edge := WatchedSlope(slope))
        edge.node, edge.source, edge.passed = node, source, []
        return source, edge

    def running(self) -> AbstractContextManager[None]:
        """A context in which to run the student's code."""
        return tried(
            self.case, {"maximum recursion depth": _TOO_DEEP} if len(self.nodes) > 999 else {}
        )
