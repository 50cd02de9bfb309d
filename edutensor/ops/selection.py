"""Ops that choose between values. The gradient goes to whichever value was chosen."""

from __future__ import annotations

import operator
from typing import Any, overload

import numpy as np

from edutensor.core import launch
from edutensor.core.array import Array, broadcast_shapes
from edutensor.core.dtypes import DType, Number
from edutensor.core.launch import elementwise
from edutensor.core.op import BinaryOp, Op, as_dtype_of, cast, result_type
from edutensor.ops import Tensor, errors, is_tensor, kernels
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.operands import Operand, as_operand
from edutensor.ops.subclasses import overridable


def _where(condition: Array, a: Array | Number, b: Array | Number, dtype: DType) -> Array:
    shape = broadcast_shapes(*[x.shape for x in (condition, a, b) if isinstance(x, Array)])
    return elementwise("where", condition, a, b, out=Array.empty(shape, dtype, condition.device))


WHERE: Op = Op(
    "where",
    _where,
    a=lambda grad, condition: WHERE(condition, grad, 0, grad.dtype),
    b=lambda grad, condition: WHERE(condition, 0, grad, grad.dtype),
)


def _choice(x: Tensor | Number, dtype: DType) -> Tensor | Number:
    """A number that may end up in the result has to fit its dtype."""
    if not is_tensor(x) and x:
        errors.check_fits(x, dtype)
    return as_dtype_of(x, dtype)


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Operand, other: Operand) -> Tensor: ...
@overridable
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`input` where the condition holds, and `other` elsewhere. Without them, the true places."""
    if input is None and other is None and is_tensor(condition):
        return condition.nonzero(as_tuple=True)
    errors.check_mask(condition)
    a, b = as_operand(input, condition), as_operand(other, condition)
    dtype = result_type(a, b)
    return WHERE(condition, _choice(a, dtype), _choice(b, dtype), dtype)


@checks_arguments
def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """A copy with `value` wherever the mask is true."""
    errors.check_mask(mask)
    filling = as_operand(value, input)
    errors.check_fits(filling, input.dtype)
    return WHERE(mask, as_dtype_of(filling, input.dtype), input, input.dtype)


def _share(grad: Tensor, lost: Tensor, tied: Tensor) -> Tensor:
    """The winner takes the gradient, and a tie splits it."""
    return where(lost, 0, where(tied, grad / 2, grad))


MAXIMUM = BinaryOp(
    "maximum",
    lambda a, b: elementwise("maximum", a, b),
    a=lambda grad, a, b: _share(grad, a < b, a == b),
    b=lambda grad, a, b: _share(grad, b < a, a == b),
)


@overridable
def maximum(input: Tensor, other: Operand) -> Tensor:
    """The larger of each pair."""
    return MAXIMUM(input, other)


MINIMUM = BinaryOp(
    "minimum",
    lambda a, b: elementwise("minimum", a, b),
    a=lambda grad, a, b: _share(grad, a > b, a == b),
    b=lambda grad, a, b: _share(grad, b > a, a == b),
)


@overridable
def minimum(input: Tensor, other: Operand) -> Tensor:
    """The smaller of each pair."""
    return MINIMUM(input, other)


def _clamp(x: Array, low: Any, high: Any) -> Array:
    x = x if low is None else elementwise("maximum", x, low)
    return x if high is None else elementwise("minimum", x, high)


def _inside(x: Tensor, low: Any, high: Any) -> Tensor:
    if low is None or high is None:
        return x.le(high) if low is None else x.ge(low)
    return x.ge(low) & x.le(high)


CLAMP = Op(
    "clamp",
    _clamp,
    x=lambda grad, x, low, high: where(_inside(x, low, high), grad, 0),
    low=lambda grad, x, low, high: where((x < low) & (high is None or low < high), grad, 0),
    high=lambda grad, x, low, high: where((x > high) | (low is not None and high < low), grad, 0),
)


def _is_0d(x: Any) -> bool:
    return is_tensor(x) and not x.ndim


@checks_arguments
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """The input, held between two bounds. On a bound, the gradient still passes."""
    if min is None and max is None:
        raise RuntimeError("clamp needs a bound: give min, max or both.")
    bounds = [None if x is None else as_operand(x, input) for x in (min, max)]
    given: list[Any] = [x for x in bounds if x is not None]
    if not all(map(is_tensor, given)):  # beside a number, PyTorch reads a 0-d bound as a number
        given = [np.zeros((), x.dtype.numpy).item() if _is_0d(x) else x for x in given]
    dtype = result_type(input, *given)
    return CLAMP(
        cast(input, dtype, "promotion"), *[x if x is None else _choice(x, dtype) for x in bounds]
    )


def _relu_grad(grad: Array, x: Array) -> Array:
    if kernels.has_fast("relu_grad", grad, x):
        return kernels.fast("relu_grad", Array.empty(x.shape, x.dtype, x.device), [grad, x])
    return elementwise("where", elementwise("less_equal", x, 0), 0, grad)


RELU = Op("relu", lambda x: elementwise("maximum", x, 0), x=lambda grad, out: RELU_GRAD(grad, out))
RELU_GRAD: Op = Op(
    "relu_grad", _relu_grad, grad=lambda grad, x: RELU_GRAD(grad, x), x=lambda grad: grad._zeros()
)


@checks_arguments
def relu(input: Tensor) -> Tensor:
    """`maximum(input, 0)`. Its slope at 0 is taken to be 0."""
    errors.check_not_bool("relu", input)
    return RELU(input)


def _triangle(x: Array, diagonal: int, is_lower: bool) -> Array:
    if len(x.shape) < 2:
        raise RuntimeError(f"A triangle needs a matrix, but the shape is {x.shape}.")
    n, m = x.shape[-2:]
    shift = min(max(diagonal, -n), m)
    rows = launch.upload(np.arange(n, dtype=np.int64)[:, None] + shift, x.device, "triangle mask")
    columns = launch.upload(np.arange(m, dtype=np.int64), x.device, "triangle mask")
    inside = elementwise("less_equal", *((columns, rows) if is_lower else (rows, columns)))
    return _where(inside, x, 0, x.dtype)


# A rule makes the mask again. So nothing is saved, and backward can run twice, as in PyTorch.
TRIL: Op = Op(
    "tril",
    lambda x, diagonal: _triangle(x, diagonal, is_lower=True),
    x=lambda grad, diagonal: TRIL(grad, diagonal),
)
TRIU: Op = Op(
    "triu",
    lambda x, diagonal: _triangle(x, diagonal, is_lower=False),
    x=lambda grad, diagonal: TRIU(grad, diagonal),
)


@checks_arguments
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """The lower triangle of the last two axes, with zeros above the given diagonal."""
    return TRIL(input, operator.index(diagonal))


@checks_arguments
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """The upper triangle of the last two axes, with zeros below the given diagonal."""
    return TRIU(input, operator.index(diagonal))


def where_method(x: Tensor, condition: Tensor, other: Any) -> Tensor:
    """This tensor where the condition holds, and `other` elsewhere."""
    return where(condition, x, other)
