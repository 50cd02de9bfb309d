"""Converts between a student's arrays and tensors and ours, for checks, stand-ins and views."""

from __future__ import annotations

from collections.abc import Callable
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

import edutensor as et
from edutensor.course.checking import require
from edutensor.projects.stages import Code

_ARGUMENT = "An argument"
_REMEDIES = {"Tensor": "A Tensor has its Array in .value.", "NoneType": "Is a `return` missing?"}


def as_numpy(a: Any, what: str = _ARGUMENT, hint: str = "") -> Any:
    """A view of an Array's elements. numpy refuses one that leaves its buffer."""
    if (kind := type(a).__name__) != "Array":
        remedy = _REMEDIES.get(
            kind, "`Array(flat, shape)` or `array(data)` in arrays.py makes one."
        )
        # The verdict on a TypeError quotes the student's line that passed the argument.
        error = TypeError if what == _ARGUMENT else AssertionError
        raise error(f"{what} should be an Array, but its type is {kind}. {remedy}")
    require(np.ndim(a.buffer) == 1, f"{what} has a buffer that is not flat.")
    buffer = np.ascontiguousarray(a.buffer)
    try:
        steps = [step * buffer.itemsize for step in a.strides]
        return np.ndarray(a.shape, buffer.dtype, buffer, a.offset * buffer.itemsize, steps)
    except (ValueError, TypeError):
        raise AssertionError(
            f"{what} has shape {a.shape}, strides {a.strides} and offset {a.offset}, which do not "
            f"fit its buffer of {buffer.size} elements. {hint}".strip()
        ) from None


def from_numpy(code: Code, values: Any, buffer: Any = None) -> Any:
    """An Array of numpy's values: a view if they lie in `buffer`, and otherwise a copy."""
    if buffer is None or not np.shares_memory(values, buffer):
        values = np.array(values, float, order="C")
        buffer = values.reshape(-1)
    start = values.__array_interface__["data"][0] - buffer.__array_interface__["data"][0]
    steps = [step // buffer.itemsize for step in values.strides]
    return code.Array(buffer, values.shape, steps, start // buffer.itemsize)


def stored_in_reverse(code: Code, values: Any) -> Any:
    """An Array of these values with negative strides, which catches code that ignores strides."""
    buffer = np.array(values, float).reshape(-1)[::-1].copy()
    return from_numpy(code, buffer[::-1].reshape(np.shape(values)), buffer)


def ours(a: Any, tracked: bool = False) -> et.Tensor:
    return et.tensor(as_numpy(a), dtype=et.float64, requires_grad=tracked)


def as_op(code: Code, name: str, function: Callable[..., et.Tensor], *tensors: Any) -> Any:
    """One of our functions as an op of the student's."""
    with et.enable_grad():
        inputs = [ours(x.value, tracked=True) for x in tensors]
        out = function(*inputs)

    def rule(x: et.Tensor) -> Callable[[Any], Any]:
        return lambda grad: from_numpy(code, et.autograd.grad(out, x, ours(grad), True)[0])

    parents = [(theirs, rule(x)) for theirs, x in zip(tensors, inputs, strict=True)]
    return code.Tensor(from_numpy(code, out.detach()), name, parents)


def mirrored(code: Code, root: Any) -> dict[Any, et.Tensor]:
    """For each tensor of a student's graph one of ours, whose derivative calls their rules."""
    graph, stack = {}, [root]
    while stack:
        if (node := stack.pop()) not in graph:
            graph[node] = [parent for parent, _ in node.parents]
            stack += graph[node]
    twins: dict[Any, et.Tensor] = {}
    for node in TopologicalSorter(graph).static_order():

        def backward(ctx: Any, grad: et.Tensor, node: Any = node) -> tuple[et.Tensor, ...]:
            return tuple(ours(rule(stored_in_reverse(code, grad))) for _, rule in node.parents)

        forward = staticmethod(lambda ctx, *_, node=node: ours(node.value))
        members = {"forward": forward, "backward": staticmethod(backward)}
        op: Any = type(node.op or "op", (et.autograd.Function,), members)
        inputs = [twins[parent] for parent in graph[node]]
        twins[node] = op.apply(*inputs) if inputs else ours(node.value, tracked=True)
    return twins


def strided(a: Any) -> et.Tensor:
    """One of our tensors with an Array's buffer, shape, strides and offset, for `viz.strides`."""
    return strided_together(a=a)["a"]


def strided_together(**arrays: Any) -> dict[str, et.Tensor]:
    """The same for several Arrays. Those that share a buffer share a storage."""
    storages, tensors = {id(a.buffer): et.tensor(a.buffer) for a in arrays.values()}, {}
    for name, a in arrays.items():
        as_numpy(a)
        tensors[name] = et.Tensor(
            storages[id(a.buffer)]._array.restride(a.shape, a.strides, a.offset)
        )
    return tensors


def recorded(code: Code, root: Any) -> et.Recording:
    """A recording of your graph and of its rules at work, for `viz.graph`."""
    with et.record() as recording:
        twins = mirrored(code, root)
        twins[root].sum().backward()
    return recording
