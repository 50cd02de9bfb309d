"""The backward walk: the chain rule, applied to a whole graph.

A tensor that was used twice gets two gradients, which must be added before its own node runs. So
the nodes run in reverse topological order: each after all the nodes that read its result.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property, partial
from operator import attrgetter
from typing import TYPE_CHECKING

from edutensor.autograd import anomalies, errors, pieces
from edutensor.autograd.graph import Edge, Node, Slot
from edutensor.autograd.modes import mode
from edutensor.events.observer import listener
from edutensor.events.position import caller

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


def reverse_topological_order(roots: Iterable[Edge]) -> list[Node]:
    """The nodes behind the roots. A loop with its own stack, as graphs can be very deep."""
    nodes = set()
    stack: list[Edge | None] = list(roots)
    while stack:
        edge = stack.pop()
        if edge and edge.node and edge.node not in nodes:
            nodes.add(edge.node)
            stack += edge.node.edges
    # A node is made after the nodes that it reads, so the order of making is a topological one.
    return sorted(nodes, key=attrgetter("serial"), reverse=True)


class Walk:
    """One pass over the graph. It finds the gradient of every tensor that keeps one in `.grad`."""

    targets: Collection[Slot] | None = None  # or of these alone,
    useful: Collection[Slot] | None = None  # along the edges that lead to them
    ran_user_code = False

    def __init__(self, roots: Iterable[Edge], retain_graph: bool, create_graph: bool) -> None:
        self.order = reverse_topological_order(roots)
        self.create_graph, self.checks_nan = create_graph, mode.anomaly
        self.release_at = None if retain_graph else caller()
        self.pending: dict[Slot, Tensor] = {}  # the sums so far
        self.found: dict[Slot, Tensor] = {}
        self.private: dict[Slot, int] = {}  # see `pieces`

    def run(self) -> dict[Slot, Tensor]:
        """Carry the pending gradients back, and return those that were asked for."""
        before = mode.grad, mode.anomaly, mode.checkpoint
        try:
            # The rules are tensor ops. They add nodes only if a second derivative is wanted.
            mode.grad, mode.anomaly, mode.checkpoint = self.create_graph, False, None
            for node in self.order:
                self.visit(node)
            for leaf in list(self.pending):
                self.collect(leaf)
        finally:
            mode.grad, mode.anomaly, mode.checkpoint = before
        return self.found

    def visit(self, node: Node) -> None:
        """Run a node, if a gradient has reached it and one of its inputs wants one."""
        grads = list(map(self.collect, node.slots))
        wanted = self.wanted_inputs(node)
        if not wanted or set(grads) == {None}:
            return
        if observer := listener.observer:
            observer.derivative(partial(self.propagate, node, grads, wanted), node)
        else:
            self.propagate(node, grads, wanted)

    def wanted_inputs(self, node: Node) -> list[int]:
        wanted = []
        for position, edge in enumerate(node.edges):
            if edge and (self.useful is None or edge.slot in self.useful):
                wanted.append(position)
        return wanted

    def propagate(self, node: Node, grads: list[Tensor | None], wanted: list[int]) -> None:
        """Turn the gradients of a node's outputs into those of its inputs, and send them on."""
        if node.released_at:
            raise errors.backward_twice(node, node.released_at)
        self.ran_user_code |= node.runs_user_code
        for position, grad in zip(wanted, node.derive(grads, wanted), strict=True):
            if grad is None or not (edge := node.edges[position]):
                continue
            if isinstance(grad, (pieces.Piece, pieces.Remainder)):
                grad = pieces.deliver(self, node, edge.slot, grad)
            else:
                grad = fitted(grad, edge.slot)
                self.add(edge.slot, grad)
            if self.checks_nan:
                anomalies.check_backward(node, position, grad)
            if observer := listener.observer:
                observer.contribution(node, position, grad, self.pending[edge.slot])
        if self.release_at:
            node.release(self.release_at)
        for edge in node.edges:  # a leaf's hooks run as soon as its sum is complete
            if edge and edge.slot.hooks and not edge.node and self.last_users[edge.slot] is node:
                self.collect(edge.slot)

    @cached_property
    def last_users(self) -> dict[Slot, Node]:
        return {edge.slot: node for node in self.order for edge in node.edges if edge}

    def add(self, slot: Slot, grad: Tensor) -> None:
        """Add one more gradient to a slot's sum."""
        self.pending[slot] = self.pending[slot] + grad if slot in self.pending else grad

    def collect(self, slot: Slot) -> Tensor | None:
        """Take a slot's sum, now that it is complete."""
        grad = self.pending.pop(slot, None)
        if grad is None:
            return None
        if slot.hooks:
            grad, self.ran_user_code = slot.run_hooks(grad), True
        is_wanted = bool(slot.owner) if self.targets is None else slot in self.targets
        if is_wanted:
            self.found[slot] = grad
        return grad


def fitted(grad: Tensor, slot: Slot) -> Tensor:
    """A gradient in its input's shape and dtype. Where that was broadcast, sum over the copies."""
    if grad._array.shape != slot.shape:
        grad = grad._sum_to(slot.shape)
    if grad._array.dtype is not slot.dtype:
        grad = grad._convert(slot.device, slot.dtype, "gradient")
    return grad
