"""A tensor is an array with a history, and that history is a node.

A tensor requires grad exactly when it has a node. A node names the op that made the tensor, and
points to the nodes of that op's inputs. Together the nodes are the graph. They only point back in
time and keep no tensor alive, so the graph is freed as soon as its last result is deleted.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from edutensor.core import dtypes, errors, launch
from edutensor.core.array import Array, Shape, axes_of
from edutensor.core.dtypes import DType, DTypeLike, Number
from edutensor.core.events import caller, notify
from edutensor.core.storage import serials
from edutensor.registry import Device, DeviceLike


class Node:
    """How one tensor was made, and what its gradient must look like. It is plain data."""

    owner: weakref.ref[Tensor] | None = None  # the tensor, if it wants the gradient in its `.grad`
    hooks: Sequence[Callable[[Tensor], Tensor]] = ()  # each may replace the gradient
    released_at: errors.Position | None = None  # the backward that let go of the saved values
    holds_values = False  # False if `saved` has only settings, such as the axes of a sum

    def __init__(self, op: op.Op | None, inputs: dict[int, Node | None], array: Array) -> None:
        self.op = op
        self.inputs = inputs  # by position, each tensor argument's node, or None if it has none
        self.saved: dict[str, Any] = {}  # what the op's derivative rules need, by name
        self.shape, self.dtype, self.device = array.shape, array.dtype, array.device
        self.position = caller()
        self.serial = next(serials)


class AccumulateGrad(Node):
    """The node of a leaf: a tensor that requires grad, and that no op made."""


class Tensor:
    """Numbers on a device, which can remember how they were computed.

    `Tensor(data)` takes anything that numpy can read, as float32. It also takes `dtype`, `device`
    and `requires_grad`. `edutensor.ops` adds PyTorch's other forms, such as `Tensor(2, 3)`.
    """

    _grad: Self | None = None
    # A leaf keeps this node while it is frozen, so that its hooks and older graphs still reach it.
    _leaf: AccumulateGrad | None = None

    def __init__(self, data: Any = (), *sizes: Any, **settings: Any) -> None:
        self._node: Node | None = None
        self._cut: errors.Cut | None = None  # why it has no node, although an input had one
        if isinstance(data, Array):  # the engine's own way to make a tensor, which copies nothing
            self._array = data
        else:
            self._copy_in(data, *sizes, **settings)

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._array.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._array.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._array.dtype

    @property
    def device(self) -> Device:
        """Where the elements are."""
        return self._array.device

    def item(self) -> Any:
        """The value of a tensor of one element, as a Python number. This waits for the device."""
        if self._array.size != 1:
            raise errors.not_one_number(self)
        notify("access", "item", [self])
        return launch.download(self._array, "item").item()

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether backward carries a gradient to this tensor."""
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        errors.check_requires_grad(self, wanted)
        if wanted and self._node is None:
            self._leaf = self._leaf or AccumulateGrad(None, {}, self._array)
            self._leaf.owner = weakref.ref(self)
            self._node, self._cut = self._leaf, None
        elif not wanted and self._node is not None:
            self._node.owner = None
            self._node = None

    @property
    def grad_fn(self) -> Node | None:
        """The node of the op that made this tensor. A leaf has none."""
        return self._node if self._node and self._node.op else None

    @property
    def grad(self) -> Self | None:
        """The sum of the gradients that `backward` has delivered."""
        if self._grad is None and self._node and not self._node.owner:
            warnings.warn(errors.not_retained(self._node), stacklevel=2)
        return self._grad

    @grad.setter
    def grad(self, gradient: Self | None) -> None:
        errors.check_assigned_gradient(self, gradient)
        self._grad = gradient

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Iterable[Tensor] | None = None,
    ) -> None:
        """Add this tensor's gradient to the `.grad` of every leaf, or only to that of `inputs`."""
        backward.backward([self], [gradient], retain_graph, create_graph, inputs)

    # Ops

    def __add__(self, other: Any) -> Self:
        return op.ADD(self, other)

    def __radd__(self, other: Any) -> Any:
        return op.ADD(other, self)

    def __sub__(self, other: Any) -> Self:
        return op.SUB(self, other)

    def __rsub__(self, other: Any) -> Any:
        return op.SUB(other, self)

    def __mul__(self, other: Any) -> Self:
        return op.MUL(self, other)

    def __rmul__(self, other: Any) -> Any:
        return op.MUL(other, self)

    def __truediv__(self, other: Any) -> Self:
        return op.DIV(self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return op.DIV(other, self)

    def __neg__(self) -> Self:
        return op.NEG(self)

    def __matmul__(self, other: Any) -> Self:
        return op.MATMUL(self, other)

    def exp(self) -> Self:
        """e to the power of each element."""
        return op.EXP(op.floating(self))

    def log(self) -> Self:
        """The natural logarithm."""
        return op.LOG(op.floating(self))

    def tanh(self) -> Self:
        """The hyperbolic tangent."""
        return op.TANH(op.floating(self))

    def sum(
        self,
        dim: int | Sequence[int] | None = None,
        keepdim: bool = False,
        *,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """The sum over some axes, or all. Integers and bools add up as int64."""
        x = self if dtype is None else op.cast(self, dtypes.as_dtype(dtype), "to")
        wide = x if x.dtype.is_floating_point else op.cast(x, dtypes.int64, "promotion")
        total = op.SUM(wide, axes_of(dim, x.ndim), keepdim)
        return total if dtype is None else op.cast(total, x.dtype, "to")

    @property
    def mT(self) -> Self:
        """The view with the last two axes exchanged."""
        if self.ndim == 1:
            raise errors.vector_transposed()
        order = list(range(self.ndim))
        order[-2:] = reversed(order[-2:])
        return op.PERMUTE(self, tuple(order))

    def clone(self) -> Self:
        """A copy, which stays in the graph."""
        return op.CLONE(self)

    def detach(self) -> Self:
        """The same storage, without the history. No gradient passes back through the result."""
        return op.DETACH(self)

    # `edutensor.ops` replaces these four, to print and to accept all that PyTorch does.

    def __repr__(self) -> str:
        return f"Tensor({launch.download(self._array, 'print')}, device='{self.device}')"

    def _copy_in(
        self,
        data: Any,
        *,
        dtype: DTypeLike = dtypes.float32,
        device: DeviceLike = "cpu",
        requires_grad: bool = False,
    ) -> None:
        """Give a new tensor its values."""
        values = np.asarray(data, dtypes.as_dtype(dtype).numpy)
        self._array = launch.upload(values, Device(device), "construction")
        self.requires_grad = requires_grad

    def _operand(self, other: object) -> Self | Number:
        """Something that meets this tensor in an op, as a tensor or a Python number."""
        if not isinstance(other, Tensor | int | float):
            raise errors.not_an_operand(other)
        return other  # type: ignore[return-value]

    def _note_view(self, view: Self) -> None:
        """The hook for in-place writes: `view` shares this tensor's storage.

        A write to either would change the history of both. The core has no op that writes.
        """


# An op makes tensors, and a tensor's methods are ops. So these come last, once `Tensor` exists.
from edutensor.core import backward, op  # noqa: E402
