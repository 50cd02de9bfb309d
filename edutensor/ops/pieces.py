"""Keeps backward linear when many ops each read or write a small part of one tensor.

The gradient of `x[i]` is zero except in row i. To build that for each of n rows, and add them up,
would take n * n steps. So such a rule only says what to do, and it is done in place, on a sum that
nobody but the walk has seen.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from edutensor.core import Node
from edutensor.core.backward import Walk
from edutensor.core.events import notify, state
from edutensor.core.op import Op
from edutensor.ops import Tensor


class Piece(NamedTuple):
    """A gradient that is zero except for some values. `add_to(None)` starts from zeros."""

    values: Tensor
    add_to: Callable[[Tensor | None], Tensor]


class Remainder(NamedTuple):
    """A gradient with one part set to zero, which `erase` does in place."""

    values: Tensor
    erase: Callable[[Tensor], Tensor]


class PiecewiseOp(Op):
    """An op whose rules may return a `Piece` or a `Remainder`."""

    def backward(self, node: Node, grad: Any, walk: Walk) -> None:
        # All rules run before any result is delivered, since a remainder erases a part of `grad`.
        results: Any = _Results(walk)
        super().backward(node, grad, results)
        for target, result in results.items:
            if isinstance(result, Piece | Remainder):
                _deliver(walk, node, target, result)
            else:
                walk.add(target, result)


class _Results:
    """Stands in for the walk, and collects what is added."""

    def __init__(self, walk: Walk) -> None:
        self.sums, self.items = walk.sums, list[tuple[Node, Any]]()

    def add(self, target: Node, result: Any) -> None:
        self.items.append((target, result))


def _deliver(walk: Walk, node: Node, target: Node, grad: Piece | Remainder) -> None:
    # For each node whose sum was made here, the serial of that sum's storage.
    made_here: dict[Any, int] = vars(walk).setdefault("made_here", {})
    total = walk.sums[target]
    if isinstance(grad, Piece):
        is_private = total is None or made_here.get(target) == total._array.storage._serial
        new = grad.add_to(total if is_private else total.clone())
        added = new if total is None else grad.values
    else:
        was_shown = node.hooks or node.owner or node in walk.targets
        is_private = not was_shown and made_here.get(node) == grad.values._array.storage._serial
        added = grad.erase(grad.values if is_private else grad.values.clone())
        new = added if total is None else total + added
    walk.sums[target], made_here[target] = new, new._array.storage._serial
    if state.handlers:
        notify("contribution", target, added, new)
