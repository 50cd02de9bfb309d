"""Matrix products. There is one kernel, for batches of matrices. A vector borrows an axis."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from edutensor.arrays import dtypes, launch
from edutensor.autograd.op import Op
from edutensor.autograd.variable import is_tensor
from edutensor.ops import errors
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.operands import Operand, as_operand

if TYPE_CHECKING:
    from edutensor.tensors.core import Tensor

MATMUL: Op = Op(
    "matmul",
    lambda a, b: launch.matmul(a, b),
    a=lambda grad, b: MATMUL(grad, b.mT),
    b=lambda grad, a: MATMUL(a.mT, grad),
)


def matmul(input: Tensor, other: Operand) -> Tensor:
    """`input @ other`: the product of the last two axes, with the axes before them broadcast."""
    like: Any = input if is_tensor(input) else other
    if not is_tensor(like):
        raise errors.not_a_tensor(input)
    a, b = as_operand(input, like), as_operand(other, like)
    if not is_tensor(a) or not is_tensor(b) or not a.ndim or not b.ndim:
        raise RuntimeError("matmul needs tensors with at least one axis. To scale, use *.")
    if a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise errors.inner_sizes(a, b)
    if a.device is b.device and (a.dtype is not b.dtype or a.dtype is dtypes.bool_):
        raise errors.matmul_dtypes(a, b)
    return a._matmul(b)


def dense_matmul(a: Tensor, b: Tensor) -> Tensor:
    if b.ndim == 1:
        return dense_matmul(a, b.unsqueeze(1)).squeeze(-1)
    if a.ndim == 1:
        return MATMUL(a.unsqueeze(0), b).squeeze(-2)
    if a.ndim > 2 and b.ndim == 2:  # one tall product is quicker than a batch of small ones
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return MATMUL(rows, b).reshape(*a.shape[:-1], b.shape[1])
    return MATMUL(a, b)


def _with_axes(name: str, ndim: int, a: Tensor, b: Tensor) -> None:
    if a.ndim != ndim or b.ndim != ndim or a.shape[:-2] != b.shape[:-2]:
        raise RuntimeError(
            f"{name} takes two {ndim}-d tensors and does not broadcast, but the shapes are "
            f"{tuple(a.shape)} and {tuple(b.shape)}. matmul is the general form."
        )


@checks_arguments
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    _with_axes("mm", 2, input, mat2)
    return matmul(input, mat2)


@checks_arguments
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long batches of matrices."""
    _with_axes("bmm", 3, input, mat2)
    return matmul(input, mat2)


@checks_arguments
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The inner product of two vectors."""
    _with_axes("dot", 1, input, tensor)
    return matmul(input, tensor)


@checks_arguments
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of every product of an element of one vector with an element of another."""
    _with_axes("outer", 1, input, vec2)
    return input.unsqueeze(1) * vec2
