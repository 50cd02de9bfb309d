"""`Function`: an op of your own, whose forward and backward are both written in tensor ops."""

from __future__ import annotations

import inspect
from functools import partial
from typing import TYPE_CHECKING, Any

from edutensor.arrays import launch
from edutensor.arrays.strides import stretches_to
from edutensor.autograd import anomalies, errors
from edutensor.autograd.aliases import alias_of
from edutensor.autograd.cuts import Cut
from edutensor.autograd.graph import Edge, Node, Saved, Slot
from edutensor.autograd.modes import Switch, mode
from edutensor.autograd.variable import is_tensor
from edutensor.events.observer import listener
from edutensor.events.position import caller

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


class FunctionCtx:
    """Carries what `forward` leaves for `backward`. Values other than tensors go in attributes."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._tensors: tuple[Tensor | None, ...] = ()
        self._constant: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which raises if one is changed in place before then."""
        if not all(tensor is None or is_tensor(tensor) for tensor in tensors):
            raise TypeError(
                "save_for_backward takes tensors. Keep others as attributes: ctx.n = n."
            )
        self._tensors = tensors

    @property
    def saved_tensors(self) -> tuple[Tensor | None, ...]:
        """What was given to `save_for_backward`."""
        return self._tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        """Say that these outputs need no gradient."""
        self._constant = outputs


class Function:
    """Derive from this, write `forward` and `backward` as static methods, and call `apply`."""

    @staticmethod
    def forward(*args: Any) -> Any:
        """`forward(ctx, *args)` returns a tensor or a tuple. No graph is built inside it."""
        raise NotImplementedError("A Function needs a static method forward(ctx, ...).")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Optional. If it is written, `forward` takes no `ctx`, and the saving is done here."""

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        """Take a gradient for each output, and return one, or None, for each argument."""
        raise NotImplementedError("A Function needs a static method backward(ctx, grad).")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Run `forward`, and add a node to the graph if a gradient is needed."""
        if observer := listener.observer:
            return observer.op(partial(_apply, cls, *args), cls.__name__, args, user_code=True)
        return _apply(cls, *args)


def _apply(function: type[Function], *args: Any) -> Any:
    edges = [x._history() if is_tensor(x) else None for x in args]
    ctx = FunctionCtx(tuple(edge is not None for edge in edges))
    inputs = [(x, x._array.storage.version) for x in args if is_tensor(x)]
    with Switch(grad=False, anomaly=False):
        if function.setup_context is Function.setup_context:
            result = function.forward(ctx, *args)
        else:
            result = function.forward(*args)
            given = inspect.signature(function.forward).bind(*args)
            given.apply_defaults()
            function.setup_context(ctx, given.args, result)
    results = result if isinstance(result, tuple) else (result,)
    outputs = [x._wrap(x._array) if is_tensor(x) else x for x in results]
    for output in filter(is_tensor, outputs):
        if mode.anomaly:
            anomalies.check_forward(function.__name__, args, output)
        if any(edges) and not mode.grad:
            output._cut = Cut("no_grad", caller())
        for x, _ in inputs:
            if x._array.storage is output._array.storage:
                output._alias = alias_of(x, followed=False)
    if mode.grad and any(edges):
        if any(x.requires_grad and x._array.storage.version != version for x, version in inputs):
            raise errors.function_changed_input(function.__name__)
        FunctionNode(function, ctx, edges, results, outputs)
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]


class FunctionNode(Node):
    """The node of a `Function`. Making it gives the outputs their edges."""

    runs_user_code = True

    def __init__(
        self,
        function: type[Function],
        ctx: FunctionCtx,
        edges: list[Edge | None],
        results: tuple[Any, ...],
        outputs: list[Any],
    ) -> None:
        super().__init__(function.__name__, edges, [])
        self.function, self.ctx = function, ctx
        self.places: list[int | None] = []  # for each output, which of the slots is its own
        own: dict[int, Edge] = {}
        for result, output in zip(results, outputs, strict=True):
            self.places.append(len(self.slots) if is_tensor(output) else None)
            if is_tensor(output):
                self.slots.append(slot := Slot(output._array))
                if slot.dtype.is_floating_point and not any(result is x for x in ctx._constant):
                    output._edge, own[id(result)] = Edge(self, slot), Edge(None, slot)
        for position, x in enumerate(ctx._tensors):
            self.saved[position] = (
                None if x is None else Saved(x._array, x._history() or own.get(id(x)))
            )
        ctx._tensors = ctx._constant = ()

    def derive(self, grads: list[Any], wanted: list[int]) -> list[Tensor | None]:
        like = next(grad for grad in grads if grad is not None)
        grads = [  # an output that was not used has a gradient of zeros
            like._wrap(launch.full(s.shape, 0, s.dtype, s.device)) if grad is None else grad
            for grad, s in zip(grads, self.slots, strict=True)
        ]
        self.ctx._tensors = tuple(
            x and x.unpack(self, like, with_history=True) for x in self.saved.values()
        )
        try:
            result = self.function.backward(
                self.ctx, *[None if i is None else grads[i] for i in self.places]
            )
        finally:
            self.ctx._tensors = ()
        results = result if isinstance(result, tuple | list) else (result,)
        if len(results) < len(self.edges) or any(x is not None for x in results[len(self.edges) :]):
            raise errors.gradient_count(self, len(results))
        return [self._checked(results[position], position) for position in wanted]

    def _checked(self, grad: object, position: int) -> Tensor | None:
        """The walk sums a gradient that was broadcast and casts it, but mends nothing else."""
        if grad is None or not (edge := self.edges[position]):
            return None
        is_beside = is_tensor(grad) and grad._array.device is edge.slot.device
        if is_tensor(grad) and is_beside and stretches_to(edge.slot.shape, grad._array.shape):
            return grad
        raise errors.bad_gradient(self, position, edge.slot, grad)
