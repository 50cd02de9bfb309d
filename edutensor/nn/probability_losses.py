"""Losses that compare probabilities, for a model that ends in a sigmoid or a log-softmax."""

from __future__ import annotations

from typing import Any

from edutensor.arrays.array import Array
from edutensor.arrays.host_steps import on_host
from edutensor.autograd.op import Op
from edutensor.composites.elementwise import rounded_like, widened, xlogy
from edutensor.nn import errors
from edutensor.nn.losses import Loss, check_pairs, reduced
from edutensor.nn.mistakes import takes_settings
from edutensor.ops.errors import check_floating
from edutensor.ops.joining import stack
from edutensor.tensors.core import Tensor

_LOWEST_LOG = -100  # stands for log(0), so that a certain mistake costs much, and not infinity


def _logarithms(p: Tensor) -> tuple[Tensor, Tensor]:
    return p.log().clamp(min=_LOWEST_LOG), (-p).log1p().clamp(min=_LOWEST_LOG)


def _binary_cross_entropy(p: Array, y: Array) -> Array:
    (of_one, of_zero), target = _logarithms(Tensor._wrap(p)), Tensor._wrap(y)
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


def kl_div(
    input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """`target * (log(target) - input)`, for log-probabilities. "batchmean" gives the divergence."""
    errors.check_tensors("kl_div", input=input, target=target)
    check_floating("kl_div", input)
    losses = (
        target.exp() * (target - input) if log_target else xlogy(target, target) - target * input
    )
    if reduction == "batchmean":
        return losses.sum() / (len(input) if input.ndim else 1)
    return reduced(losses, reduction)


class BCELoss(Loss):
    """`binary_cross_entropy`, as a module."""

    @takes_settings
    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction, weight=weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


class KLDivLoss(Loss):
    """`kl_div`, as a module."""

    @takes_settings
    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__("sum" if reduction == "batchmean" else reduction)
        self.reduction, self.log_target = reduction, log_target

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return kl_div(input, target, reduction=self.reduction, log_target=self.log_target)
