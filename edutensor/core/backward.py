"""The backward pass: the chain rule, applied to a whole graph.

A tensor that was used twice gets two gradients, which must be added before its own node runs. So
the nodes run in reverse topological order: each after all the nodes that read its result.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any
from weakref import ref

from edutensor.core import errors, launch
from edutensor.core.array import Array, stretches_to
from edutensor.core.events import caller, intercept, notify, state
from edutensor.core.op import cast, sum_to
from edutensor.core.storage import Storage, serials
from edutensor.core.tensor import Node, Tensor


def backward(
    outputs: Sequence[Tensor],
    gradients: Sequence[Tensor | None],
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """Add the gradient of the outputs to the `.grad` of every leaf, or only to that of `inputs`."""
    targets = None
    if inputs is not None:
        targets = []
        for x in [inputs] if isinstance(inputs, Tensor) else inputs:
            targets.append(node_of(x, "backward(inputs=...)"))
            targets[-1].owner = ref(x)
        errors.check_inputs(targets)
    walk = Walk(outputs, gradients, targets, retain_graph, create_graph)
    if state.handlers:
        intercept("walk", walk.run, walk)
    else:
        walk.run()


def node_of(tensor: Tensor, purpose: str = "backward()") -> Node:
    if tensor._node is None:
        raise errors.no_gradient(tensor, purpose)
    return tensor._node


def topological_order(roots: Iterable[Node]) -> list[Node]:
    """The roots and all the nodes behind them, each after its inputs."""
    reached: set[Node] = set()
    stack: list[Node | None] = list(roots)
    while stack:  # a loop with its own stack, since a graph can be too deep for recursion
        node = stack.pop()
        if node and node not in reached:
            reached.add(node)
            stack += node.inputs.values()
    # A node is made after its inputs, so the order of making will do. Each leaf is moved to just
    # before its first use. Its hooks then run as soon as its gradient is complete, and can start
    # to send that to another device while the rest of the pass goes on.
    order: dict[Any, None] = {}  # a dictionary is a set that keeps its order
    for node in sorted(reached, key=attrgetter("serial")):
        if node.op:
            order.update(dict.fromkeys([*node.inputs.values(), node]))
    order.update(dict.fromkeys(roots))
    return list(filter(None, order))


def leading_to(targets: Collection[Node], order: list[Node]) -> list[Node]:
    """The nodes that a gradient passes on its way to the targets, and those themselves."""
    useful = set(targets)
    for node in order:
        if not useful.isdisjoint(node.inputs.values()):
            useful.add(node)
    return [node for node in order if node in useful]


class Walk:
    """One backward pass. With `targets`, it goes only along the paths that lead to them."""

    def __init__(
        self,
        outputs: Sequence[Tensor],
        gradients: Sequence[Tensor | None],
        targets: Collection[Node] | None,
        retain_graph: bool | None,
        create_graph: bool,
    ) -> None:
        self.create_graph, self.targets = create_graph, targets or ()
        self.retain_graph = create_graph if retain_graph is None else retain_graph
        self.position = caller()
        self.deriving: Node | None = None
        # Storages made after this serial belong to the walk, so a `.grad` may take one over. A
        # user's hook might keep one too, so the number is taken anew after each hook.
        self.private_since = next(serials)
        self.given_away: set[Storage] = set()

        roots = list(map(node_of, outputs))
        order = topological_order(roots)
        self.order = (order if targets is None else leading_to(targets, order))[::-1]
        # Each node that wants a gradient and is still to come, with the sum that has reached it.
        self.sums: dict[Any, Any] = dict.fromkeys(self.order)
        for root, gradient in zip(roots, gradients, strict=True):
            if gradient is None and math.prod(root.shape) == 1:  # the derivative of x by x is 1
                gradient = Tensor(launch.full(root.shape, 1, root.dtype, root.device))
            elif not isinstance(gradient, Tensor) or not errors.fits(root, gradient, dtype=False):
                raise errors.bad_seed(root, gradient)
            if root in self.sums:
                self.add(root, gradient)

    def run(self) -> None:
        # The rules are tensor ops. They add nodes only if a second derivative is wanted.
        was_enabled, found = state.grad_enabled, {}
        try:
            state.grad_enabled = self.create_graph
            for node in self.order:
                grad = self.sums.pop(node)  # complete by now, since all its readers have run
                if grad is None:
                    continue
                for hook in node.hooks:
                    grad = hook(grad)
                    self.private_since = next(serials)
                if node.owner or node in self.targets:
                    found[node] = grad
                if self.sums.keys().isdisjoint(node.inputs.values()):
                    continue  # a leaf, or a node whose inputs lead to no target
                if state.handlers:
                    intercept("derivative", partial(self.derive, node, grad), node)
                else:
                    self.derive(node, grad)
            self.store(found)
        finally:
            state.grad_enabled = was_enabled

    def derive(self, node: Node, grad: Tensor) -> None:
        """Apply the rules of a node's op, and then let go of the values that it saved."""
        if node.released_at:
            raise errors.backward_twice(node)
        assert node.op
        self.deriving = node
        node.op.backward(node, grad, self)
        if node.holds_values and not self.retain_graph:
            node.saved, node.released_at = {}, self.position

    def add(self, node: Any, grad: Tensor) -> None:
        """Bring a gradient to the shape and dtype of a node's tensor, and add it to its sum."""
        x = grad._array if isinstance(grad, Tensor) else None
        if not x or x.device is not node.device or not stretches_to(node.shape, x.shape):
            raise errors.bad_gradient(self.deriving, node, grad)
        if x.shape != node.shape:
            grad = sum_to(grad, node.shape)
        if grad._array.dtype is not node.dtype:
            grad = cast(grad, node.dtype, "gradient")
        total = self.sums[node]
        self.sums[node] = grad if total is None else total + grad
        if state.handlers:
            notify("contribution", node, grad, self.sums[node])

    def store(self, found: dict[Node, Tensor]) -> None:
        """Add gradients to `.grad`. All that can fail comes first, so a failure changes nothing."""
        ready = []
        for node, grad in found.items():
            if node.owner and (tensor := node.owner()) is not None:
                for now in (tensor, tensor._grad):  # `Module.to` may have converted them since
                    x = node if now is None else now._array
                    if (x.shape, x.dtype, x.device) != (node.shape, node.dtype, node.device):
                        raise errors.no_longer_fits(node, now)
                if self.create_graph:  # the new `.grad` must have a history too
                    grad = grad.clone() if tensor._grad is None else tensor._grad + grad
                elif tensor._grad is None or grad._array.storage._serial < self.private_since:
                    # An older array that is only added could be a `.grad` that is about to change.
                    grad = Tensor(self.own(grad._array))
                ready.append((node, tensor, grad))
        for _, tensor, grad in ready:
            if self.create_graph or tensor._grad is None:
                tensor._grad = grad
            else:
                total = tensor._grad._array
                total.begin_write(self.position)
                launch.elementwise("add", total, grad._array, out=total)
        if state.handlers:
            for node, tensor, _ in ready:
                notify("stored", node, tensor)

    def own(self, array: Array) -> Array:
        """An array for a `.grad` to keep and to change. One that others may see is copied."""
        storage = array.storage
        is_whole = array.geometry.is_contiguous and array.geometry.nbytes == storage._nbytes
        if is_whole and storage._serial > self.private_since and storage not in self.given_away:
            self.given_away.add(storage)  # `a + b` sends the same gradient to both
            return array
        return launch.copy(array, "own .grad")
