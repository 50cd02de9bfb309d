"""Distinct values, and counts of values. They need an order, so the host works them out."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edutensor.autograd.handlers import traced
from edutensor.core import dtypes, launch
from edutensor.core.array import axis_of
from edutensor.ops import Tensor, is_tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_floating, check_has_values
from edutensor.ops.gathering import SCATTER_ADD, index_range
from edutensor.ops.host_room import room_for
from edutensor.ops.operands import uploaded, uploaded_indices
from edutensor.ops.subclasses import overridable

_CAUSE = "counting"


def _read(x: Tensor) -> NDArray[Any]:
    check_has_values(x)
    return launch.download(x._array, _CAUSE)


@overridable
@traced
@checks_arguments
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values, or slices, in order; on request, where each went, and their counts."""
    axis = None if dim is None else axis_of(dim, input.ndim)
    values, inverse, counts = np.unique(_read(input), False, True, True, axis, equal_nan=False)
    inverse = inverse.reshape(input.shape if dim is None else -1)
    wanted = [inverse] * return_inverse + [counts] * return_counts
    results = (
        uploaded(values, input, _CAUSE),
        *(uploaded_indices(x, input, _CAUSE) for x in wanted),
    )
    return results if results[1:] else results[0]


@checks_arguments
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector, or the sum of its weights there."""
    if input.dtype.is_floating_point or input.dtype is dtypes.bool_:
        raise NotImplementedError(f"bincount counts integers, not {input.dtype.name}. Use .long().")
    low, high = index_range(input, cause=_CAUSE)
    if input.ndim != 1 or low < 0 or minlength < 0:
        raise RuntimeError("bincount takes a vector with no value below 0, and such a minlength.")
    if weights is None:
        weights = input.new_ones(input.shape, dtype=dtypes.int64)
    elif weights.shape != input.shape:
        raise RuntimeError(f"bincount needs {len(input)} weights, not {tuple(weights.shape)}.")
    elif weights.dtype is not dtypes.float32:
        weights = weights.double()
    return SCATTER_ADD(weights, input.long(), 0, (max(high + 1, operator.index(minlength)),))


class Histogram(NamedTuple):
    """The count in each bin, and the bins' edges."""

    hist: Tensor
    bin_edges: Tensor


@overridable
@traced
@checks_arguments
def histogram(
    input: Tensor,
    bins: Tensor | int = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """Count the values in so many equal bins, or between given edges."""
    check_floating("histogram", input)
    edges: Any = _read(bins) if is_tensor(bins) else operator.index(bins)
    weights = None if weight is None else _read(weight)
    try:
        with room_for(np.size(edges) if is_tensor(bins) else edges), np.errstate(all="ignore"):
            found = np.histogram(_read(input), edges, range, density, weights)  # type: ignore[arg-type]
    except ValueError as error:
        raise RuntimeError(f"histogram cannot make these bins: {error}.") from None
    return Histogram(*(uploaded(x.astype(input.dtype.numpy), input, _CAUSE) for x in found))


@checks_arguments
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts of `histogram`. If `min` equals `max`, the bins span the data."""
    if min == max and input.numel():
        min, max = input.min().item(), input.max().item()
    return histogram(input, bins, range=(min, max) if min != max else (min - 1, max + 1)).hist


@checks_arguments
def isin(elements: Tensor, test_elements: Tensor | float, *, invert: bool = False) -> Tensor:
    """Whether each element is among the others."""
    others = test_elements.reshape(-1) if is_tensor(test_elements) else test_elements
    found = elements.unsqueeze(-1).eq(others).any(-1)
    return ~found if invert else found


@checks_arguments
def searchsorted(sorted_sequence: Tensor, input: Tensor | float, *, right: bool = False) -> Tensor:
    """Where each value would go in a sorted row: before its equals, or with `right` after them."""
    rows, values = sorted_sequence, input.unsqueeze(-1) if is_tensor(input) else input
    leading = input.shape[:-1] if is_tensor(input) else ()
    if not rows.ndim or (rows.ndim > 1 and rows.shape[:-1] != leading):
        raise RuntimeError(
            f"searchsorted takes one sorted row, or one for each row of values, not shape "
            f"{tuple(rows.shape)} for rows of shape {tuple(leading)}."
        )
    rows = rows.unsqueeze(-2) if rows.ndim > 1 else rows
    return (~(rows > values if right else rows >= values)).sum(-1)
