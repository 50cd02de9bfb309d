"""How far apart two vectors are, and how alike their directions."""

from __future__ import annotations

from edutensor.nn import errors
from edutensor.nn.modules.module import Module
from edutensor.ops import Tensor
from edutensor.ops.elementwise import rounded_like, widened
from edutensor.ops.rearranging import broadcast_tensors
from edutensor.ops.reduction import Dims
from edutensor.ops.subclasses import overridable


@overridable
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Scale the vectors along an axis to a norm of 1."""
    errors.check_tensors("normalize", input=input)
    x = widened(input)
    return rounded_like(x / x.norm(p, dim, keepdim=True).clamp(min=eps), input)


@overridable
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along an axis."""
    errors.check_tensors("cosine_similarity", input=x1, x2=x2)
    a, b = broadcast_tensors(x1, x2)
    return (normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps)).sum(dim)


@overridable
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The distance between each row of `x1` and the same row of `x2`."""
    errors.check_tensors("pairwise_distance", input=x1, x2=x2)
    return (x1 - x2 + eps).norm(p, -1, keepdim)


class CosineSimilarity(Module):
    """`cosine_similarity`, as a module."""

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return cosine_similarity(x1, x2, self.dim, self.eps)
