"""Reading and writing by index. Gathering and scatter-adding are each other's derivative.

An element that is read twice gets two gradients, which is why the way back adds.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from edutensor.autograd.handlers import capturing
from edutensor.core import dtypes, launch
from edutensor.core.array import Array, Shape, axis_of
from edutensor.core.op import Op
from edutensor.ops import Tensor, errors, kernels
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.host_steps import on_host
from edutensor.ops.operands import uploaded_indices
from edutensor.ops.pieces import Piece, PiecewiseOp
from edutensor.ops.selection import where


def index_range(
    index: Tensor, check: Callable[[int, int], None] | None = None, cause: str = "index check"
) -> tuple[int, int]:
    """The smallest and the largest index. The device finds them, so only two numbers come down.

    `check` gets them too, to raise for bad ones. Only it runs again in a replay, so while
    `capturing()` the caller must take a way that is right for all that pass. On a meta device,
    indices that are only checked count as 0.
    """
    array = index._array
    if not array.size:
        return 0, -1
    ends = Array.empty((2,), array.dtype, array.device)
    for shift, op in enumerate(("min", "max")):
        launch.reduce(op, array, tuple(range(len(array.shape))), out=ends.restride((), (), shift))

    def judge(values: Any) -> tuple[int, int]:
        low, high = values.tolist()
        if check:
            check(low, high)
        return low, high

    if check:
        return on_host(judge, cause, ends) or (0, 0)
    return judge(launch.download(ends, cause))


def checked(index: Tensor, size: int, axis: int, wraps: bool) -> Tensor:
    """Indices as a kernel needs them: int64, from 0 up to `size`. With `wraps`, -1 is the last."""
    if index.dtype not in (dtypes.int32, dtypes.int64):
        raise errors.not_indices(index.dtype)
    least = -size if wraps else 0

    def check(low: int, high: int) -> None:
        if low < least or high >= size:
            raise errors.out_of_range(low if low < least else high, least, size, axis)

    low, _ = index_range(index, check)
    index = index._convert(index.device, dtypes.int64, "promotion")
    return index % size if low < 0 or (wraps and capturing()) else index


def _scatter_add(
    values: Array, index: Array, axis: int, shape: Shape, total: Array | None = None
) -> Array:
    """Add values to zeros, or in place to a total."""
    total = total or launch.full(shape, 0, values.dtype, values.device)
    return kernels.scatter(total, index, values, axis, add=True)


def _to_sources(grad: Tensor, index: Tensor, axis: int, source: Any) -> Piece:
    return Piece(grad, partial(SCATTER_ADD, grad, index, axis, source.shape))


GATHER = PiecewiseOp("gather", lambda x, index, axis: kernels.gather(x, index, axis), x=_to_sources)
SCATTER_ADD: Op = Op(
    "scatter_add",
    _scatter_add,
    values=lambda grad, index, axis: GATHER(grad, index, axis),
    total=lambda grad: grad,
)


@checks_arguments
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Pick along an axis. For `dim=1`, `out[i, j] = input[i, index[i, j]]`."""
    axis = axis_of(dim, input.ndim)
    x, places = (t if t.ndim else t.reshape(1) for t in (input, index))
    others = [a for a in range(x.ndim) if a != axis]
    if x.ndim != places.ndim or any(places.shape[a] > x.shape[a] for a in others):
        raise RuntimeError(
            f"gather cannot use an index of shape {tuple(index.shape)} on {tuple(input.shape)}. It "
            f"needs as many axes, and apart from dim {dim} none may be longer."
        )
    if any(places.shape[a] < x.shape[a] for a in others):
        x = x[tuple(slice(None if a == axis else n) for a, n in enumerate(places.shape))]
    out = GATHER(x, checked(places, x.shape[axis], axis, wraps=False), axis)
    return out if index.ndim else out.reshape(())


def _nonzero(x: Array) -> Array:
    """The size of the result depends on the values, so the host has to see them."""
    errors.check_has_values(x)
    places = np.argwhere(launch.download(x, "mask")).astype(np.int64)
    return launch.upload(places, x.device, "mask")


NONZERO = Op("nonzero", _nonzero)


@checks_arguments
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The index of each element that is not zero: a row for each, or a tensor for each axis."""
    places = NONZERO(input.reshape(1) if as_tuple and not input.ndim else input)
    return places.unbind(1) if as_tuple else places


def _by_written_values(grad: Tensor, index: Tensor, axis: int) -> Tensor:
    """Of several values written to one place, only the last is in the result."""
    turns: Any = np.arange(index.shape[axis]).reshape(-1, *[1] * (index.ndim - axis - 1))
    turns = uploaded_indices(turns, grad, "repeated indices")
    places = Tensor(launch.full(grad.shape, 0, dtypes.int64, grad.device))
    is_last = GATHER(SCATTER(places, index, turns, axis), index, axis) == turns
    return where(is_last, GATHER(grad, index, axis), 0)


SCATTER: Op = Op(
    "scatter",
    lambda x, index, values, axis: kernels.scatter(
        launch.copy(x, "scatter"), index, values, axis, add=False
    ),
    x=lambda grad, index, axis: SCATTER(grad, index, grad._zeros(()), axis),
    values=_by_written_values,
)
