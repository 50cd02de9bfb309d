"""A plan is all that can be known about a launch without looking at the numbers.

It depends only on the op and on each operand's dtype, shape and strides. A training loop asks for
the same few plans in every step, so each is worked out and checked once, and then looked up.
"""

import math
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from edutensor.arrays import dtypes, errors, strides
from edutensor.arrays.dtypes import DType
from edutensor.arrays.strides import Shape
from edutensor.plugin import ELEMENTWISE_OPS

Signature: TypeAlias = tuple[DType, Shape, Shape]
"""An array's dtype, shape and strides."""

_COMPARISONS = {"equal", "not_equal", "less", "less_equal"}


class _Described(NamedTuple):
    """A signature with names. A launch passes plain tuples, which are quicker to make."""

    dtype: DType
    shape: Shape
    strides: Shape


class ElementwisePlan(NamedTuple):
    dtype: DType
    shape: Shape
    strides: Shape
    nbytes: int
    """Those four describe a new result."""
    stretched: tuple[tuple[int, Shape], ...]
    """Which inputs have another shape, and the strides that broadcast them: 0 repeats."""
    numbers: tuple[tuple[int, DType], ...]
    """Which inputs are numbers, and the dtype that they take."""


@lru_cache(maxsize=4096)
def elementwise(op: str, out: Signature | None, *inputs: Signature | None) -> ElementwisePlan:
    """An input that is a number has no signature. Nor has an output that is yet to be made."""
    arrays = {position: _Described(*x) for position, x in enumerate(inputs) if x}
    target = _Described(*out) if out else None
    # `where` and `copy` may have only numbers for values, and then only `out` knows the dtype.
    dtype = target.dtype if target and op in ("where", "copy") else arrays[max(arrays)].dtype
    _, allowed = ELEMENTWISE_OPS[op]
    if dtype.name not in allowed:
        raise errors.wrong_dtype(op, dtype, allowed)
    shapes = [x.shape for x in arrays.values()]
    shape = target.shape if target else strides.broadcast_shapes(*shapes)
    result = dtypes.bool_ if op in _COMPARISONS else dtype
    stretched = tuple(
        (position, strides.broadcast_strides(x.shape, x.strides, shape))
        for position, x in arrays.items()
        if x.shape != shape
    )
    numbers = tuple((position, dtypes.working(dtype)) for position, x in enumerate(inputs) if not x)
    steps, nbytes = strides.contiguous_strides(shape), math.prod(shape) * result.itemsize
    return ElementwisePlan(result, shape, steps, nbytes, stretched, numbers)


class ReducePlan(NamedTuple):
    shape: Shape
    """Of the result, without the reduced axes."""
    kept_shape: Shape
    """Of the result, with the reduced axes as 1."""
    input_shape: Shape
    input_strides: Shape
    """The input with the reduced axes last, where a kernel expects at least one."""


@lru_cache(maxsize=4096)
def reduce(shape: Shape, steps: Shape, axes: Shape) -> ReducePlan:
    others = [axis for axis in range(len(shape)) if axis not in axes]
    order, padding = [*others, *axes], () if axes else (1,)
    return ReducePlan(
        tuple(shape[axis] for axis in others),
        tuple(1 if axis in axes else n for axis, n in enumerate(shape)),
        tuple(shape[axis] for axis in order) + padding,
        tuple(steps[axis] for axis in order) + padding,
    )
