"""Losses say in one number how wrong a batch of predictions is.

The classification losses take raw scores, and apply softmax or sigmoid themselves: in logarithms,
where a confident mistake gives a large loss rather than an infinite one.
"""

from __future__ import annotations

from typing import Any

from edutensor.autograd.handlers import capturing
from edutensor.core import dtypes, launch
from edutensor.core.array import Array, Shape
from edutensor.core.op import Op
from edutensor.nn import errors, loss_errors
from edutensor.nn.modules.activation import log_sigmoid
from edutensor.nn.modules.distance import cosine_similarity, pairwise_distance
from edutensor.nn.modules.module import Module
from edutensor.ops import Tensor, kernels
from edutensor.ops.elementwise import rounded_like, widened, xlogy
from edutensor.ops.errors import check_floating
from edutensor.ops.gathering import GATHER, SCATTER_ADD, index_range
from edutensor.ops.host_steps import on_host
from edutensor.ops.joining import stack
from edutensor.ops.selection import where
from edutensor.ops.subclasses import overridable

_REDUCTIONS = ("mean", "sum", "none")


def reduced(losses: Tensor, reduction: str, weights: Tensor | None = None) -> Tensor:
    """One loss for the batch. With `weights`, which the losses already carry, a weighted mean."""
    errors.check_choice("reduction", reduction, _REDUCTIONS)
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if weights is None:
        return losses.mean()
    wide = dtypes.working(losses.dtype)
    return (losses.sum(dtype=wide) / weights.sum(dtype=wide)).to(losses.dtype)


def check_pairs(name: str, input: Tensor, target: Tensor, **others: Tensor | None) -> None:
    errors.check_tensors(name, input=input, target=target, **others)
    if input.shape != target.shape:
        raise loss_errors.mismatched_targets(name, input, target)


@overridable
def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """The squared error."""
    check_pairs("mse_loss", input, target)
    differences = input - target
    check_floating("mse_loss", differences)
    return reduced(differences**2, reduction)


@overridable
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`-(y·log p + (1 - y)·log(1 - p))`, for `p = sigmoid(input)` and a target y from 0 to 1."""
    name = "binary_cross_entropy_with_logits"
    check_pairs(name, input, target, weight=weight, pos_weight=pos_weight)
    check_floating(f"The target of {name}", target)
    positive = target if pos_weight is None else target * pos_weight
    losses = -(positive * log_sigmoid(input) + (1 - target) * log_sigmoid(-input))
    losses = losses if weight is None else losses * weight
    if losses.shape != input.shape:
        raise errors.ShapeError(
            f"The weights of {name} must broadcast to the input's shape, {tuple(input.shape)}, but "
            f"they stretch it to {tuple(losses.shape)}. Reshape them."
        )
    return reduced(losses.to(target.dtype), reduction)  # the dtype that PyTorch gives


def _class_axis(name: str, input: Tensor, target: Tensor, weight: Tensor | None) -> int:
    errors.check_tensors(name, input=input, target=target, weight=weight)
    if not input.dtype.is_floating_point:
        raise loss_errors.not_scores(name, input, target)
    if not input.ndim:
        raise errors.ShapeError(f"{name} needs a score for each class, but the input is 0-d.")
    axis = min(input.ndim - 1, 1)
    if weight is not None:
        if input.ndim > 2 and target.shape == input.shape[:-1] != _without(input, axis):
            raise loss_errors.mismatched_labels(name, input, target, _without(input, axis))
        errors.check_alike(name, input=input, weight=weight)
        errors.check_shape(name, (input.shape[axis],), weight=weight)
    return axis


def _without(input: Tensor, axis: int) -> Shape:
    return input.shape[:axis] + input.shape[axis + 1 :]


def _labels(
    name: str, input: Tensor, target: Tensor, axis: int, ignore_index: int
) -> tuple[Tensor, Tensor | None]:
    """Labels that are safe to index with, and which of them count: None if all do."""
    wanted, classes = _without(input, axis), input.shape[axis]
    if target.shape != wanted:
        raise loss_errors.mismatched_labels(name, input, target, wanted)
    if target.dtype.is_floating_point or target.dtype is dtypes.bool_:
        raise loss_errors.not_labels(name, target)
    labels, counted = target._convert(target.device, dtypes.int64, "promotion"), None

    def check(low: int, high: int) -> None:
        if low < 0 or high >= classes:
            raise loss_errors.bad_label(low if low < 0 else high, classes)

    # A captured step must also serve the later batches, which may have labels to ignore.
    if capturing():
        low, high = ignore_index, ignore_index
    else:  # on a meta device, `index_range` gives (0, 0) only to a caller that has a check
        low, high = index_range(labels, lambda low, high: None)
    if low <= ignore_index <= high:
        counted = labels != ignore_index
        labels = where(counted, labels, 0)
        index_range(labels, check)
    else:
        check(low, high)
    return labels, counted


def _mean_nll(log_p: Array, labels: Array, axis: int) -> Array:
    wide = dtypes.working(log_p.dtype)
    picked = launch.cast(kernels.gather(log_p, labels, axis), wide, "precision")
    total = launch.reduce("sum", picked, tuple(range(len(picked.shape))))
    return launch.cast(launch.elementwise("divide", total, -picked.size), log_p.dtype, "precision")


# The usual case as one op: only each right class gets a gradient, and all get the same.
MEAN_NLL = Op(
    "nll_loss",
    _mean_nll,
    log_p=lambda grad, labels, axis, source: SCATTER_ADD(
        grad / -labels.numel(), labels, axis, source.shape
    ),
)


def _against_labels(
    name: str,
    log_p: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0.0,
) -> Tensor:
    axis = min(log_p.ndim - 1, 1)
    labels, counted = _labels(name, log_p, target, axis, ignore_index)
    if reduction == "mean" and weight is None and counted is None and not smoothing:
        return MEAN_NLL(log_p, labels.unsqueeze(axis), axis)
    losses, weights = -GATHER(log_p, labels.unsqueeze(axis), axis).squeeze(axis), None
    if weight is not None:
        weights = GATHER(weight, labels.reshape(-1), 0).reshape(labels.shape)
        losses = losses * weights
    if smoothing:  # part of the target is spread evenly over all the classes
        losses = (1 - smoothing) * losses - smoothing * _weighted(log_p, weight, axis).mean(axis)
    if counted is not None:
        losses = where(counted, losses, 0)
        weights = counted if weights is None else where(counted, weights, 0)
    return reduced(losses, reduction, weights)


def _weighted(log_p: Tensor, weight: Tensor | None, axis: int) -> Tensor:
    return log_p if weight is None else log_p * weight.reshape(-1, *[1] * (log_p.ndim - axis - 1))


@overridable
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that `input`, of shape `(n, classes, ...)`, gives each label."""
    _class_axis("nll_loss", input, target, weight)
    return _against_labels("nll_loss", input, target, weight, ignore_index, reduction)


