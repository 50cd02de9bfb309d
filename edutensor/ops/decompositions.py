"""Singular values and eigenvalues. numpy finds them on the host, by recorded copies.

Each has several results, so each is a `Function`.
The sign of a vector is arbitrary, and may differ from PyTorch's.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from edutensor.autograd.function import Function
from edutensor.core import dtypes, launch
from edutensor.ops import Tensor
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.errors import check_has_values
from edutensor.ops.linalg import LinAlgError, inv, square_matrices
from edutensor.ops.rearranging import diag_embed
from edutensor.ops.selection import where


class Singular(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class SingularWithV(NamedTuple):
    U: Tensor
    S: Tensor
    V: Tensor


class Eigen(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _factors(ctx: Any, x: Tensor, function: Callable[[Any], Any]) -> tuple[Tensor, ...]:
    check_has_values(x)
    values = launch.download(x._array, "linear algebra")
    if not np.isfinite(values).all():
        raise LinAlgError("The matrix holds NaN or infinity, and cannot be decomposed.")
    parts = function(values)
    if any(np.iscomplexobj(part) for part in parts):
        raise NotImplementedError(
            "The matrix has complex eigenvalues, and edutensor has no complex dtype. Use "
            "numpy.linalg.eig(x.numpy()), or eigh for a symmetric matrix."
        )
    ctx.save_for_backward(*(Tensor(launch.upload(p, x.device, "linear algebra")) for p in parts))
    return tuple(ctx.saved_tensors)


def _over(top: Tensor, bottom: Tensor) -> Tensor:
    """0 / 0 counts as 0, so equal values do no harm while their vectors get no gradient."""
    return top / where((top == 0) & (bottom == 0), 1, bottom)


def _gaps(values: Tensor) -> Tensor:
    return values.unsqueeze(-2) - values.unsqueeze(-1)


def _off_diagonal(x: Tensor) -> Tensor:
    return x.triu(1) + x.tril(-1)


class Svd(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, is_full: bool) -> Any:
        return _factors(ctx, x, lambda values: np.linalg.svd(values, is_full))

    @staticmethod
    def backward(ctx: Any, dU: Tensor, dS: Tensor, dVh: Tensor) -> Any:
        U, S, Vh = ctx.saved_tensors
        k, row, column = S.shape[-1], S.unsqueeze(-2), S.unsqueeze(-1)
        U, dU, Vh, dVh = U[..., :k], dU[..., :k], Vh[..., :k, :], dVh[..., :k, :]
        left, right = U.mT @ dU, Vh @ dVh.mT
        turns = _over((left - left.mT) * row + column * (right - right.mT), _gaps(S * S))
        grad = U @ (turns + diag_embed(dS)) @ Vh
        if U.shape[-2] > k:
            grad = grad + _over(dU - U @ left, row) @ Vh
        if Vh.shape[-1] > k:
            grad = grad + U @ _over(dVh - right.mT @ Vh, column)
        return grad, None


class Eigh(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, triangle: Any) -> Any:
        return _factors(ctx, x, lambda values: np.linalg.eigh(values, triangle))

    @staticmethod
    def backward(ctx: Any, dL: Tensor, dV: Tensor) -> Any:
        L, V = ctx.saved_tensors
        inner = V.mT @ dV
        return V @ (_over((inner - inner.mT) / 2, _gaps(L)) + diag_embed(dL)) @ V.mT, None


class Eig(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Any:
        return _factors(ctx, x, np.linalg.eig)

    @staticmethod
    def backward(ctx: Any, dL: Tensor, dV: Tensor) -> Any:
        L, V = ctx.saved_tensors
        inner = V.mT @ (dV - V * (V * dV).sum(-2, keepdim=True))  # each vector keeps its length
        return inv(V).mT @ (_over(_off_diagonal(inner), _gaps(L)) + diag_embed(dL)) @ V.mT


@checks_arguments
def svd(A: Tensor, full_matrices: bool = True) -> Singular:
    """`U`, `S` and `Vh`, for which `A` is `U @ diag(S) @ Vh`. `S` is in descending order."""
    if A.ndim < 2 or A.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(
            f"svd takes matrices of float32 or float64, not {A.dtype.name} of shape "
            f"{tuple(A.shape)}."
        )
    return Singular(*Svd.apply(A, full_matrices))


@checks_arguments
def svd_with_v(input: Tensor, some: bool = True, compute_uv: bool = True) -> SingularWithV:
    """The older form of `linalg.svd`. It gives `V` and not its transpose."""
    U, S, Vh = svd(input, not (some and compute_uv))
    if not compute_uv:
        U, Vh = U._zeros(), Vh._zeros()
    return SingularWithV(U, S, Vh.mT)


@checks_arguments
def svdvals(A: Tensor) -> Tensor:
    """The singular values, in descending order."""
    return svd(A, False).S


class LeastSquares(NamedTuple):
    solution: Tensor


@checks_arguments
def lstsq(
    A: Tensor, B: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> LeastSquares:
    """The shortest `x` that brings `A @ x` closest to `B`. Every `driver` goes through `svd`."""
    U, S, Vh = svd(A, False)
    least = np.finfo(A.dtype.numpy).eps.item() * max(A.shape[-2:]) if rcond is None else rcond
    counts = least * S[..., :1] < S
    inverse = Vh.mT @ (U.mT * (counts / where(counts, S, 1)).unsqueeze(-1))
    is_vector = B.ndim == 1 or B.shape == A.shape[:-1]
    return LeastSquares((inverse @ B.unsqueeze(-1)).squeeze(-1) if is_vector else inverse @ B)


@checks_arguments
def eig(input: Tensor) -> Eigen:
    """Eigenvalues, and eigenvectors in columns. They must be real, and they keep a real dtype."""
    return Eigen(*Eig.apply(square_matrices("eig", input)))


@checks_arguments
def eigvals(input: Tensor) -> Tensor:
    """The eigenvalues of `eig`."""
    return eig(input).eigenvalues


@checks_arguments
def eigh(input: Tensor, UPLO: str = "L") -> Eigen:
    """`eig` of the symmetric matrix with this lower or upper triangle, in ascending order."""
    return Eigen(*Eigh.apply(square_matrices("eigh", input), UPLO))


@checks_arguments
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    return eigh(input, UPLO).eigenvalues
