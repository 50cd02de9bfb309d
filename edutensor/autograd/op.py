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
from functools import partial
from typing import TYPE_CHECKING, Any

from edutensor.arrays.array import Array
from edutensor.autograd import anomalies, errors
from edutensor.autograd.aliases import alias_of
from edutensor.autograd.crossings import on_one_device
from edutensor.autograd.cuts import cut_by
from edutensor.autograd.graph import Edge, Gradient, Node, Saved, Slot
from edutensor.autograd.modes import mode
from edutensor.autograd.variable import Variable
from edutensor.events.observer import listener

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
        errors.check_rule_names(name, self.parameters, self.needs)

    def __call__(self, *args: Any) -> Tensor:
        if observer := listener.observer:
            return observer.op(partial(self.apply, args), self.name, args)
        return self.apply(args)

    def apply(self, args: tuple[Any, ...]) -> Tensor:
        """Run the forward on the tensors' arrays, and give the result its place in the graph."""
        tensors: list[Any] = []
        inputs = list(args)
        edges: list[Edge | None] = [None] * len(args)
        for position, x in enumerate(args):
            if isinstance(x, Variable):
                tensors.append(x)
                inputs[position] = x._array
                edges[position] = x._history() if x._alias else x._edge
                if x._array.device is not tensors[0]._array.device:
                    return self.apply(on_one_device(self.name, args))

        first: Tensor = tensors[0]
        array = self.forward(*inputs)
        out = first._wrap(array)

        if mode.anomaly:
            anomalies.check_forward(self.name, args, out)
        if mode.checkpoint:
            mode.checkpoint.note_reads(tensors)
        if not any(edges):  # no input wants a gradient
            for x in tensors:
                out._cut = out._cut or x._cut
        elif mode.grad and self.rules and array.dtype.is_floating_point:
            node = OpNode(self, args, edges, array)
            out._edge = Edge(node, node.slots[0])
        else:
            out._cut = cut_by(self.name, array.dtype)
        if array.storage is first._array.storage and self.rules:  # the result is a view
            out._alias = alias_of(first, followed=mode.grad)
        return out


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

    def derive(self, grads: list[Any], wanted: list[int]) -> list[Gradient]:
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
