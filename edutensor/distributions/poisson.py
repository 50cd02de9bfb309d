"""The number of independent events in a span of time."""

from __future__ import annotations

from collections.abc import Sequence
from types import MappingProxyType

from edutensor.distributions.constraints import nonnegative, nonnegative_integer
from edutensor.distributions.distribution import (
    Distribution,
    as_parameters,
    drawn_by_numpy,
    log_factorial,
)
from edutensor.ops import Tensor


class Poisson(Distribution):
    """A count whose mean and variance are both `rate`."""

    arg_constraints = MappingProxyType({"rate": nonnegative})
    support = nonnegative_integer
    mean = variance = property(lambda self: self.rate, doc="The rate.")

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = as_parameters(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return drawn_by_numpy("poisson", self._extended_shape(sample_shape), self.rate)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return value.xlogy(self.rate) - self.rate - log_factorial(value.to(self.rate.dtype))
