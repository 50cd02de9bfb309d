"""What a call leaves behind: its return value, and new tensors in `.grad` or in a variable.

A replay runs none of the function's Python, so it rebuilds these from the program's buffers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import CellType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from edutensor.capturing import errors
from edutensor.capturing.program import Ref
from edutensor.capturing.signature import PLAIN, Signature
from edutensor.capturing.tracer import Tracer
from edutensor.core import Node
from edutensor.core.array import Array
from edutensor.core.dtypes import DType
from edutensor.core.op import Op
from edutensor.ops import Tensor
from edutensor.ops.size import Size
from edutensor.ops.views import current_node
from edutensor.registry import Device


class _NoGraph(Op):
    """Stands where a result's graph was, so that a gradient cannot get lost there in silence."""

    def __init__(self, function: str) -> None:
        self.name, self.function, self.parameters, self.rules = "captured", function, (), {}

    def backward(self, node: Node, grad: Any, walk: Any) -> NoReturn:
        raise errors.no_graph(self.function)


def _without_graph(x: Tensor, function: str) -> None:
    x._node, x._tie = Node(_NoGraph(function), {0: Node(None, {}, x._array)}, x._array), None


class Given(NamedTuple):
    """One of the tensors that the signature found."""

    number: int


class Made(NamedTuple):
    """A new tensor. Its number is the same wherever it occurs."""

    number: int
    ref: Ref
    history: str  # "none", "leaf" or "graph"
    grad: Made | Given | None


class Change(NamedTuple):
    number: int  # of a tensor that the signature found
    what: str  # "grad", "array", or "holder" for the variable that held it
    value: Any


class Aftermath(NamedTuple):
    returned: Any
    changes: tuple[Change, ...]
    buffers: frozenset[int]
    """All that the two above use."""


class Before:
    """What each tensor of a signature was, before the call. It keeps no gradient alive."""

    def __init__(self, signature: Signature) -> None:
        self.facts, self.tensors, self.holders = (
            signature.facts,
            signature.tensors,
            signature.holders,
        )
        self.states = [(x._array, current_node(x), _mark(x._grad)) for x in self.tensors]


def _mark(grad: Tensor | None) -> tuple[Any, ...] | None:
    return None if grad is None else (id(grad), grad._array.storage._serial)


def _mapped(value: Any, leaf: Callable[[Any], Any]) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: _mapped(item, leaf) for key, item in value.items()}
    if kind in (list, tuple):
        return kind([_mapped(item, leaf) for item in value])
    if hasattr(kind, "_make") and kind not in (Given, Made):
        return kind._make([_mapped(item, leaf) for item in value])
    return leaf(value)


def described(
    returned: Any, before: Before, after: Signature, tracer: Tracer, name: str
) -> Aftermath | str:
    """The outcome of a traced call, or the name of a change that a replay could not make."""
    known: dict[int, Any] = {id(x): Given(n) for n, x in reversed(list(enumerate(before.tensors)))}
    used, tracked = set(), []

    def ref(array: Array) -> Ref:
        used.add((found := tracer.ref(array)).buffer)
        return found

    def spec(x: Any) -> Any:
        if type(x) in PLAIN or isinstance(x, float | np.generic | Size | DType | Device):
            return x
        if not isinstance(x, Tensor) or "_array" not in vars(x):
            tracer.refuse(errors.unknown_result(name, x))
            raise errors.NotClosed("its result")
        if id(x) not in known:
            if type(x) is not Tensor or any(name[0] != "_" for name in vars(x)):
                raise errors.NotClosed("a new tensor with a class or an attribute of its own")
            history = "graph" if x.grad_fn else "leaf" if x.requires_grad else "none"
            grad = spec(x._grad)
            known[id(x)] = Made(len(known), ref(x._array), history, grad)
            tracked.extend([x] * (history == "graph"))
        return known[id(x)]

    changes = []
    for number, (x, (array, node, mark)) in enumerate(
        zip(before.tensors, before.states, strict=True)
    ):
        now, (holder, key) = after.tensors[number], before.holders[number]
        is_settable = holder is not None and holder is after.holders[number][0]
        if current_node(x) is not node or (now is not x and not is_settable):
            return str(key or "a tensor")
        if now is not x:
            changes.append(Change(number, "holder", spec(now)))
        if x._array is not array:
            changes.append(Change(number, "array", ref(x._array)))
        if _mark(x._grad) != mark:
            changes.append(Change(number, "grad", spec(x._grad)))
    outcome = Aftermath(_mapped(returned, spec), tuple(changes), frozenset(used))
    if tracked and not tracer.is_strict:
        raise errors.NotClosed("the graph of its result")
    for x in tracked:  # as in a replay, so that a refusal comes at the first call
        _without_graph(x, name)
    return outcome


def rebuilt(
    outcome: Aftermath,
    tensors: Sequence[Tensor],
    holders: Sequence[tuple[Any, Any]],
    array_of: Callable[[Ref], Array],
    name: str,
) -> Any:
    """Make the changes, and give the return value."""
    made: dict[int, Tensor] = {}

    def built(spec: Any) -> Any:
        if type(spec) is Given:
            return tensors[spec.number]
        if type(spec) is not Made:
            return spec
        if spec.number not in made:
            x = made[spec.number] = Tensor(array_of(spec.ref))
            if spec.history == "graph":
                _without_graph(x, name)
            elif spec.history == "leaf":
                x.requires_grad = True
            x._grad = None if spec.grad is None else built(spec.grad)
        return made[spec.number]

    try:
        for number, what, value in outcome.changes:
            holder, key = holders[number]
            if what == "grad":
                tensors[number]._grad = built(value)
            elif what == "array":
                tensors[number]._replace(array_of(value))
            elif isinstance(holder, CellType):
                holder.cell_contents = built(value)
            else:
                holder[key] = built(value)
        return _mapped(outcome.returned, built)
    finally:
        made.clear()  # `built` is in a cycle, which must hold no tensor
