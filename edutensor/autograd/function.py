"""`Function`: an op of your own, whose forward and backward are both written in tensor ops."""

from __future__ import annotations

import inspect
import weakref
from functools import partial
from typing import TYPE_CHECKING, Any

from edutensor import core
from edutensor.autograd.graph import Select
from edutensor.autograd.modes import no_grad
from edutensor.core import Node, launch
from edutensor.core.errors import Cut
from edutensor.core.events import caller, intercept, notify, state
from edutensor.core.op import Op, Saved
from edutensor.core.storage import serials

if TYPE_CHECKING:
    from edutensor.core.backward import Walk
    from edutensor.ops import Tensor


class FunctionCtx:
    """Carries what `forward` leaves for `backward`. Values other than tensors go in attributes."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._tensors: tuple[Tensor | None, ...] = ()
        self._constant: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which raises if one is changed in place before then."""
        if not all(isinstance(tensor, core.Tensor | None) for tensor in tensors):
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
        return intercept("user_code", partial(FunctionOp(cls).apply, *args), cls.__name__, args)


class FunctionOp(Op):
    """One call of a `Function`. It makes one node, and a `Select` node for each result."""

    def __init__(self, function: type[Function]) -> None:
        self.name, self.function, self.parameters, self.rules = function.__name__, function, (), {}
        # By the index of each result that is a tensor: a node with its shape, dtype and device.
        self.results: dict[int, Node] = {}
        self._selectors: dict[int, weakref.ref[Node]] = {}  # weak, since they refer to our node
        self._saved_results: dict[str, int] = {}  # the index of each result that is saved

    def apply(self, *args: Any) -> Any:
        tensors = {n: x for n, x in enumerate(args) if isinstance(x, core.Tensor)}
        versions = {n: x._array.storage.version for n, x in tensors.items()}
        inputs = {n: x._node for n, x in tensors.items()}
        self.ctx = FunctionCtx(tuple(inputs.get(n) is not None for n in range(len(args))))
        returned = self._forward(args)
        results = returned if isinstance(returned, tuple) else (returned,)
        outputs = [_output(result, list(tensors.values())) for result in results]
        self._count = len(results)

        if any(inputs.values()) and state.grad_enabled:
            if any(
                inputs[n] and x._array.storage.version != versions[n] for n, x in tensors.items()
            ):
                raise RuntimeError(
                    f"{self.name}.forward changed an input in place, and that input requires grad. "
                    "Change a copy, from .clone()."
                )
            self._add_nodes(inputs, results, outputs)
        elif any(inputs.values()):
            for output in outputs:
                if isinstance(output, core.Tensor):
                    output._cut = Cut("no_grad", caller())
        return tuple(outputs) if isinstance(returned, tuple) else outputs[0]

    @no_grad()
    def _forward(self, args: Any) -> Any:
        function = self.function
        if function.setup_context is Function.setup_context:
            return function.forward(self.ctx, *args)
        returned = function.forward(*args)
        given = inspect.signature(function.forward).bind(*args)
        given.apply_defaults()
        function.setup_context(self.ctx, given.args, returned)
        return returned

    def _add_nodes(self, inputs: dict[int, Node | None], results: Any, outputs: list[Any]) -> None:
        arrays = {n: x._array for n, x in enumerate(outputs) if isinstance(x, core.Tensor)}
        if not arrays:
            return
        node, ctx, tracked = Node(self, inputs, arrays[min(arrays)]), self.ctx, {}
        for index, array in arrays.items():
            self.results[index] = Node(None, {}, array)
            is_constant = any(results[index] is x for x in ctx._constant)
            if array.dtype.is_floating_point and not is_constant:
                outputs[index]._node = self.selector(node, index)
                tracked[id(results[index])] = index
        for position, x in enumerate(ctx._tensors):
            node.saved[str(position)] = None if x is None else Saved(x._array, x._node)
            if x is not None and not x._node and id(x) in tracked:
                self._saved_results[str(position)] = tracked[id(x)]
        node.holds_values = bool(node.saved)
        ctx._tensors = ctx._constant = ()
        notify("function_node", node)

    def selector(self, node: Node, index: int) -> Node:
        """The node of one result. It is made again if the program has dropped that result."""
        selector = self._selectors[index]() if index in self._selectors else None
        if selector is None:
            like: Any = self.results[index]
            selector = Node(Select(self.name, index), {0: node}, like)
            selector.serial, self._selectors[index] = like.serial, weakref.ref(selector)
        return selector

    def _unpack(self, node: Node, key: str) -> Any:
        """As in PyTorch, a saved tensor comes with its history whether or not grad is enabled."""
        if (saved := node.saved[key]) is None:
            return None
        tensor, index = saved.unpack(node), self._saved_results.get(key)
        tensor._node = saved.node if index is None else self.selector(node, index)
        return tensor

    def backward(self, node: Node, grad: Any, walk: Walk) -> None:
        """`grad` has the gradients that arrived, by index. A result that got none gets zeros."""
        for index, like in self.results.items():
            if index not in grad:
                grad[index] = core.Tensor(launch.full(like.shape, 0, like.dtype, like.device))
        try:
            self.ctx._tensors = tuple(self._unpack(node, key) for key in node.saved)
            returned = self.function.backward(self.ctx, *map(grad.get, range(self._count)))
        finally:
            self.ctx._tensors = ()
        walk.private_since = next(serials)  # the user's code may have kept any of its results

        gradients = returned if isinstance(returned, tuple | list) else (returned,)
        count = len(self.ctx.needs_input_grad)
        if len(gradients) < count or any(x is not None for x in gradients[count:]):
            raise RuntimeError(
                f"{self.name}.backward returned {len(gradients)} gradient(s), but forward took "
                f"{count} argument(s). Return one for each, with None for those that need none."
            )
        for position, source in node.inputs.items():
            if source in walk.sums and gradients[position] is not None:
                walk.add(source, gradients[position])


@no_grad()
def _output(result: Any, inputs: list[core.Tensor]) -> Any:
    """A new tensor over a result's values. Autograd cannot follow one that is an input's view."""
    if not isinstance(result, core.Tensor):
        return result
    output = core.Tensor(result._array)
    for x in inputs:
        if x._array.storage is output._array.storage:
            x._note_view(output)
    if getattr(result, "_keeps_its_class", False):
        output.__class__ = type(result)
    return output
