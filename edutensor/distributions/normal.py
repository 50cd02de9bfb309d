"""The bell curve."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import MappingProxyType

from edutensor.autograd.modes import no_grad
from edutensor.distributions.constraints import positive, real
from edutensor.distributions.distribution import Distribution, as_parameters
from edutensor.ops import Tensor
from edutensor.ops.factories import randn

_LOG_AREA = math.log(2 * math.pi) / 2  # of the area under exp(-x²/2)


class Normal(Distribution):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    has_rsample = True
    arg_constraints = MappingProxyType({"loc": real, "scale": positive})

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = as_parameters(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.stddev**2

    @no_grad()  # as in PyTorch, a subclass's rsample does not change this
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return Normal.rsample(self, sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = randn(self._extended_shape(sample_shape), options=self.loc.options())
        return self.loc + noise * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return -(((value - self.loc) / self.scale) ** 2) / 2 - self.scale.log() - _LOG_AREA

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw below the value."""
        self._check_value(value)
        return (((value - self.loc) / (self.scale * math.sqrt(2))).erf() + 1) / 2

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + _LOG_AREA)
