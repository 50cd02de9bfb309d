"""Layers that merge or split axes, and compute nothing."""

from __future__ import annotations

from collections.abc import Sequence

from edutensor.nn import errors
from edutensor.nn.modules.module import Module
from edutensor.ops import Tensor
from edutensor.ops.rearranging import unflatten


class Flatten(Module):
    """Merges axes into one: by default all but the batch's."""

    _shown = ("start_dim", "end_dim")

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        errors.check_tensors("Flatten", input=input)
        return input.flatten(self.start_dim, self.end_dim)


class Unflatten(Module):
    """Splits one axis into several, such as a vector into `(channels, height, width)`."""

    _shown = ("dim", "unflattened_size")

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        return unflatten(input, self.dim, self.unflattened_size)
