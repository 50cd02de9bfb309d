"""A choice of one among several: an action of a policy, or the next token."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from types import MappingProxyType

from edutensor.distributions.constraints import Rule, integer_interval, nonnegative, real
from edutensor.distributions.distribution import Distribution, either, inside_unit_interval
from edutensor.ops import Tensor
from edutensor.ops.rearranging import broadcast_tensors
from edutensor.plugin.dtypes import limits_of


class Categorical(Distribution):
    """An index into the last axis of `probs`, which are scaled to add up to 1, or of `logits`."""

    arg_constraints = MappingProxyType(
        {
            "probs": Rule("0 or more, and not all 0. Pass raw scores as logits=", nonnegative.test),
            "logits": Rule("numbers, and not all infinite", real.test),
        }
    )

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = either(probs, logits)
        if not isinstance(given, Tensor) or not given.ndim:
            raise ValueError("Categorical takes a tensor, whose last axis holds the choices.")
        self._choices = given.shape[-1]
        if probs is None:
            self.logits = given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
        super().__init__(given.shape[:-1], validate_args=validate_args)

    @property
    def support(self) -> Rule:
        return integer_interval(0, self._choices - 1)

    @cached_property
    def probs(self) -> Tensor:
        """The probability of each choice."""
        return self.logits.softmax(-1)

    @cached_property
    def logits(self) -> Tensor:
        """The logarithm of each choice's probability."""
        return inside_unit_interval(self.probs).log()

    @property
    def mode(self) -> Tensor:
        """The likeliest choice."""
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        rows = self.probs.detach().reshape(-1, self._choices)
        return rows.multinomial(math.prod(sample_shape), True).T.reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        chosen, logits = broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, chosen[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        finite = self.logits.clamp(min=float(limits_of(self.logits.dtype.numpy).min))
        return -(finite * self.probs).sum(-1)
