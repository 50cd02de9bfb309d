"""Decides which calls are drawn as one box."""

from collections.abc import Iterator
from itertools import groupby, islice

from edutensor.viz.graph_view.outline import Outline

COMFORTABLE = 16
"""Left to choose, the view opens modules for as long as there are no more boxes than this."""


class Folding:
    """Of the whole recording, or with a `root`, of the inside of that call."""

    def __init__(
        self, outline: Outline, depth: int | None, primitives: bool, root: int | None = None
    ) -> None:
        self.outline, self.primitives, self.root = outline, primitives, root
        self.ops = outline.ops if root is None else outline.ops_in[root]
        self.opens_layers = primitives or (depth is not None and depth >= outline.levels)
        """A layer, which is a module with none inside it, opens only when all others have."""
        self.depth = self._choose_depth() if depth is None else depth

    def _choose_depth(self) -> int:
        best, fewest = 1, 0
        for self.depth in range(1, 8):
            boxes = len(list(islice(self.groups(), COMFORTABLE + 1)))
            if boxes > COMFORTABLE:
                break
            if boxes > fewest:
                best, fewest = self.depth, boxes
        return best

    def call_of(self, event: int) -> int | None:
        """The folded call that hides an event, if any does."""
        outline, log, level = self.outline, self.outline.log, 0
        for index in outline.chains[log.events[event].call][len(outline.chains[self.root]) :]:
            if index not in outline.containers and log.calls[index].kind == "function":
                if not self.primitives or index in outline.optimizers:
                    return index
                continue
            is_layer = level > 0 and index not in outline.containers
            if level >= self.depth or (is_layer and not self.opens_layers):
                return index
            level += 1
        return None

    def groups(self) -> Iterator[tuple[int | None, list[int]]]:
        """The op events of each box, with the call that folds them."""
        for call, events in groupby(self.ops, key=self.call_of):
            if call is None:
                yield from ((None, [event]) for event in events)
            else:
                yield call, list(events)
