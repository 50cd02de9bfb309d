"""The same density everywhere in an interval."""

from __future__ import annotations

from collections.abc import Sequence

from edutensor.distributions.constraints import Rule, interval, real
from edutensor.distributions.distribution import Distribution, as_parameters
from edutensor.ops import Tensor
from edutensor.ops.factories import rand


class Uniform(Distribution):
    """The uniform distribution from `low` up to but without `high`."""

    has_rsample = True

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = as_parameters(low, high)
        super().__init__(self.low.shape, validate_args=validate_args)

    @property
    def arg_constraints(self) -> dict[str, Rule]:
        """The constraint on each parameter, by its name."""
        return {"low": Rule("below high", lambda x: x < self.high), "high": real}

    @property
    def support(self) -> Rule:
        return interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low) ** 2 / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        parts = rand(self._extended_shape(sample_shape), options=self.low.options())
        return self.low + parts * (self.high - self.low)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        is_inside = (self.low <= value) & (value < self.high)
        return is_inside.type_as(self.low).log() - (self.high - self.low).log()

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
