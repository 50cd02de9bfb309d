"""Ties each view to its base, so that a write in place to either can reach the other's history.

A write that enters the graph gives the base a new node, which makes the nodes of its views out of
date. They are taken away. A view gets a new one from `writing.follow_base` when it is next used.
"""

from __future__ import annotations

import weakref
from typing import NamedTuple

from edutensor.core.array import Array
from edutensor.core.events import state
from edutensor.core.tensor import Node
from edutensor.ops import Tensor


class Tie(NamedTuple):
    """The tensor whose storage a view shares, and its array when the view was made."""

    base: Tensor
    array: Array
    followed: bool  # False if autograd did not see how the view was made


def tie_of(x: Tensor) -> Tie | None:
    """A view that has been made a leaf has a history of its own, and so no tie."""
    return None if x._leaf else x._tie


def base_of(x: Tensor) -> Tensor:
    return tie.base if (tie := tie_of(x)) else x


def note_view(x: Tensor, view: Tensor) -> None:
    """The core calls this for each new view. A view of a view is tied to the same base."""
    base, array, followed = tie_of(x) or (x, x._array, True)
    view._tie = Tie(base, array, followed and state.grad_enabled)
    watch(base, view)


def watch(base: Tensor, view: Tensor) -> None:
    if base._views is None:
        base._views = set()
    base._views.add(weakref.ref(view, base._views.discard))


def outdate_views(base: Tensor) -> None:
    while base._views:
        view = base._views.pop()()
        if view is not None and (tie := tie_of(view)) and tie.base is base:
            view._outdated_node = vars(view).pop("_node", view._outdated_node)


def untie(x: Tensor) -> None:
    """From now on a view keeps the history that it has."""
    x._node, x._tie, x._outdated_node = x._node, None, None


def current_node(x: Tensor) -> Node | None:
    """A tensor's node as it stands, without bringing it up to date. A sparse tensor has none."""
    return vars(x).get("_node") or x._outdated_node
