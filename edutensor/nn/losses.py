"""Losses say in one number how wrong a batch of predictions is.

The classification losses take raw scores, and apply softmax or sigmoid themselves: in logarithms,
where a confident mistake gives a large loss rather than an infinite one.
"""

from __future__ import annotations

from edutensor.arrays import dtypes, launch
from edutensor.arrays.array import Array
from edutensor.arrays.strides import Shape
from edutensor.autograd.op import Op
from edutensor.events.observer import capturing
from edutensor.nn import errors, loss_errors
from edutensor.nn.mistakes import takes_settings
from edutensor.nn.module import Module
from edutensor.ops.errors import check_floating
from edutensor.ops.gathering import GATHER, SCATTER_ADD, index_range
from edutensor.ops.selection import where
from edutensor.tensors.core import Tensor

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


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """The squared error."""
    check_pairs("mse_loss", input, target)
    differences = input - target
    check_floating("mse_loss", differences)
    return reduced(differences**2, reduction)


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


def log_sigmoid(x: Tensor) -> Tensor:
    """`log(sigmoid(x))`, in whichever of its two forms cannot overflow."""
    is_negative = x < 0
    return where(is_negative, x, 0) - where(is_negative, x, -x).exp().log1p()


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
    low, high = (ignore_index, ignore_index) if capturing() else index_range(labels)
    if low <= ignore_index <= high:
        counted = labels != ignore_index
        labels = where(counted, labels, 0)
        index_range(labels, check)
    else:
        check(low, high)
    return labels, counted


def _mean_nll(log_p: Array, labels: Array, axis: int) -> Array:
    picked = launch.cast(
        launch.gather(log_p, labels, axis), dtypes.working(log_p.dtype), "precision"
    )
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


class Loss(Module):
    """A loss with its settings. Its weights are buffers, so they move with `to`."""

    def __init__(self, reduction: str, **weights: Tensor | None) -> None:
        super().__init__()
        errors.check_choice("reduction", reduction, _REDUCTIONS)
        self.reduction = reduction
        for name, weight in weights.items():
            self.register_buffer(name, weight)


class MSELoss(Loss):
    """`mse_loss`, as a module."""

    @takes_settings
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return mse_loss(input, target, reduction=self.reduction)


class BCEWithLogitsLoss(Loss):
    """`binary_cross_entropy_with_logits`, as a module."""

    @takes_settings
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


class NLLLoss(Loss):
    """`nll_loss`, as a module."""

    @takes_settings
    def __init__(
        self, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction, weight=weight)
        self.ignore_index = ignore_index

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class CrossEntropyLoss(Loss):
    """`cross_entropy`, as a module."""

    @takes_settings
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
        return cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )
