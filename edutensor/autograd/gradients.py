"""The two ways to ask for gradients: `backward` adds them to `.grad`, and `grad` returns them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from edutensor.arrays import launch, storage, strides
from edutensor.arrays.array import Array
from edutensor.autograd import errors
from edutensor.autograd.graph import Node, Slot
from edutensor.autograd.modes import enable_grad
from edutensor.autograd.variable import Variable, is_tensor
from edutensor.autograd.walk import Walk, fitted
from edutensor.events.observer import listener

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor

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
    if inputs is not None:
        if not (inputs := _listed(inputs)):
            raise RuntimeError("inputs is empty. Leave it out to reach every leaf.")
        for tensor in inputs:
            tensor.retain_grad()
    walk = _seeded_walk(tensors, grad_tensors, retain_graph, create_graph, "backward()")
    if inputs is not None:
        targets = {x._required_edge("backward(inputs=...)").slot for x in inputs}
        _aim(walk, targets)
        # A tensor on the way to them that retains its gradient gets it too.
        targets.update(slot for node in _running(walk) for slot in node.slots if slot.owner)
    if observer := listener.observer:
        observer.walk(partial(_run_and_store, walk), _running(walk), walk.pending)
    else:
        _run_and_store(walk)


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
    slots = [x._required_edge("autograd.grad(inputs=...)").slot for x in _listed(inputs)]
    walk = _seeded_walk(outputs, grad_outputs, retain_graph, create_graph, "autograd.grad()")
    _aim(walk, set(slots))
    observer = listener.observer
    found = observer.walk(walk.run, _running(walk), walk.pending) if observer else walk.run()
    for position, slot in enumerate(slots):
        if slot not in found and not allow_unused:
            raise errors.unused_input(position)
    return tuple(found.get(slot) for slot in slots)


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Variable) else list(tensors)


def _seeded_walk(
    outputs: Tensors, grads: Gradients, retain_graph: bool | None, create_graph: bool, purpose: str
) -> Walk:
    """A walk that starts with the given gradients. That of a scalar, by itself, is 1."""
    outputs = _listed(outputs)
    seeds = [None] * len(outputs) if grads is None else [grads] if is_tensor(grads) else list(grads)
    if len(seeds) != len(outputs):
        raise RuntimeError(f"There are {len(outputs)} outputs but {len(seeds)} gradients for them.")
    roots = [output._required_edge(purpose) for output in outputs]
    walk = Walk(roots, create_graph if retain_graph is None else retain_graph, create_graph)
    for output, (_, slot), seed in zip(outputs, roots, seeds, strict=True):
        if seed is not None:
            errors.check_seed(slot, seed)
            walk.add(slot, fitted(seed, slot))
        elif math.prod(slot.shape) == 1:
            walk.add(slot, output._wrap(launch.full(slot.shape, 1, slot.dtype, slot.device)))
        else:
            raise errors.not_a_scalar(slot.shape)
    return walk


def _aim(walk: Walk, targets: set[Slot]) -> None:
    """Keep a walk to the edges that lie on a way to the targets."""
    walk.targets = targets
    walk.useful = useful = set(targets)
    for node in reversed(walk.order):
        if walk.wanted_inputs(node):
            useful.update(node.slots)


def _running(walk: Walk) -> list[Node]:
    return list(filter(walk.wanted_inputs, walk.order))


def _run_and_store(walk: Walk) -> None:
    """Add the gradients to `.grad`. All that can fail comes first, so a failure changes nothing."""
    first_new, ready = next(storage.serials), []
    taken: set[int] = set()
    for slot, gradient in walk.run().items():
        if not slot.owner or (owner := slot.owner()) is None:
            continue
        for now in (owner, owner._grad):
            if now is not None and not slot.fits(now._array):
                raise errors.no_longer_fits(slot, now._array)
        if walk.create_graph:  # the sum must have a graph too
            with enable_grad():
                gradient = gradient.clone() if owner._grad is None else owner._grad + gradient
        elif owner._grad is None:
            gradient = gradient._wrap(_owned(gradient._array, walk, first_new, taken))
        ready.append((slot, owner, gradient))
    for _, owner, gradient in ready:
        if walk.create_graph or owner._grad is None:
            owner._grad = gradient
        else:
            total = owner._grad._array
            total.begin_write()
            launch.elementwise("add", total, gradient._array, out=total)
    if observer := listener.observer:
        for slot, owner, _ in ready:
            observer.stored(slot, owner)


def _owned(x: Array, walk: Walk, first_new: int, taken: set[int]) -> Array:
    """A `.grad` owns its memory. So it gets a copy, unless only the walk has seen this block."""
    serial = x.storage._serial
    is_unseen = serial > first_new and serial not in taken and not walk.ran_user_code
    taken.add(serial)
    is_whole = x.storage._nbytes == math.prod(x.shape) * x.dtype.itemsize
    if is_unseen and is_whole and strides.is_contiguous(x.shape, x.strides):
        return x
    return launch.copy(x, "own .grad")
