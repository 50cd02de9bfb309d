"""Probability distributions: draw samples, and score them with a `log_prob` that has a gradient.

A policy gradient needs `sample` and `log_prob`. A VAE needs `rsample`, whose draws have gradients.
"""

from edutensor import absent as _absent
from edutensor.distributions import constraints
from edutensor.distributions.bernoulli import Bernoulli
from edutensor.distributions.categorical import Categorical
from edutensor.distributions.distribution import Distribution
from edutensor.distributions.independent import Independent
from edutensor.distributions.kl import kl_divergence
from edutensor.distributions.normal import Normal
from edutensor.distributions.uniform import Uniform

__all__ = [
    "Bernoulli",
    "Categorical",
    "Distribution",
    "Independent",
    "Normal",
    "Uniform",
    "constraints",
    "kl_divergence",
]

_absent.explain_missing_names(globals())
