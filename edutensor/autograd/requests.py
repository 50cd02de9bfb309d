"""The two ways to ask for gradients: `backward` adds them to `.grad`, and `grad` returns them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from edutensor.arrays import launch, storage
from edutensor.autograd import errors
from edutensor.autograd.graph import Edge, Slot
from edutensor.autograd.modes import Switch, mode
from edutensor.autograd.variable import is_tensor
from edutensor.autograd.walk import Walk
from edutensor.events.observer import listener

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor

T = TypeVar("T")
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
    targets = None
    if inputs is not None:
        if not (inputs := _listed(inputs)):
            raise RuntimeError("inputs is empty. Leave it out to reach every leaf.")
        for tensor in inputs:
            tensor.retain_grad()
        targets = [tensor._slot("backward(inputs=...)") for tensor in inputs]
    walk = _seeded_walk(tensors, grad_tensors, targets, "backward()")
    if targets:  # a tensor on the way to them that retains its gradient gets it too
        walk.targets |= {s for node, wanted in walk.order if wanted for s in node.slots if s.owner}
    keep = create_graph if retain_graph is None else retain_graph
    owned = _Ownership(walk)

    def run() -> None:
        found = walk.run(keep, create_graph)
        with Switch(grad=create_graph):
            _store(found, owned)

    _observed(walk, run)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
) -> tuple[Tensor | None, ...]:
    """Return the gradient of `outputs` for each of `inputs`, and leave every `.grad` alone.

    With `create_graph` the results have a graph of their own, and can be differentiated again.
    """
    if not only_inputs:
        raise ValueError("only_inputs=False is not supported. To fill every .grad, use backward().")
    slots = [tensor._slot("autograd.grad(inputs=...)") for tensor in _listed(inputs)]
    walk = _seeded_walk(outputs, grad_outputs, slots, "autograd.grad()")
    keep = create_graph if retain_graph is None else retain_graph
    found = _observed(walk, lambda: walk.run(keep, create_graph))
    for position, slot in enumerate(slots):
        if slot not in found and not allow_unused:
            raise errors.unused_input(position)
    return tuple(found.get(slot) for slot in slots)


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if is_tensor(tensors) else list(tensors)


def _observed(walk: Walk, run: Callable[[], T]) -> T:
    return listener.observer.walk(
        run, [node for node, wanted in walk.order if wanted], walk.pending
    )


def _seeded_walk(
    outputs: Tensors, grads: Gradients, targets: list[Slot] | None, purpose: str
) -> Walk:
    """A walk that starts with the given gradients. That of a scalar, by itself, is 1."""
    outputs = _listed(outputs)
    seeds = [None] * len(outputs) if grads is None else [grads] if is_tensor(grads) else list(grads)
    if len(seeds) != len(outputs):
        raise RuntimeError(f"There are {len(outputs)} outputs but {len(seeds)} gradients for them.")
    slots = [output._slot(purpose) for output in outputs]
    walk = Walk([Edge(o.grad_fn, slot) for o, slot in zip(outputs, slots, strict=True)], targets)
    for output, slot, seed in zip(outputs, slots, seeds, strict=True):
        if seed is None:
            if output.numel() != 1:
                raise errors.not_a_scalar(slot.shape)
            seed = output._wrap(launch.full(slot.shape, 1, slot.dtype, slot.device))
        errors.check_seed(slot, seed)
        walk.add(slot, seed._convert(slot.device, slot.dtype, "gradient"))
    return walk


def _store(found: dict[Slot, Tensor], owned: Callable[[Tensor], Tensor]) -> None:
    """Add the gradients to `.grad`. All that can fail comes first, so a failure changes nothing."""
    ready = []
    for slot, gradient in found.items():
        if slot.owner and (owner := slot.owner()) is not None:
            errors.check_still_fits(slot, owner)
            if mode.grad:  # the sum must have a graph too
                gradient = gradient.clone() if owner._grad is None else owner._grad + gradient
            elif owner._grad is None:
                gradient = owned(gradient)
            ready.append((slot, owner, gradient))
    for _, owner, gradient in ready:
        if mode.grad or owner._grad is None:
            owner._grad = gradient
        else:
            owner._grad._accumulate(gradient)
    for slot, owner, _ in ready:
        listener.observer.stored(slot, owner)


class _Ownership:
    """A `.grad` owns its memory. It may keep a whole block that only the walk has seen."""

    def __init__(self, walk: Walk) -> None:
        self.first_new, self.is_private = next(storage.serials), not walk.runs_user_code
        self.taken: set[int] = set()

    def __call__(self, gradient: Tensor) -> Tensor:
        array, serial = gradient._array, gradient._array.storage._serial
        is_free = self.is_private and serial > self.first_new and serial not in self.taken
        is_whole = array.storage.nbytes() == array.size * array.dtype.itemsize
        self.taken.add(serial)
        is_kept = is_free and is_whole and array.is_contiguous
        return gradient._wrap(array if is_kept else launch.copy(array, "own .grad"))
