"""Activations bend the line. Without them, any stack of linear layers would be one linear layer."""

from __future__ import annotations

import math

from edutensor.arrays import dtypes
from edutensor.nn import errors
from edutensor.nn.mistakes import takes_settings
from edutensor.nn.module import Module
from edutensor.ops import exponentials, selection, unary
from edutensor.ops.errors import check_floating
from edutensor.tensors.core import Tensor


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`maximum(input, 0)`."""
    return input.relu_() if inplace and isinstance(input, Tensor) else selection.relu(input)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """A smooth ReLU: the input, times the chance that a standard normal value lies below it."""
    errors.check_choice("approximate", approximate, ("none", "tanh"))
    errors.check_tensors("gelu", input=input)
    check_floating("gelu", input)
    x = input._convert(input.device, dtypes.working(input.dtype), "precision")
    if approximate == "tanh":  # (1 + tanh(u)) / 2 is sigmoid(2u), which reaches 0 and 1 exactly
        chance = ((x + x * x * x * 0.044715) * math.sqrt(8 / math.pi)).sigmoid()
    else:
        chance = ((x * math.sqrt(0.5)).erf() + 1) * 0.5
    return (x * chance)._convert(x.device, input.dtype, "precision")


class ReLU(Module):
    """`relu`, as a layer."""

    @takes_settings
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return relu(input, self.inplace)

    def extra_repr(self) -> str:
        return "inplace=True" if self.inplace else ""


class GELU(Module):
    """`gelu`, as a layer."""

    _shown = ("approximate",)

    @takes_settings
    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return gelu(input, self.approximate)


class Tanh(Module):
    """`tanh`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return unary.tanh(input)


class Sigmoid(Module):
    """`sigmoid`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return unary.sigmoid(input)


class _AlongAxis(Module):
    _shown = ("dim",)

    @takes_settings
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        if dim is None:
            raise TypeError(
                f"{type(self).__name__} needs the axis whose probabilities add up to 1. "
                "For scores of shape (n, classes), give dim=1."
            )
        self.dim = dim


class Softmax(_AlongAxis):
    """`softmax`, as a layer. `CrossEntropyLoss` applies it itself, and wants the raw scores."""

    def forward(self, input: Tensor) -> Tensor:
        return exponentials.softmax(input, self.dim)


class LogSoftmax(_AlongAxis):
    """`log_softmax`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return exponentials.log_softmax(input, self.dim)
