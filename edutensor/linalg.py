"""Norms, determinants and inverses. Devices cannot pivot, so the host does, by recorded copies."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from edutensor import absent
from edutensor.arrays import dtypes, transfer
from edutensor.arrays.array import Array
from edutensor.arrays.strides import axes_of
from edutensor.autograd.modes import is_grad_enabled
from edutensor.autograd.op import Op
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.reduction import Dims
from edutensor.tensors.core import Tensor

__all__ = ["LinAlgError", "det", "inv", "norm", "solve", "vector_norm"]


class LinAlgError(RuntimeError):
    """A matrix has no inverse."""


def _on_host(function: Callable[[Any], Any]) -> Callable[[Array], Array]:
    def forward(x: Array) -> Array:
        try:
            with np.errstate(all="ignore"):
                result = function(transfer.download(x, "linear algebra"))
        except np.linalg.LinAlgError:
            raise LinAlgError("The matrix is singular or not finite, and has no inverse.") from None
        return transfer.upload(np.asarray(result, x.dtype.numpy), x.device, "linear algebra")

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
DETERMINANT = Op("det", _on_host(np.linalg.det), x=_by_determinant)
INVERSE = Op("inv", _on_host(np.linalg.inv), x=lambda grad, out: -(out.mT @ grad @ out.mT))


def _square(name: str, x: Tensor) -> Tensor:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2] or x.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(
            f"{name} takes square matrices of float32 or float64, not {x.dtype.name} of shape "
            f"{tuple(x.shape)}."
        )
    return x


@checks_arguments
def det(input: Tensor) -> Tensor:
    """The determinant of each matrix in the last two axes."""
    return DETERMINANT(_square("det", input))


@checks_arguments
def inv(input: Tensor) -> Tensor:
    """The inverse of each matrix in the last two axes."""
    return INVERSE(_square("inv", input))


@checks_arguments
def solve(A: Tensor, B: Tensor) -> Tensor:
    """The `x` for which `A @ x` is `B`."""
    inverse = INVERSE(_square("solve", A))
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


if not TYPE_CHECKING:

    def __getattr__(name):
        raise absent.missing("linalg", name, __all__)
