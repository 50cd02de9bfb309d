"""How often each of several choices comes up in a number of draws, such as throws of a die."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from edutensor.distributions.categorical import Categorical
from edutensor.distributions.constraints import Rule
from edutensor.distributions.distribution import Distribution, log_factorial
from edutensor.ops import Tensor
from edutensor.ops.selection import where


class Multinomial(Distribution):
    """The counts of `total_count` draws from a `Categorical`, along the last axis."""

    arg_constraints = Categorical.arg_constraints

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(f"total_count is one int for the batch, not {total_count!r}.")
        self.total_count, self._draw = total_count, Categorical(probs, logits, validate_args)
        super().__init__(self._draw.batch_shape, (self._draw._choices,), validate_args)

    @property
    def support(self) -> Rule:
        return Rule(
            f"counts of 0 or more, which add up to at most {self.total_count}",
            lambda x: (x >= 0).all(-1) & (x.sum(-1) <= self.total_count),
        )

    @cached_property
    def probs(self) -> Tensor:
        """The probability of each choice in one draw."""
        return self._draw.probs

    @cached_property
    def logits(self) -> Tensor:
        """The logarithms of `probs`."""
        return self._draw.logits

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        counts = self.probs.new_zeros(self._extended_shape(sample_shape))
        draws = self._draw.sample((self.total_count, *sample_shape)).movedim(0, -1)
        return counts.scatter_add(-1, draws, counts.new_ones(draws.shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        value = value.to(self.logits.dtype)
        orders = log_factorial(value.sum(-1), *value.unbind(-1))
        return orders + (where(value == 0, 0, self.logits) * value).sum(-1)
