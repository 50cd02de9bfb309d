"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula for it."""

from __future__ import annotations

import math

from edutensor.distributions.bernoulli import Bernoulli
from edutensor.distributions.categorical import Categorical
from edutensor.distributions.distribution import Distribution
from edutensor.distributions.independent import Independent
from edutensor.distributions.normal import Normal
from edutensor.nn.modules.activation import log_sigmoid
from edutensor.ops import Tensor
from edutensor.ops.selection import where


def _term(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """One outcome's part: nothing if p rules it out, and infinity if only q does."""
    return where(p == 0, 0, where(q == 0, math.inf, p * log_ratio))


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The average of `p.log_prob - q.log_prob` over draws from `p`. It is 0 only if they agree."""
    if isinstance(p, Normal) and isinstance(q, Normal):
        ratio = (p.scale / q.scale) ** 2
        return (ratio + ((p.loc - q.loc) / q.scale) ** 2 - 1 - ratio.log()) / 2
    if isinstance(p, Categorical) and isinstance(q, Categorical):
        return _term(p.probs, q.probs, p.logits - q.logits).sum(-1)
    if isinstance(p, Bernoulli) and isinstance(q, Bernoulli):
        ones = _term(p.probs, q.probs, log_sigmoid(p.logits) - log_sigmoid(q.logits))
        zeros = _term(1 - p.probs, 1 - q.probs, log_sigmoid(-p.logits) - log_sigmoid(-q.logits))
        return ones + zeros
    if isinstance(p, Independent) and isinstance(q, Independent) and p.event_shape == q.event_shape:
        return p._summed(kl_divergence(p.base_dist, q.base_dist))
    raise NotImplementedError(
        f"There is no formula here for the divergence of {type(p).__name__} from "
        f"{type(q).__name__}. Estimate it from draws x of p: p.log_prob(x) - q.log_prob(x)."
    )
