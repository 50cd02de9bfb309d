"""How far apart two vectors are, and the losses that pull embeddings together or apart."""

from __future__ import annotations

from edutensor.composites.elementwise import rounded_like, widened
from edutensor.composites.rearranging import broadcast_tensors
from edutensor.nn import errors
from edutensor.nn.losses import Loss, reduced
from edutensor.nn.mistakes import takes_settings
from edutensor.nn.module import Module
from edutensor.ops.reduction import Dims
from edutensor.ops.selection import where
from edutensor.tensors.core import Tensor


def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Scale the vectors along an axis to a norm of 1."""
    errors.check_tensors("normalize", input=input)
    x = widened(input)
    return rounded_like(x / x.norm(p, dim, keepdim=True).clamp(min=eps), input)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along an axis."""
    errors.check_tensors("cosine_similarity", input=x1, x2=x2)
    a, b = broadcast_tensors(x1, x2)
    return (normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps)).sum(dim)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The distance between each row of `x1` and the same row of `x2`."""
    errors.check_tensors("pairwise_distance", input=x1, x2=x2)
    return (x1 - x2 + eps).norm(p, -1, keepdim)


def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    """How far the input that should be higher, the first for a target of 1, is from a lead."""
    errors.check_tensors("margin_ranking_loss", input=input1, input2=input2, target=target)
    if not input1.ndim == input2.ndim == target.ndim:
        raise errors.ShapeError("margin_ranking_loss needs inputs and a target with as many axes.")
    return reduced((margin - target * (input1 - input2)).clamp(min=0), reduction)


def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    """`1 - cosine` for a pair whose target is 1, and the cosine above `margin` for one of -1."""
    cosine = cosine_similarity(input1, input2, -1)
    errors.check_tensors("cosine_embedding_loss", input=input1, target=target)
    if target.numel() != 1:
        errors.check_shape("cosine_embedding_loss", cosine.shape, target=target)
    apart = where(target == -1, (cosine - margin).clamp(min=0), 0)
    return reduced(where(target == 1, 1 - cosine, apart), reduction)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: str = "mean",
) -> Tensor:
    """How far the negative is from being `margin` further from the anchor than the positive is."""
    near, far = (pairwise_distance(anchor, other, p, eps) for other in (positive, negative))
    if swap:
        far = far.minimum(pairwise_distance(positive, negative, p, eps))
    return reduced((margin + near - far).clamp(min=0), reduction)


class CosineSimilarity(Module):
    """`cosine_similarity`, as a module."""

    @takes_settings
    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return cosine_similarity(x1, x2, self.dim, self.eps)


class _MarginLoss(Loss):
    @takes_settings
    def __init__(self, margin: float = 0.0, *, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.margin = margin


class MarginRankingLoss(_MarginLoss):
    """`margin_ranking_loss`, as a module."""

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return margin_ranking_loss(input1, input2, target, self.margin, reduction=self.reduction)


class CosineEmbeddingLoss(_MarginLoss):
    """`cosine_embedding_loss`, as a module."""

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return cosine_embedding_loss(input1, input2, target, self.margin, reduction=self.reduction)


class TripletMarginLoss(_MarginLoss):
    """`triplet_margin_loss`, as a module."""

    @takes_settings
    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        *,
        reduction: str = "mean",
    ) -> None:
        super().__init__(margin, reduction=reduction)
        self.p, self.eps, self.swap = p, eps, swap

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        settings = self.margin, self.p, self.eps, self.swap
        return triplet_margin_loss(anchor, positive, negative, *settings, reduction=self.reduction)
