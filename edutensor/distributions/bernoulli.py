"""A coin that need not be fair."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from types import MappingProxyType

from edutensor.distributions.constraints import boolean, real, unit_interval
from edutensor.distributions.distribution import (
    Distribution,
    as_parameters,
    either,
    inside_unit_interval,
)
from edutensor.nn.modules.loss import binary_cross_entropy_with_logits
from edutensor.ops import Tensor
from edutensor.ops.rearranging import broadcast_tensors
from edutensor.ops.sampling import bernoulli


class Bernoulli(Distribution):
    """1 with the probability `probs`, which is `sigmoid(logits)`, and otherwise 0."""

    arg_constraints = MappingProxyType({"probs": unit_interval, "logits": real})
    support = boolean

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (given,) = as_parameters(either(probs, logits))
        setattr(self, "logits" if probs is None else "probs", given)
        super().__init__(given.shape, validate_args=validate_args)

    @cached_property
    def probs(self) -> Tensor:
        """The probability of 1."""
        return self.logits.sigmoid()

    @cached_property
    def logits(self) -> Tensor:
        """The logarithm of the odds of 1."""
        probs = inside_unit_interval(self.probs)
        return probs.log() - (-probs).log1p()

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        logits, value = broadcast_tensors(self.logits, value)
        return -binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")
