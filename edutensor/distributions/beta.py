"""Random shares of a whole, such as the weights with which MixUp blends two images."""

from __future__ import annotations

from collections.abc import Sequence
from types import MappingProxyType

import numpy as np

from edutensor.distributions.constraints import positive, unit_interval
from edutensor.distributions.distribution import Distribution, as_parameters
from edutensor.ops import Tensor
from edutensor.ops.factories import randint, tensor
from edutensor.ops.joining import stack


def sample_dirichlet(concentration: Tensor) -> Tensor:
    """Shares that add up to 1 along the last axis. A seed repeats them, but not PyTorch's."""
    draws = np.random.default_rng(randint(2**24, (4,), device="cpu").tolist())
    rows = np.reshape(concentration.tolist(), (-1, concentration.shape[-1]))
    shares = np.reshape([draws.dirichlet(row) for row in rows], concentration.shape)
    return tensor(shares, dtype=concentration.dtype, device=concentration.device)


class Beta(Distribution):
    """A share from 0 to 1. It can be sampled, and has no `log_prob`, `entropy` or `rsample`."""

    arg_constraints = MappingProxyType({"concentration1": positive, "concentration0": positive})
    support = unit_interval

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = as_parameters(concentration1, concentration0)
        super().__init__(self.concentration1.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration1 + self.concentration0 + 1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        both = stack([self.concentration1, self.concentration0], -1)
        return sample_dirichlet(both.expand(*self._extended_shape(sample_shape), 2))[..., 0]
