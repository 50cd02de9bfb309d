"""The two ways to ask for gradients: `backward` adds them to `.grad`, and `grad` returns them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from edutensor import core
from edutensor.core import backward as engine
from edutensor.core.events import intercept
from edutensor.core.storage import serials

if TYPE_CHECKING:
    from edutensor.ops import Tensor

Tensors: TypeAlias = "Tensor | Iterable[Tensor]"
Gradients: TypeAlias = "Tensor | Iterable[Tensor | None] | None"


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to the `.grad` of every leaf, or of `inputs` alone."""
    engine.backward(*_paired(tensors, grad_tensors), retain_graph, create_graph, inputs)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
) -> tuple[Tensor | None, ...]:
    """Return the gradient of `outputs` for each of `inputs`, and leave the leaves' `.grad` alone.

    With `create_graph` the results have a graph of their own, and can be differentiated again.
    """
    if not only_inputs:
        raise ValueError("only_inputs=False is not supported. To fill every .grad, use backward().")
    targets = [engine.node_of(x, "autograd.grad(inputs=...)") for x in _listed(inputs)]
    outputs, seeds = _paired(outputs, grad_outputs)
    for output in outputs:
        engine.node_of(output, "autograd.grad()")
    walk = _CollectingWalk(outputs, seeds, set(targets), retain_graph, create_graph)
    intercept("walk", walk.run, walk)
    for position, node in enumerate(targets):
        if node not in walk.collected and not allow_unused:
            raise RuntimeError(
                f"Input {position} was not used to compute the outputs, so it has no gradient. "
                "Pass allow_unused=True to get None for it."
            )
    return tuple(map(walk.collected.get, targets))


class _CollectingWalk(engine.Walk):
    """Keeps the gradients of its targets. It fills only a `.grad` that `retain_grad` asked for."""

    collected: dict[core.Node, Any]

    def store(self, found: dict[core.Node, core.Tensor]) -> None:
        self.collected = found
        self.private_since = next(serials)  # the caller will see these, so no `.grad` may own one
        super().store({node: gradient for node, gradient in found.items() if node.op})


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, core.Tensor) else list(tensors)


def _paired(outputs: Tensors, gradients: Gradients) -> tuple[list[Tensor], list[Tensor | None]]:
    outputs = _listed(outputs)
    seeds = [None] * len(outputs) if gradients is None else _listed(gradients)
    if len(seeds) != len(outputs):
        raise RuntimeError(f"There are {len(outputs)} outputs but {len(seeds)} gradients for them.")
    return outputs, seeds


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """`data.detach().requires_grad_(requires_grad)`, as programs for PyTorch 0.3 write it."""
    if not isinstance(data, core.Tensor):
        raise TypeError(f"Variable takes a tensor, not {type(data).__name__}. Use tensor(...).")
    return data.detach().requires_grad_(requires_grad)
