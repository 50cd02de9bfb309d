"""The backward walk: the chain rule, applied to a whole graph.

A tensor that was used twice gets two gradients, which must be added before its own node runs. A
node is always younger than the nodes that it reads, so going from youngest to oldest ensures that.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING

from edutensor.arrays.strides import stretches_to
from edutensor.autograd import anomalies, errors
from edutensor.autograd.graph import Edge, Node, Slot
from edutensor.autograd.modes import Switch, mode
from edutensor.autograd.variable import is_tensor
from edutensor.events.observer import listener
from edutensor.events.position import Position, caller

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


class Walk:
    """One pass over the graph, to find the gradients of `targets`, or of all that keep theirs."""

    def __init__(self, roots: Sequence[Edge], targets: Collection[Slot] | None) -> None:
        nodes, slots = _reachable(roots)
        self.targets = {slot for slot in slots if slot.owner} if targets is None else set(targets)
        self.leaves = [slot for slot, node in slots.items() if node is None]
        self.order = _plan(nodes, slots if targets is None else targets)
        self.runs_user_code = any(n.runs_user_code for n in nodes) or any(s.hooks for s in slots)
        self.pending: dict[Slot, Tensor] = {}  # the sums so far
        self.found: dict[Slot, Tensor] = {}

    def run(self, retain_graph: bool, create_graph: bool) -> dict[Slot, Tensor]:
        """Carry the pending gradients back, and return the gradients of the targets."""
        check, here = mode.anomaly, None if retain_graph else caller()
        with Switch(grad=create_graph, anomaly=False, checkpoint=None):
            for node, wanted in self.order:
                grads = [self._collect(slot) for slot in node.slots]
                if wanted and any(grad is not None for grad in grads):
                    listener.observer.derivative(
                        partial(self._visit, node, grads, wanted, check, here), node
                    )
            for slot in self.leaves:
                self._collect(slot)
        return self.found

    def add(self, slot: Slot, grad: Tensor) -> Tensor:
        """Add one more gradient to a slot's sum."""
        total = self.pending[slot] = self.pending[slot] + grad if slot in self.pending else grad
        return total

    def _collect(self, slot: Slot) -> Tensor | None:
        """Take a slot's sum, now that it is complete."""
        grad = self.pending.pop(slot, None)
        if grad is None:
            return None
        for hook in list(slot.hooks.values()) if slot.hooks else ():
            if (replacement := hook(grad)) is not None:
                errors.check_hook_result(slot, replacement)
                grad = replacement
        if slot in self.targets:
            self.found[slot] = grad
        return grad

    def _visit(
        self,
        node: Node,
        grads: list[Tensor | None],
        wanted: list[int],
        check: bool,
        release_at: Position | None,
    ) -> None:
        if node.released_at:
            raise errors.backward_twice(node, node.released_at)
        for position, grad in zip(wanted, node.derive(grads, wanted), strict=True):
            if grad is not None and (edge := node.edges[position]):
                grad = _fitted(grad, edge.slot, node, position)
                if check:
                    anomalies.check_backward(node, position, grad)
                listener.observer.contribution(node, position, grad, self.add(edge.slot, grad))
        if release_at:
            node.release(release_at)


def _reachable(roots: Sequence[Edge]) -> tuple[set[Node], dict[Slot, Node | None]]:
    """All that lies behind the roots. A loop with its own stack, as graphs can be very deep."""
    nodes: set[Node] = set()
    slots: dict[Slot, Node | None] = {}
    stack = list(roots)
    while stack:
        node, slot = stack.pop()
        slots[slot] = node
        if node and node not in nodes:
            nodes.add(node)
            stack.extend(filter(None, node.edges))
    return nodes, slots


def _plan(nodes: set[Node], targets: Collection[Slot]) -> list[tuple[Node, list[int]]]:
    """The nodes, youngest first, each with those of its inputs that lie on a way to a target."""
    useful, order = set(targets), []
    for node in sorted(nodes, key=lambda node: node.serial):
        wanted = [i for i, edge in enumerate(node.edges) if edge and edge.slot in useful]
        if wanted:
            useful.update(node.slots)
        order.append((node, wanted))
    return order[::-1]


def _fitted(grad: object, slot: Slot, node: Node, position: int) -> Tensor:
    """Check a gradient against its slot. Where the input was broadcast, sum over the copies."""
    if not is_tensor(grad) or grad._array.device is not slot.device:
        raise errors.bad_gradient(node, position, slot, grad)
    if grad._array.shape != slot.shape:
        if not stretches_to(slot.shape, grad._array.shape):
            raise errors.bad_gradient(node, position, slot, grad)
        grad = grad.sum_to_size(slot.shape)
    return grad._convert(slot.device, slot.dtype, "gradient")
