"""The graph as PyTorch shows it, through `grad_fn`, and as the handlers read it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from edutensor import absent, core
from edutensor.core.op import ADD, DIV, MUL, SUB, Op
from edutensor.extending import extends

if TYPE_CHECKING:
    from edutensor.core.backward import Walk
    from edutensor.ops import Tensor


class Select(Op):
    """Picks one result of a `Function`. Each result has such a node, and they share one input."""

    def __init__(self, name: str, index: int) -> None:
        self.name, self.index = name, index

    def backward(self, node: core.Node, grad: core.Tensor, walk: Walk) -> None:
        """The function's node gets no sum, but a dictionary with a gradient for each result."""
        function = node.inputs[0]
        walk.sums[function] = (walk.sums[function] or {}) | {self.index: grad}


def maker_of(node: Any) -> tuple[Any, int]:
    """The node whose op computed a tensor, and which of its results the tensor is."""
    is_selector = node is not None and isinstance(node.op, Select)
    return (node.inputs[0], node.op.index) if is_selector else (node, 0)


def running(walk: Walk) -> list[core.Node]:
    """The nodes whose derivatives a backward pass is about to compute."""
    nodes = [node for node in walk.order if not isinstance(node.op, Select)]
    return [node for node in nodes if not walk.sums.keys().isdisjoint(node.inputs.values())]


@extends(core.Node)
class Node(core.Node):
    """What `grad_fn` returns."""

    def name(self) -> str:
        """The op's name, as in `MulBackward`. A leaf's node is `AccumulateGrad`."""
        if self.op is None:
            return "AccumulateGrad"
        return "".join(word[:1].upper() + word[1:] for word in self.op.name.split("_")) + "Backward"

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """For each input: its node, or None if it needs no gradient, and which result it is."""
        node, _ = maker_of(self)
        op, inputs = node.op, node.inputs
        # A mask or an index has no rule, and no entry.
        nodes = [x for n, x in inputs.items() if n in op.rules or n >= len(op.parameters)]
        if len(nodes) == 1 and (op in (ADD, MUL, DIV) or (op is SUB and 0 in inputs)):
            nodes.append(None)  # PyTorch makes a tensor of the number in `x * 2`
        return tuple(map(maker_of, nodes))

    @property
    def variable(self) -> Tensor:
        """The leaf that an `AccumulateGrad` belongs to."""
        leaf: Any = self.owner() if self.owner and not self.op else None
        if leaf is None:
            raise AttributeError(
                f"{self} has no variable. Only the node of a leaf has one, and only while the "
                "program keeps that leaf and it requires grad."
            )
        return leaf  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<{self.name()}>"


absent.explain_missing_names(globals())
