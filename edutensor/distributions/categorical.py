"""A choice of one among several: an action of a policy, or the next token."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from edutensor.distributions.distribution import (
    Distribution,
    either,
    inside_unit_interval,
    is_number,
)
from edutensor.ops import Tensor
from edutensor.ops.rearranging import broadcast_tensors


class Categorical(Distribution):
    """An index into the last axis of `probs`, which are scaled to add up to 1, or of `logits`."""

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = either(probs, logits)
        if not isinstance(given, Tensor) or not given.ndim:
            raise ValueError("Categorical takes a tensor, whose last axis holds the choices.")
        super().__init__(given.shape[:-1], validate_args=validate_args)
        self._choices = given.shape[-1]
        if probs is None:
            self.logits, self._shown = given.log_softmax(-1), ("logits",)
            self._require("logits", self.logits, "numbers, and not all infinite", is_number)
        else:
            self.probs, self._shown = given / given.sum(-1, keepdim=True), ("probs",)
            rule = "0 or more, and not all 0. Pass raw scores as logits="
            self._require("probs", self.probs, rule, lambda x: x >= 0)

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
        shape, rows = (
            self._extended_shape(sample_shape),
            self.probs.detach().reshape(-1, self._choices),
        )
        return rows.multinomial(math.prod(sample_shape), True).T.reshape(shape)

    def _values_rule(self) -> tuple[str, Any]:
        rule = f"a whole number from 0 to {self._choices - 1}"
        return rule, lambda x: (x >= 0) & (x < self._choices) & (x % 1 == 0)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        chosen, logits = broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, chosen[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        finite = self.logits.clamp(min=float(np.finfo(self.logits.dtype.numpy).min))
        return -(finite * self.probs).sum(-1)
