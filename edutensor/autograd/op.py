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
from typing import TYPE_CHECKING, Any, cast

from edutensor.arrays.array import Array
from edutensor.autograd import anomalies, errors
from edutensor.autograd.graph import Alias, Cut, Edge, Node, Saved, Slot
from edutensor.autograd.modes import mode
from edutensor.autograd.variable import Variable, is_tensor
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
        self.name, self.forward, self.rules = name, forward, rules
        self.parameters = _parameters(forward)
        self.needs = {parameter: _parameters(rule)[1:] for parameter, rule in rules.items()}

    def __call__(self, *args: Any) -> Tensor:
        return listener.observer.op(self._apply, self.name, *args)

    def _apply(self, *args: Any) -> Tensor:
        arrays, edges, first, cut = [], [], None, None
        for x in args:
            if isinstance(x, Variable):
                if first is None:
                    first = x
                elif x._array.device is not first._array.device:
                    raise errors.two_devices(self.name, list(filter(is_tensor, args)))
                arrays.append(x._array)
                edges.append(x._history())
                cut = cut or x._cut
            else:
                arrays.append(x)
                edges.append(None)
        assert first is not None
        array = self.forward(*arrays)
        out = first._wrap(array)
        if mode.anomaly:
            anomalies.check_forward(self.name, args, out)
        if not any(edges):
            out._cut = cut
        elif mode.grad and self.rules and array.dtype.is_floating_point:
            node = OpNode(self, args, edges, array)
            out._edge = Edge(node, node.slots[0])
        else:
            out._cut = Cut(errors.cut_reason(self.name, mode.grad, array.dtype), caller())
        if array.storage is first._array.storage and self.rules:
            out._alias = alias_of(first, followed=mode.grad)
        return out


def alias_of(tensor: Variable, followed: bool) -> Alias:
    """The tie of a new view of `tensor`. A view of a view is tied to the same base."""
    if alias := tensor._alias:
        return alias if followed else alias._replace(followed=False)
    return Alias(cast("Tensor", tensor), tensor._array, tensor._rewrites, followed)


class OpNode(Node):
    """The node of a built-in op."""

    def __init__(self, op: Op, args: tuple[Any, ...], edges: list[Edge | None], out: Array) -> None:
        Node.__init__(self, op.name, edges, [Slot(out)])
        self.definition = op
        # A *rest parameter, such as the parts of `cat`, has one rule for all of its arguments.
        self.parameters = op.parameters + op.parameters[-1:] * (len(args) - len(op.parameters))
        self.settings: dict[str, Any] = {}  # dims and the like, which are too small to release
        for position, edge in enumerate(edges):
            for name in op.needs.get(self.parameters[position], ()) if edge else ():
                if name in self.saved or name in ("source", "position"):
                    continue
                if name == "out":
                    self.saved[name] = Saved(out, Edge(None, self.slots[0]))
                elif isinstance(value := args[index := op.parameters.index(name)], Variable):
                    self.saved[name] = Saved(value._array, edges[index])
                else:
                    (self.saved if name in op.rules else self.settings)[name] = value

    def derive(self, grads: list[Any], wanted: list[int]) -> list[Tensor | None]:
        (grad,), op, known, results = grads, self.definition, self.settings.copy(), []
        for name, value in self.saved.items():
            known[name] = value.unpack(self, grad) if isinstance(value, Saved) else value
        for position in wanted:
            parameter, edge = self.parameters[position], self.edges[position]
            known["position"], known["source"] = position, edge and edge.slot
            rule = op.rules.get(parameter)
            results.append(rule and rule(grad, *map(known.get, op.needs[parameter])))
        return results
