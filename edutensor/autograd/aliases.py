"""Ties a view to its base, so that a write in place to either can reach the other's history."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from edutensor.arrays.array import Array

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor


class Alias(NamedTuple):
    """The tensor whose storage a view shares, as that was when the view was made."""

    base: Tensor
    array: Array
    rewrites: int  # how often an in-place op had given the base a new history
    followed: bool  # False if autograd did not see how the view was made


def alias_of(tensor: Tensor, followed: bool) -> Alias:
    """The tie of a new view of `tensor`. A view of a view is tied to the same base."""
    if alias := tensor._alias:
        return alias if followed else alias._replace(followed=False)
    return Alias(tensor, tensor._array, tensor._rewrites, followed)
