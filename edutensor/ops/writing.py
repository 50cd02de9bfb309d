"""What a write into a tensor does. Outside the graph, it is one kernel and a new version.

Inside the graph, the tensor also gets a new history. A write to a view changes its base, so it is
the base's history that is extended, and its other views are derived anew when they are next used.
Whatever had saved the old values notices the new version, and refuses to run backward.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from edutensor.arrays import launch, strides
from edutensor.arrays.array import Array
from edutensor.arrays.dtypes import Number
from edutensor.arrays.strides import Shape
from edutensor.autograd.cuts import Cut
from edutensor.autograd.modes import enable_grad, mode
from edutensor.autograd.op import Op
from edutensor.autograd.pieces import Remainder
from edutensor.autograd.variable import is_tensor
from edutensor.events.position import caller
from edutensor.ops import errors
from edutensor.ops.joining import CLONE
from edutensor.ops.movement import SLICE
from edutensor.ops.operands import as_dtype_of

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


class ViewGeometry(NamedTuple):
    """Where a view lies in its contiguous base, and so also in the base's gradient."""

    shape: Shape
    strides: Shape
    shift: int

    def __call__(self, base: Array) -> Array:
        return launch.contiguous(base, "write to a view").restride(*self)


def _region(x: Tensor) -> ViewGeometry:
    if (alias := x._alias) is None:
        return ViewGeometry(x._array.shape, strides.contiguous_strides(x._array.shape), 0)
    view, base = _once_each(x._array), alias.base._array
    is_plain = base is alias.array and base.is_contiguous
    if not alias.followed or not is_plain or strides.may_overlap(view.shape, view.strides):
        raise errors.untraceable_view(alias.followed)
    return ViewGeometry(view.shape, view.strides, view.offset - base.offset)


def _write(base: Array, values: Array | Number, target: Array, region: ViewGeometry) -> Array:
    launch.write(target, values)
    return base


def _erase(x: Array, region: ViewGeometry) -> Array:
    """In place, on a contiguous gradient of the walk's own."""
    launch.write(region(x), 0, "write to a view")
    return x


def _outside(grad: Tensor, region: ViewGeometry) -> Remainder:
    """What was overwritten has no part in the result."""

    def erase(total: Tensor) -> Tensor:
        erased = ERASE(total, region)
        erased._alias = None  # it takes the place of `total`, and is no view of it
        return erased

    return Remainder(grad, erase)


ERASE: Op = Op("erase", _erase, x=_outside)
WRITE = Op(
    "write",
    _write,
    base=_outside,
    values=lambda grad, region: CLONE(SLICE(grad, region)),  # before it is erased
)


def follow_base(view: Tensor) -> None:
    """Give a view the history that its base has now."""
    assert view._alias
    if not mode.grad and not view._alias.followed:
        return  # it has no history to mend, and nobody needs one now
    base, old = view._alias.base, view._edge
    with enable_grad():
        part = SLICE(base, _region(view))
        view._edge = (part if part.shape == view.shape else part.expand(view.shape))._edge
    view._alias = view._alias._replace(rewrites=base._rewrites)
    if old and view._edge:
        view._edge.slot.owner, old.slot.owner = old.slot.owner, None


def is_tracked(x: Tensor, *others: object) -> bool:
    """Whether a write to `x` must enter the graph. It raises if it would have to, and cannot."""
    if not mode.grad or not x._array.dtype.is_floating_point:
        return False
    base = x._alias.base if x._alias else x
    if base.requires_grad and base.is_leaf:
        raise errors.leaf_changed(is_view=base is not x)
    return any(is_tensor(t) and t.requires_grad for t in (base, x, *others))


def begin_write(x: Tensor, values: Tensor | Number) -> Array:
    """Check a write and count it. Return the elements that it must reach."""
    array = x._array if is_tensor(values) else _once_each(x._array)
    if is_tensor(values):
        if values._array.device is not array.device:
            raise errors.value_elsewhere(values, x)
        if not strides.stretches_to(values._array.shape, array.shape):
            raise errors.cannot_grow(values, x)
    array.begin_write()
    if is_tensor(values) and not x._edge:  # if no gradient comes with the values, remember why
        base, lost = x._alias.base if x._alias else x, values.requires_grad and not mode.grad
        x._cut = base._cut = Cut("no_grad", caller()) if lost else values._cut or x._cut
    return array


def assign(x: Tensor, values: Tensor | Number, is_update: bool = False) -> Tensor:
    """Write values into `x`. An update was computed from `x`, so it brings the old history."""
    if not is_tracked(x, values):
        target = begin_write(x, values)
        launch.write(target, values._array if is_tensor(values) else values, "write")
        return x
    base, region = x._alias.base if x._alias else x, _region(x)
    values = as_dtype_of(values, x.dtype)
    target = begin_write(x, values)
    if is_update and base is x and is_tensor(values):
        launch.write(target, values._array, "write")
        edge = values._edge
    else:
        edge = WRITE(base, values, target, region)._edge
    if base._edge and edge:  # retain_grad follows the tensor to its new value
        edge.slot.owner, base._edge.slot.owner = base._edge.slot.owner, None
    base._edge, base._cut = edge, None
    base._rewrites += 1
    x._history()
    return x


def _once_each(x: Array) -> Array:
    """A view without the repeats that broadcasting gave it."""
    if 0 not in x.strides:
        return x
    axes = zip(x.shape, x.strides, strict=True)
    return x.restride(tuple(n if step else min(n, 1) for n, step in axes), x.strides)
