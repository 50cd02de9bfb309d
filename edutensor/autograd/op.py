"""An `Op` joins a forward function on arrays to one derivative rule for each of its inputs.

    MUL = Op("mul", lambda a, b: elementwise("multiply", a, b),
             a=lambda grad, b: grad * b,
             b=lambda grad, a: grad * a)

A rule names what it needs, and only that is saved. After `grad` it may name any argument of the
forward, `out` for the result, `source` for the shape, dtype and device of the input that it is
the rule for, and `position` for that input's number. Rules are written in tensor ops, so they run
on every device and can be differentiated in turn. They need not undo broadcasting: the walk does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from edutensor.arrays.array import Array
from edutensor.autograd import anomalies, errors
from edutensor.autograd.graph import Alias, Cut, Edge, Node, Saved, Slot
from edutensor.autograd.modes import mode
from edutensor.autograd.variable import Variable
from edutensor.trace.events import listener
from edutensor.trace.position import caller

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[: code.co_argcount + bool(code.co_flags & 0x04)]  # and a *rest


class Op:
    """A built-in op. One with no rules, such as a comparison, cuts the graph."""

    def __init__(self, name: str, forward: Callable[..., Array], /, **rules: Callable[..., Any]):
        self.name, self.forward = name, forward
        self.parameters = _parameters(forward)
        self.rules = [rules.get(parameter) for parameter in self.parameters]
        self.needs = [_parameters(rule)[1:] if rule else () for rule in self.rules]

    def __call__(self, *args: Any) -> Tensor:
        return listener.observer.op(self._apply, self.name, *args)

    def _apply(self, *args: Any) -> Tensor:
        tensors: list[Any] = [x for x in args if isinstance(x, Variable)]
        first = tensors[0]
        for other in tensors:
            if other._array.device is not first._array.device:
                raise errors.two_devices(self.name, tensors)
        array = self.forward(*[x._array if isinstance(x, Variable) else x for x in args])
        out: Tensor = first._wrap(array)
        if mode.anomaly:
            anomalies.check_forward(self.name, args, out)
        edges = [x._history() if isinstance(x, Variable) else None for x in args]
        if not any(edges):
            for tensor in tensors:
                out._cut = out._cut or tensor._cut
        elif mode.grad and array.dtype.is_floating_point and any(self.rules):
            out._edge = OpNode(self, args, edges, array).output
        else:
            out._cut = Cut(errors.cut_reason(self.name, mode.grad, array.dtype), caller())
        if array.storage is first._array.storage and any(self.rules):
            out._alias = alias_of(first, followed=mode.grad)
        return out


def alias_of(tensor: Tensor, followed: bool) -> Alias:
    """The tie of a new view of `tensor`. A view of a view is tied to the same base."""
    if alias := tensor._alias:
        return alias if followed else alias._replace(followed=False)
    return Alias(tensor, tensor._array, tensor._rewrites, followed)


class OpNode(Node):
    """The node of a built-in op."""

    def __init__(self, op: Op, args: tuple[Any, ...], edges: list[Edge | None], out: Array) -> None:
        super().__init__(op.name, edges, [Slot(out)])
        self.definition = op
        self.settings: dict[str, Any] = {}  # dims and the like, which are too small to release
        for position, edge in enumerate(edges):
            for name in op.needs[min(position, len(op.needs) - 1)] if edge else ():
                if name == "out" and name not in self.saved:
                    self.saved[name] = Saved(out, Edge(None, self.slots[0]))
                elif name in op.parameters and name not in self.saved:
                    index = op.parameters.index(name)
                    if isinstance(value := args[index], Variable):
                        self.saved[name] = Saved(value._array, edges[index])
                    else:
                        (self.saved if op.rules[index] else self.settings)[name] = value

    @property
    def output(self) -> Edge:
        return Edge(self, self.slots[0])

    def derive(self, grads: list[Any], wanted: list[int]) -> list[Tensor | None]:
        (grad,), known, results = grads, self.settings.copy(), []
        for name, value in self.saved.items():
            known[name] = value.unpack(self, grad) if isinstance(value, Saved) else value
        for position in wanted:
            index, edge = min(position, len(self.definition.rules) - 1), self.edges[position]
            known["position"], known["source"] = position, edge and edge.slot
            rule = self.definition.rules[index]
            results.append(rule and rule(grad, *[known[n] for n in self.definition.needs[index]]))
        return results
