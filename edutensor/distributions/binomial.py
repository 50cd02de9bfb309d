"""The number of heads in several throws of a coin."""

from __future__ import annotations

from collections.abc import Sequence

from edutensor.distributions.bernoulli import Bernoulli
from edutensor.distributions.constraints import Rule, nonnegative_integer
from edutensor.distributions.distribution import (
    Distribution,
    as_parameters,
    drawn_by_numpy,
    either,
    log_factorial,
)
from edutensor.nn.modules.activation import logsigmoid
from edutensor.ops import Tensor


class Binomial(Distribution):
    """The sum of `total_count` draws from a `Bernoulli`."""

    arg_constraints = Bernoulli.arg_constraints
    probs: Tensor = vars(Bernoulli)["probs"]  # each is worked out from the other
    logits: Tensor = vars(Bernoulli)["logits"]

    def __init__(
        self,
        total_count: Tensor | int = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (given,) = as_parameters(either(probs, logits))
        given, count = as_parameters(given, total_count)
        self.total_count = count.to(given.dtype)
        setattr(self, "logits" if probs is None else "probs", given)
        super().__init__(given.shape, validate_args=validate_args)
        if self._validate_args:
            self._require("total_count", self.total_count, nonnegative_integer)

    @property
    def support(self) -> Rule:
        return Rule(
            "a count up to total_count",
            lambda x: nonnegative_integer.check(x) & (x <= self.total_count),
        )

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return drawn_by_numpy("binomial", shape, self.total_count.long(), self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        tails = self.total_count - value
        orders = log_factorial(self.total_count, value, tails)
        return orders + value * logsigmoid(self.logits) + tails * logsigmoid(-self.logits)