@overridable
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of the `log_softmax` of scores. A target of their shape holds probabilities."""
    name, smoothing = "cross_entropy", label_smoothing
    axis = _class_axis(name, input, target, weight)
    errors.check_probability("label_smoothing", smoothing)
    log_p = input.log_softmax(axis)
    if target.shape != input.shape or not target.dtype.is_floating_point:
        return _against_labels(name, log_p, target, weight, ignore_index, reduction, smoothing)
    if ignore_index >= 0:
        raise RuntimeError("ignore_index names a label, but these targets are probabilities.")
    if smoothing:
        target = (1 - smoothing) * target + smoothing / input.shape[axis]
    return reduced(-(_weighted(log_p, weight, axis) * target).sum(axis), reduction)


_LOWEST_LOG = -100  # stands for log(0), so that a certain mistake costs much, and not infinity


def _logarithms(p: Tensor) -> tuple[Tensor, Tensor]:
    return p.log().clamp(min=_LOWEST_LOG), (-p).log1p().clamp(min=_LOWEST_LOG)


def _binary_cross_entropy(p: Array, y: Array) -> Array:
    (of_one, of_zero), target = _logarithms(Tensor(p)), Tensor(y)
    return ((target - 1) * of_zero - target * of_one)._array


BINARY_CROSS_ENTROPY = Op(
    "binary_cross_entropy",
    _binary_cross_entropy,
    p=lambda grad, p, y: grad * (p - y) / (p * (1 - p)).clamp(min=1e-12),
    y=lambda grad, p: grad * ((-p).log1p() - p.log()),
)


def _check_probabilities(ends: Any) -> None:
    if not 0 <= ends[0] <= ends[1] <= 1:
        raise RuntimeError(
            "The input of binary_cross_entropy holds probabilities, from 0 to 1, but runs from "
            f"{ends[0]:g} to {ends[1]:g}. For raw scores, use BCEWithLogitsLoss."
        )
    if not 0 <= ends[2] <= ends[3] <= 1:
        raise RuntimeError("The target of binary_cross_entropy must lie from 0 to 1. Scale it.")


@overridable
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """`-(y·log p + (1 - y)·log(1 - p))`, for probabilities p and a target y from 0 to 1."""
    name = "binary_cross_entropy"
    check_pairs(name, input, target, weight=weight)
    check_floating(name, input)
    errors.check_alike(name, input=input, target=target)
    if input.numel():
        ends = [end(x.detach()) for x in (input, target) for end in (Tensor.min, Tensor.max)]
        on_host(_check_probabilities, "range check", stack(ends)._array)
    losses = rounded_like(BINARY_CROSS_ENTROPY(widened(input), widened(target)), input)
    return reduced(losses if weight is None else losses * weight.expand_as(losses), reduction)


@overridable
def kl_div(
    input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """`target * (log(target) - input)`, for log-probabilities. "batchmean" gives the divergence."""
    errors.check_floats("kl_div", input, target=target)
    if log_target:
        losses = target.exp() * (target - input)
    else:
        losses = xlogy(target, target) - target * input
    if reduction == "batchmean":
        return losses.sum() / (len(input) if input.ndim else 1)
    return reduced(losses, reduction)


def _rounded_distance(name: str, input: Tensor, target: Tensor, width: float) -> Tensor:
    """The absolute error, with a parabola in place of its corner within `width` of the target."""
    check_pairs(name, input, target)
    if width < 0:
        raise RuntimeError(f"The curved part of {name} cannot have the width {width}.")
    distance = (input - target).abs()
    check_floating(name, distance)
    if not width:
        return distance
    near = distance.clamp(max=width)
    return where(distance < width, near * near / (2 * width), distance - width / 2)


@overridable
def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """The absolute error."""
    return reduced(_rounded_distance("l1_loss", input, target, 0), reduction)


@overridable
def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """The absolute error less `beta / 2`, and within `beta` of the target a parabola."""
    return reduced(_rounded_distance("smooth_l1_loss", input, target, beta), reduction)


@overridable
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared error within `delta` of the target, and a straight line beyond."""
    if not delta > 0:
        raise RuntimeError(f"delta must be above 0, not {delta}.")
    return reduced(_rounded_distance("huber_loss", input, target, delta) * delta, reduction)


