"""Remembers why a tensor has no gradient although it comes from one that has, for the error."""

from typing import NamedTuple

from edutensor.arrays.dtypes import DType
from edutensor.autograd.modes import mode
from edutensor.events.position import Position, caller


class Cut(NamedTuple):
    """What cut the graph, and where."""

    reason: str
    source: Position


def cut_by(op: str, dtype: DType) -> Cut:
    """The cut of an op that has just run without adding a node. `dtype` is its result's."""
    if not mode.grad:
        return Cut("no_grad", caller())
    return Cut(f"the cast to {dtype.name}" if op == "to" else op, caller())
