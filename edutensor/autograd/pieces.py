"""Keeps backward linear when many ops each read or write a small part of one tensor.

The gradient of `x[i]` is zero except in row i. To build that for each of n rows, and add them up,
would take n * n steps. So such a rule only says what to do, and it is done in place, on a sum that
nobody but the walk has seen.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from edutensor.autograd.graph import Node, Slot

if TYPE_CHECKING:
    from edutensor.autograd.walk import Walk
    from edutensor.tensors.core import Tensor


class Piece(NamedTuple):
    """A gradient that is zero except for some values. `add_to(None)` starts from zeros."""

    values: Tensor
    add_to: Callable[[Tensor | None], Tensor]


class Remainder(NamedTuple):
    """A gradient with one part set to zero, which `erase` does in place."""

    values: Tensor
    erase: Callable[[Tensor], Tensor]


def deliver(walk: Walk, node: Node, slot: Slot, grad: Piece | Remainder) -> Tensor:
    """Add to a slot's sum, and return the values that were added."""
    total = walk.pending.get(slot)
    if isinstance(grad, Piece):
        new = grad.add_to(None if total is None else _private(walk, slot, total))
        added = new if total is None else grad.values
    else:
        added = grad.erase(_private(walk, node.slots[0], grad.values))
        new = added if total is None else total + added
    walk.pending[slot], walk.private[slot] = new, new._array.storage._serial
    return added


def _private(walk: Walk, slot: Slot, total: Tensor) -> Tensor:
    """A slot's sum if it was made here and shown to nobody, and otherwise a copy."""
    was_shown = slot not in walk.pending and (slot.hooks or slot in walk.found)
    is_ours = walk.private.get(slot) == total._array.storage._serial
    return total if is_ours and not was_shown else total.clone()
