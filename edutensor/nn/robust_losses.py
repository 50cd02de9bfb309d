"""Regression losses that grow only linearly far from the target, so that outliers count less."""

from __future__ import annotations

from edutensor.nn.losses import Loss, check_pairs, reduced
from edutensor.nn.mistakes import takes_settings
from edutensor.ops.errors import check_floating
from edutensor.ops.selection import where
from edutensor.tensors.core import Tensor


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


def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """The absolute error."""
    return reduced(_rounded_distance("l1_loss", input, target, 0), reduction)


def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """The absolute error less `beta / 2`, and within `beta` of the target a parabola."""
    return reduced(_rounded_distance("smooth_l1_loss", input, target, beta), reduction)


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared error within `delta` of the target, and a straight line beyond."""
    if not delta > 0:
        raise RuntimeError(f"delta must be above 0, not {delta}.")
    return reduced(_rounded_distance("huber_loss", input, target, delta) * delta, reduction)


class L1Loss(Loss):
    """`l1_loss`, as a module."""

    @takes_settings
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return l1_loss(input, target, reduction=self.reduction)


class SmoothL1Loss(Loss):
    """`smooth_l1_loss`, as a module."""

    @takes_settings
    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction)
        self.beta = beta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class HuberLoss(Loss):
    """`huber_loss`, as a module."""

    @takes_settings
    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.delta = delta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return huber_loss(input, target, self.reduction, self.delta)
