"""Probability distributions: draw samples, and score them with a `log_prob` that has a gradient.

A policy gradient needs `sample` and `log_prob`. A VAE needs `rsample`, whose draws have gradients.
"""

from edutensor import absent as _absent
from edutensor.distributions import constraints as constraints
from edutensor.distributions.bernoulli import Bernoulli as Bernoulli
from edutensor.distributions.beta import Beta as Beta
from edutensor.distributions.binomial import Binomial as Binomial
from edutensor.distributions.categorical import Categorical as Categorical
from edutensor.distributions.distribution import Distribution as Distribution
from edutensor.distributions.independent import Independent as Independent
from edutensor.distributions.kl import kl_divergence as kl_divergence
from edutensor.distributions.multinomial import Multinomial as Multinomial
from edutensor.distributions.normal import Normal as Normal
from edutensor.distributions.poisson import Poisson as Poisson
from edutensor.distributions.uniform import Uniform as Uniform

_absent.export_imports(globals(), "constraints")
