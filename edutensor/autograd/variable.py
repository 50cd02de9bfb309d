"""The part of a tensor that autograd knows: an array, its place in the graph, and its gradient.

`Tensor` derives from this and adds the ops. A tensor needs a gradient exactly when it has an edge.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from edutensor.arrays.array import Array
from edutensor.autograd import errors
from edutensor.autograd.aliases import Alias
from edutensor.autograd.cuts import Cut
from edutensor.autograd.graph import Edge, Node, Slot

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from edutensor.tensors.core import Tensor


class Variable:
    """An array with a history."""

    _array: Array
    _edge: Edge | None = None
    _grad: Tensor | None = None
    _cut: Cut | None = None
    _alias: Alias | None = None
    _rewrites = 0
    _leaf_slot: Slot | None = None  # outlasts freezing, for its hooks and for graphs that have it

    @staticmethod
    def _wrap(array: Array) -> Tensor:
        """A tensor over an array, with no history."""
        raise NotImplementedError

    def _follow_base(self) -> None:
        """Derive this view anew from its base, which has been changed in place."""
        raise NotImplementedError

    def _history(self) -> Edge | None:
        """The edge that this tensor's gradient takes."""
        if (alias := self._alias) and alias.rewrites != alias.base._rewrites:
            self._follow_base()
        return self._edge

    def _become_leaf(self) -> None:
        slot = self._leaf_slot
        if slot is None or not slot.fits(self._array):
            hooks = slot.hooks if slot else None
            slot = self._leaf_slot = Slot(self._array)
            slot.hooks = hooks
        slot.owner = weakref.ref(cast("Tensor", self))
        self._edge, self._alias, self._cut = Edge(None, slot), None, None

    def _replace(self, array: Array) -> None:
        """Put another array under this same tensor object, as `Module.to` and `set_` do."""
        old = self._array
        same = errors.fits(old, array)
        if self.requires_grad and not same and not (self.is_leaf and array.dtype.is_floating_point):
            raise errors.cannot_replace(old, array)
        self._array, self._alias = array, None
        if self._edge and not same:
            self._become_leaf()

    @property
    def requires_grad(self) -> bool:
        """Whether backward carries a gradient to this tensor."""
        return self._history() is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not isinstance(wanted, bool):
            raise TypeError(f"requires_grad must be True or False, not {wanted!r}.")
        if wanted and not self._array.dtype.is_floating_point:
            raise errors.integer_gradient(self._array.dtype)
        if wanted and not self.requires_grad:
            self._become_leaf()
        elif not wanted and self._edge:
            if self._edge.node:
                raise errors.not_a_leaf(self._edge.node)
            self._edge.slot.owner = None
            self._edge = None

    @property
    def grad_fn(self) -> Node | None:
        """The node of the op that made this tensor."""
        edge = self._history()
        return edge.node if edge else None

    @property
    def is_leaf(self) -> bool:
        """Whether the graph starts here. Only leaves keep their gradient unasked."""
        return self.grad_fn is None

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that `backward` has delivered."""
        if self._grad is None and (edge := self._edge) and edge.node and not edge.slot.owner:
            warnings.warn(errors.not_retained(edge.node), stacklevel=2)
        return self._grad

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None:
            errors.check_assigned_gradient(self._array, gradient)
        self._grad = gradient

    def _required_edge(self, purpose: str) -> Edge:
        if not (edge := self._history()):
            raise errors.no_gradient(cast("Tensor", self), purpose)
        return edge

    def retain_grad(self) -> None:
        """Keep this tensor's gradient in `.grad`, although it is not a leaf."""
        self._required_edge("retain_grad()").slot.owner = weakref.ref(cast("Tensor", self))

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
        """Call `hook` with this tensor's gradient. What it returns, if anything, replaces that."""
        slot = self._required_edge("register_hook()").slot
        if slot.hooks is None:
            slot.hooks = {}
        return HookHandle(slot.hooks, hook)


class HookHandle:
    """What `register_hook` returns."""

    def __init__(
        self, hooks: dict[object, Callable[..., Tensor | None]], hook: Callable[..., Tensor | None]
    ) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self._key, None)


def is_tensor(obj: object) -> TypeIs[Tensor]:
    """Whether something is a tensor."""
    return isinstance(obj, Variable)
