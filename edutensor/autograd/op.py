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

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from edutensor.arrays.array import Array
from edutensor.autograd import anomalies, errors
from edutensor.autograd.graph import Alias, Cut, Edge, Node, Saved, Slot
from edutensor.autograd.modes import mode
from edutensor.autograd.variable import Variable
from edutensor.events.observer import listener
from edutensor.events.position import caller

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


class Op:
    """A built-in op. One with no rules, such as a comparison, cuts the graph."""

    def __init__(self, name: str, forward: Callable[..., Array], /, **rules: Callable[..., Any]):
        self.name, self.forward, self.rules = name, forward, rules
        self.parameters = _parameters(forward)
        self.needs = {parameter: _parameters(rule)[1:] for parameter, rule in rules.items()}

    def __call__(self, *args: Any) -> Tensor:
        return listener.observer.op(self._apply, self.name, *args)

    def _apply(self, *args: Any) -> Tensor:
        tensors: list[Any] = [x for x in args if isinstance(x, Variable)]
        errors.check_one_device(self.name, tensors)
        array = self.forward(*[x._array if isinstance(x, Variable) else x for x in args])
        out: Tensor = tensors[0]._wrap(array)
        if mode.anomaly:
            anomalies.check_forward(self.name, args, out)
        if mode.checkpoint:
            mode.checkpoint.note_reads(tensors)
        self._link(out, args, tensors)
        if array.storage is tensors[0]._array.storage and self.rules:  # the result is a view
            out._alias = alias_of(tensors[0], followed=mode.grad)
        return out

    def _link(self, out: Tensor, args: tuple[Any, ...], tensors: list[Tensor]) -> None:
        """Give the result its place in the graph, or the reason that it has none."""
        edges = [x._history() if isinstance(x, Variable) else None for x in args]
        if not any(edges):
            for x in tensors:
                out._cut = out._cut or x._cut
        elif mode.grad and self.rules and out._array.dtype.is_floating_point:
            node = OpNode(self, args, edges, out._array)
            out._edge = Edge(node, node.slots[0])
        else:
            out._cut = Cut(errors.cut_reason(self.name, mode.grad, out.dtype), caller())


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
        # A *rest parameter, such as the parts of `cat`, has one rule for all of its arguments.
        self.parameters = op.parameters + op.parameters[-1:] * (len(args) - len(op.parameters))
        self.settings: dict[str, Any] = {}  # dims and the like, which are too small to release
        for position, edge in enumerate(edges):
            if edge:
                for name in op.needs.get(self.parameters[position], ()):
                    self._keep(name, args, out)

    def _keep(self, name: str, args: tuple[Any, ...], out: Array) -> None:
        """Hold on to one thing that a rule has named."""
        if name in self.saved or name in ("source", "position"):
            return
        if name == "out":
            self.saved[name] = Saved(out, Edge(None, self.slots[0]))
            return
        position = self.parameters.index(name)
        value = args[position]
        if isinstance(value, Variable):
            self.saved[name] = Saved(value._array, self.edges[position])
        elif name in self.definition.rules:  # an operand that is a number
            self.saved[name] = value
        else:
            self.settings[name] = value

    def derive(self, grads: list[Any], wanted: list[int]) -> list[Tensor | None]:
        op, grad, known = self.definition, grads[0], self.settings.copy()
        for name, value in self.saved.items():
            known[name] = value.unpack(self, grad, mode.grad) if isinstance(value, Saved) else value
        results = []
        for position in wanted:
            parameter, edge = self.parameters[position], self.edges[position]
            if edge and parameter in op.rules:
                known["position"], known["source"] = position, edge.slot
                results.append(op.rules[parameter](grad, *map(known.get, op.needs[parameter])))
            else:
                results.append(None)
        return results
