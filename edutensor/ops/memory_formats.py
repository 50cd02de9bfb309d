"""`memory_format=`: the order in which a tensor's axes lie in memory. It changes only the strides.

`channels_last` keeps the channels of one pixel next to each other, while the shape stays NCHW.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from edutensor.core import launch
from edutensor.core.op import CLONE, Op
from edutensor.ops import Tensor

F = TypeVar("F", bound=Callable[..., Any])


class MemoryFormat(enum.Enum):
    """An order of the axes in memory. `preserve_format` asks for no particular one."""

    preserve_format = None
    contiguous_format = ()
    channels_last = (0, 2, 3, 1)
    channels_last_3d = (0, 2, 3, 4, 1)

    def __repr__(self) -> str:
        return f"edutensor.{self.name}"

    __str__ = __repr__


def order_of(memory_format: MemoryFormat | None) -> Any:
    if not isinstance(memory_format, MemoryFormat | None):
        raise TypeError(f"memory_format is a format such as channels_last, not {memory_format!r}.")
    return memory_format and memory_format.value


def is_contiguous(x: Tensor, *, memory_format: MemoryFormat | None = None) -> bool:
    """Whether the elements lie with no gaps: row after row, or in the order of a format."""
    if memory_format is None or not (order := order_of(memory_format)):
        return x._array.geometry.is_contiguous
    return x.ndim == len(order) and x._array.permute(order).geometry.is_contiguous


def _copy(x: Any, order: Any) -> Any:
    if not order:
        return launch.copy(x, "contiguous")
    back = tuple(map(order.index, range(len(order))))
    return launch.copy(x.permute(order), "contiguous").permute(back)


CONTIGUOUS = Op("contiguous", lambda x: _copy(x, ()), x=lambda grad: grad)
REORDER = Op("contiguous", _copy, x=lambda grad: grad)


def contiguous(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """The tensor itself if it `is_contiguous`, or else a copy that is."""
    if is_contiguous(input, memory_format=memory_format):
        return input
    if not (order := order_of(memory_format)):
        return CONTIGUOUS(input)
    if input.ndim != len(order):
        raise RuntimeError(
            f"{memory_format} needs {len(order)} axes, but the shape is {tuple(input.shape)}."
        )
    return REORDER(input, order)


def in_format(x: Tensor, memory_format: MemoryFormat | None) -> Tensor:
    """The result of a function that takes `memory_format=`."""
    if order_of(memory_format) is None:
        return x
    return contiguous(x, memory_format=memory_format)


def takes_format(factory: F) -> F:
    """Give `memory_format=` to a factory."""

    @functools.wraps(factory)
    def call(*args: Any, memory_format: MemoryFormat | None = None, **settings: Any) -> Any:
        x = factory(*args, **settings)
        if memory_format is None:
            return x
        return in_format(x.detach(), memory_format).requires_grad_(x.requires_grad)

    return cast(F, call)


def clone(x: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """A copy, which stays in the graph."""
    return CLONE(x) if memory_format is None else in_format(CLONE(x), memory_format)