@overridable
def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, *, reduction: str = "mean"
) -> Tensor:
    """How far the input that should be higher, the first for a target of 1, is from a lead."""
    errors.check_tensors("margin_ranking_loss", input=input1, input2=input2, target=target)
    if not input1.ndim == input2.ndim == target.ndim:
        raise errors.ShapeError("margin_ranking_loss needs inputs and a target with as many axes.")
    return reduced((margin - target * (input1 - input2)).clamp(min=0), reduction)


@overridable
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


@overridable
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


class _Loss(Module):
    """A loss with its settings. Its weights are buffers, so they move with `to`."""

    def __init__(self, reduction: str = "mean", **weights: Tensor | None) -> None:
        super().__init__()
        errors.check_choice("reduction", reduction, _REDUCTIONS)
        self.reduction = reduction
        for name, weight in weights.items():
            self.register_buffer(name, weight)


class _PlainLoss(_Loss):
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction)


class MSELoss(_PlainLoss):
    """`mse_loss`, as a module."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return mse_loss(input, target, reduction=self.reduction)


class BCEWithLogitsLoss(_Loss):
    """`binary_cross_entropy_with_logits`, as a module."""

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(reduction, weight=weight, pos_weight=pos_weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class NLLLoss(_Loss):
    """`nll_loss`, as a module."""

    def __init__(
        self, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction, weight=weight)
        self.ignore_index = ignore_index

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class CrossEntropyLoss(_Loss):
    """`cross_entropy`, as a module."""

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction, weight=weight)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        settings = {name: getattr(self, name) for name in ("ignore_index", "label_smoothing")}
        return cross_entropy(input, target, self.weight, reduction=self.reduction, **settings)


class BCELoss(_Loss):
    """`binary_cross_entropy`, as a module."""

    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction, weight=weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


class KLDivLoss(_Loss):
    """`kl_div`, as a module."""

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__("sum" if reduction == "batchmean" else reduction)
        self.reduction, self.log_target = reduction, log_target

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


class L1Loss(_PlainLoss):
    """`l1_loss`, as a module."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return l1_loss(input, target, reduction=self.reduction)


class SmoothL1Loss(_Loss):
    """`smooth_l1_loss`, as a module."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction)
        self.beta = beta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class HuberLoss(_Loss):
    """`huber_loss`, as a module."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.delta = delta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return huber_loss(input, target, self.reduction, self.delta)


class _MarginLoss(_Loss):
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
