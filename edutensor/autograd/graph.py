"""The graph is plain data. A node stands for one op that ran, and its edges lead to its inputs.

Edges only point backward in time and the graph holds no tensor, just the arrays that derivatives
will need. So it has no cycles, and memory returns as soon as the last result is deleted.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from edutensor.arrays import launch
from edutensor.arrays.array import Array
from edutensor.autograd import errors
from edutensor.autograd.modes import mode
from edutensor.events.position import Position, caller

if TYPE_CHECKING:
    from edutensor.autograd.pieces import Piece, Remainder
    from edutensor.tensors.core import Tensor

Gradient: TypeAlias = "Tensor | Piece | Remainder | None"

_serials = itertools.count()


class Slot:
    """Where the gradient of one tensor is delivered, and what that gradient must look like."""

    hooks: dict[object, Callable[[Tensor], Tensor | None]] | None = None
    owner: weakref.ref[Tensor] | None = None  # the tensor that wants it in `.grad`

    def __init__(self, array: Array) -> None:
        self.shape, self.dtype, self.device = array.shape, array.dtype, array.device

    def fits(self, array: Array) -> bool:
        return (array.shape, array.dtype, array.device) == (self.shape, self.dtype, self.device)

    def run_hooks(self, grad: Tensor) -> Tensor:
        for hook in list((self.hooks or {}).values()):
            if (replacement := hook(grad)) is not None:
                errors.check_hook_result(self, replacement)
                grad = replacement
        return grad


class Edge(NamedTuple):
    """The way to a tensor's slot, and on to the node that made it. A leaf has no node."""

    node: Node | None
    slot: Slot


class Node:
    """One op in the graph: what `grad_fn` returns. A subclass knows the derivative."""

    released_at: Position | None = None
    runs_user_code = False

    def __init__(self, name: str, edges: list[Edge | None], slots: list[Slot]) -> None:
        self.op = name
        self.edges = edges  # one for each argument; None where no gradient is wanted
        self.slots = slots  # one for each output
        self.saved: dict[Any, Any] = {}
        self.source = caller()
        self.serial = next(_serials)

    def derive(self, grads: list[Tensor | None], wanted: list[int]) -> Sequence[Gradient]:
        """Given the gradients of the outputs, return those of the arguments numbered `wanted`."""
        raise NotImplementedError

    def release(self, where: Position) -> None:
        """Let go of the saved values. After this the node cannot run again."""
        if self.saved:
            self.saved, self.released_at = {}, where

    def name(self) -> str:
        """The op's name, as in `MulBackward`."""
        return "".join(w[:1].upper() + w[1:] for w in self.op.split("_")) + "Backward"

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """For each input that needs a gradient: its node (None for a leaf), and which output."""
        edges = filter(None, self.edges)
        return tuple((node, node.slots.index(slot) if node else 0) for node, slot in edges)

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class Saved:
    """A tensor's values, kept for backward, with the version that its storage had then."""

    array: Array | None
    restore: Callable[[], None] | None = None  # recomputes `array`, if `checkpoint` dropped it

    def __init__(self, array: Array, edge: Edge | None) -> None:
        if sharing := array.storage._sharing:
            sharing.notice_writes(array.storage)
            array = launch.copy(array, "saved from shared memory") if sharing.is_open else array
        self.array, self.version = array, array.storage.version
        self.edge = edge  # a node's own output is saved without the node, to avoid a cycle
        array.storage._was_saved = True
        if mode.checkpoint:
            mode.checkpoint.take(self)

    def unpack(self, node: Node, like: Tensor, with_history: bool) -> Tensor:
        """The tensor again. A backward that is itself being tracked needs its history too."""
        if self.array is None and self.restore:
            self.restore()
        assert self.array is not None
        storage = self.array.storage
        if storage._sharing:
            storage._sharing.notice_writes(storage)
        if storage.version != self.version:
            raise errors.changed_in_place(node, self.array)
        tensor = like._wrap(self.array)
        if with_history and (edge := self.edge):
            tensor._edge = Edge(node, edge.slot) if edge.slot in node.slots else edge
        return tensor
