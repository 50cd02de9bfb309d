"""What a write into a tensor does. Outside the graph, it is one kernel and a new version.

Inside the graph, the tensor also gets a new history. A write to a view changes its base, so it is
the base's history that is extended, and its other views are derived anew when they are next used.
Whatever had saved the old values notices the new version, and refuses to run backward.
"""

from __future__ import annotations

from typing import NamedTuple

from edutensor.autograd.modes import enable_grad
from edutensor.core import launch
from edutensor.core.array import Array, Shape, contiguous_strides, may_overlap, stretches_to
from edutensor.core.dtypes import Number
from edutensor.core.errors import Cut
from edutensor.core.events import caller, state
from edutensor.core.op import CLONE, Op, as_dtype_of
from edutensor.core.tensor import Node
from edutensor.ops import Tensor, errors, is_tensor
from edutensor.ops.kernels import apart_from
from edutensor.ops.movement import SLICE
from edutensor.ops.pieces import PiecewiseOp, Remainder
from edutensor.ops.views import base_of, current_node, outdate_views, tie_of, watch


class ViewGeometry(NamedTuple):
    """Where a view lies in its contiguous base, and so also in the base's gradient."""

    shape: Shape
    strides: Shape
    shift: int

    def __call__(self, base: Array) -> Array:
        return launch.contiguous(base, "write to a view").restride(*self)


def _region(x: Tensor) -> ViewGeometry:
    if (tie := tie_of(x)) is None:
        return ViewGeometry(x._array.shape, contiguous_strides(x._array.shape), 0)
    view, base = _once_each(x._array), tie.base._array
    is_plain = base is tie.array and base.geometry.is_contiguous
    if not tie.followed or not is_plain or may_overlap(view.shape, view.strides):
        raise errors.untraceable_view(tie.followed)
    return ViewGeometry(view.shape, view.strides, view.offset - base.offset)


def _write(base: Array, values: Array | Number, target: Array, region: ViewGeometry) -> Array:
    launch.write(target, apart_from(target, values))
    return base


def _erase(x: Array, region: ViewGeometry) -> Array:
    """In place, on a contiguous gradient of the walk's own."""
    launch.write(region(x), 0, "write to a view")
    return x


def _outside(grad: Tensor, region: ViewGeometry) -> Remainder:
    """What was overwritten has no part in the result."""

    def erase(total: Tensor) -> Tensor:
        erased = ERASE(total, region)
        erased._tie = None  # it takes the place of `total`, and is no view of it
        return erased

    return Remainder(grad, erase)


ERASE: Op = PiecewiseOp("erase", _erase, x=_outside)
WRITE = PiecewiseOp(
    "write",
    _write,
    base=_outside,
    values=lambda grad, region: CLONE(SLICE(grad, region)),  # before it is erased
)


def follow_base(view: Tensor) -> Node | None:
    """Give a view whose node is out of date the history that its base has now."""
    tie, old = view._tie, view._outdated_node
    assert tie
    if not state.grad_enabled and not tie.followed:
        return old  # it cannot be followed, but nobody needs its history now
    with enable_grad():
        part = SLICE(tie.base, _region(view))
        view._node = (part if part.shape == view.shape else part.expand(view.shape))._node
    view._outdated_node = None
    watch(tie.base, view)
    _hand_over(old, view._node)
    return view._node


def _hand_over(old: Node | None, new: Node | None) -> None:
    """`retain_grad` follows a tensor to its new value."""
    if old and new:
        new.owner, old.owner = old.owner, None


def is_tracked(x: Tensor, *others: object) -> bool:
    """Whether a write to `x` must enter the graph. It raises if it would have to, and cannot."""
    if not state.grad_enabled or not x._array.dtype.is_floating_point:
        return False
    base = base_of(x)
    if base.requires_grad and base.is_leaf:
        raise errors.leaf_changed(is_view=base is not x)
    return any(is_tensor(t) and t.requires_grad for t in (base, x, *others))


def begin_write(x: Tensor, values: Tensor | Number) -> Array:
    """Check a write and count it. Return the elements that it must reach."""
    array = x._array if is_tensor(values) else _once_each(x._array)
    if is_tensor(values):
        if values._array.device is not array.device:
            raise errors.value_elsewhere(values, x)
        if not stretches_to(values._array.shape, array.shape):
            raise errors.cannot_grow(values, x)
    array.begin_write(caller())
    if is_tensor(values) and not current_node(
        x
    ):  # if no gradient comes with the values, remember why
        base, lost = base_of(x), values.requires_grad and not state.grad_enabled
        x._cut = base._cut = Cut("no_grad", caller()) if lost else values._cut or x._cut
    return array


def assign(x: Tensor, values: Tensor | Number, is_update: bool = False) -> Tensor:
    """Write values into `x`. An update was computed from `x`, so it brings the old history."""
    if not is_tracked(x, values):
        target = begin_write(x, values)
        source = values._array if is_tensor(values) else values
        launch.write(target, apart_from(target, source), "write")
        return x
    base, region = base_of(x), _region(x)
    values = as_dtype_of(values, x.dtype)
    target = begin_write(x, values)
    if is_update and base is x and is_tensor(values):
        launch.write(target, apart_from(target, values._array), "write")
        node = values._node
    else:
        node = WRITE(base, values, target, region)._node
    _hand_over(base._node, node)
    base._node, base._cut = node, None
    outdate_views(base)
    if base is not x:
        follow_base(x)
    return x


def _once_each(x: Array) -> Array:
    """A view without the repeats that broadcasting gave it."""
    if 0 not in x.strides:
        return x
    axes = zip(x.shape, x.strides, strict=True)
    return x.restride(tuple(n if step else min(n, 1) for n, step in axes), x.strides)
