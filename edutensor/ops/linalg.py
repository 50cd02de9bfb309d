"""Matrix products, determinants and inverses.

There is one kernel, for batches of matrices, so a vector borrows an axis. Devices cannot pivot, so
the host finds determinants and inverses, by recorded copies.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from edutensor.autograd.modes import is_grad_enabled
from edutensor.core import dtypes, errors, launch
from edutensor.core.array import Array, axes_of
from edutensor.core.errors import not_a_tensor
from edutensor.core.op import MATMUL, Op
from edutensor.ops import Tensor, is_tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.operands import Operand, as_operand
from edutensor.ops.reduction import Dims
from edutensor.ops.subclasses import overridable


@overridable
def matmul(input: Tensor, other: Operand) -> Tensor:
    """`input @ other`: the product of the last two axes, with the axes before them broadcast."""
    like: Any = input if is_tensor(input) else other
    if not is_tensor(like):
        raise not_a_tensor(input)
    a, b = as_operand(input, like), as_operand(other, like)
    left, right = (tuple(x.shape) if is_tensor(x) else () for x in (a, b))
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise errors.inner_sizes(left, right)
    assert is_tensor(a) and is_tensor(b)
    if a.device is b.device and a.dtype is not b.dtype:
        raise errors.matmul_dtypes(a.dtype, b.dtype)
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


class LinAlgError(RuntimeError):
    """A matrix has no inverse, or cannot be decomposed."""


def _on_host(function: Callable[[Any], Any], drops_axes: bool = False) -> Callable[[Array], Array]:
    def forward(x: Array) -> Array:
        if x.device.kind == "meta":
            return Array.empty(x.shape[:-2] if drops_axes else x.shape, x.dtype, x.device)
        try:
            with np.errstate(all="ignore"):
                result = function(launch.download(x, "linear algebra"))
        except np.linalg.LinAlgError:
            raise LinAlgError("The matrix is singular or not finite, and has no inverse.") from None
        return launch.upload(np.asarray(result, x.dtype.numpy), x.device, "linear algebra")

    return forward


def _cofactors(matrices: Any) -> Any:
    """The determinant's gradient, from singular values, so that a singular matrix has one too."""
    left, values, right = np.linalg.svd(np.nan_to_num(matrices))
    others = np.where(np.eye(values.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
    return np.linalg.det(left @ right)[..., None, None] * (left * others[..., None, :]) @ right


def _by_determinant(grad: Tensor, x: Tensor, out: Tensor) -> Tensor:
    if is_grad_enabled():  # this form can be differentiated again
        return grad.mul(out)[..., None, None].mul(INVERSE(x).transpose(-1, -2))
    return grad[..., None, None] * COFACTORS(x)


COFACTORS = Op("cofactors", _on_host(_cofactors))
DETERMINANT = Op("det", _on_host(np.linalg.det, drops_axes=True), x=_by_determinant)
INVERSE = Op("inv", _on_host(np.linalg.inv), x=lambda grad, out: -(out.mT @ grad @ out.mT))


def square_matrices(name: str, x: Tensor) -> Tensor:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2] or x.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(
            f"{name} takes square matrices of float32 or float64, not {x.dtype.name} of shape "
            f"{tuple(x.shape)}."
        )
    return x


@checks_arguments
def det(input: Tensor) -> Tensor:
    """The determinant of each matrix in the last two axes."""
    return DETERMINANT(square_matrices("det", input))


@checks_arguments
def inv(input: Tensor) -> Tensor:
    """The inverse of each matrix in the last two axes."""
    return INVERSE(square_matrices("inv", input))


@checks_arguments
def solve(A: Tensor, B: Tensor) -> Tensor:
    """The `x` for which `A @ x` is `B`."""
    inverse = INVERSE(square_matrices("solve", A))
    return (inverse @ B.unsqueeze(-1)).squeeze(-1) if B.shape == A.shape[:-1] else inverse @ B


@checks_arguments
def vector_norm(x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The norm of the elements along some axes, or all, taken as one vector."""
    return x.norm(ord, dim, keepdim)


@checks_arguments
def norm(
    input: Tensor, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False
) -> Tensor:
    """A vector's norm, or a matrix's Frobenius norm."""
    if ord not in (None, "fro") and len(axes_of(dim, input.ndim)) > 1:
        raise NotImplementedError(
            f"Of a matrix's norms there is only 'fro', not {ord!r}. For the norm of its elements "
            "as a vector, use vector_norm."
        )
    return input.norm(ord, dim, keepdim)
