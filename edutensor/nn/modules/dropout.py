"""Dropout silences units at random, so that a network cannot lean on any one of them.

The survivors are scaled up to keep the average. So after training the layer can simply do nothing.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from edutensor.core import dtypes
from edutensor.nn import errors
from edutensor.nn.modules.module import Module
from edutensor.ops import Tensor, sampling
from edutensor.ops.errors import check_floating
from edutensor.ops.selection import WHERE
from edutensor.ops.subclasses import overridable


@overridable
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Set each element to 0 with probability `p`. Pass `training=self.training` in a module."""
    errors.check_tensors("dropout", input=input)
    return _dropped(input, False, p, training, inplace)


@overridable
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of `(n, channels, ...)`, as neighbouring pixels are alike."""
    errors.check_tensors("dropout2d", input=input)
    return _dropped(input, True, p, training, inplace)


def _dropped(input: Tensor, by_channel: bool, p: float, training: bool, inplace: bool) -> Tensor:
    errors.check_probability("p", p)
    if not training or p == 0:
        return input
    check_floating("dropout", input)
    shape = (*input.shape[:2], *[1] * (input.ndim - 2)) if by_channel else input.shape
    count, strides = math.prod(shape), None if by_channel else sampling.strides_of(input)

    def draw() -> Any:
        coins = sampling.stream(None).coins(count, 1 - p) if p < 1 else np.zeros(count, bool)
        return sampling.laid_out(coins, shape, strides)

    kept = sampling.drawn(input, shape, dtypes.bool_, draw)  # a byte each, not four
    factors = WHERE(kept, 1 / (1 - p) if p < 1 else 0, 0, input.dtype)
    return input.mul_(factors) if inplace else input * factors


class _Dropout(Module):
    _shown = ("p", "inplace")

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        errors.check_probability("p", p)
        self.p, self.inplace = p, inplace


class Dropout(_Dropout):
    """`dropout` in training mode, and nothing after `eval()`."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """`dropout2d` in training mode, and nothing after `eval()`."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout2d(input, self.p, self.training, self.inplace)
