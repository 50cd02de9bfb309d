"""Several independent draws, taken as one event: the pixels of an image, or a latent vector."""

from __future__ import annotations

from collections.abc import Sequence

from edutensor.distributions.constraints import Rule
from edutensor.distributions.distribution import Distribution
from edutensor.ops import Tensor


class Independent(Distribution):
    """Makes the last axes of a batch part of the event, so that `log_prob` sums over them."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        shape = base_distribution.batch_shape
        if (kept := len(shape) - reinterpreted_batch_ndims) < 0:
            raise ValueError(f"The batch {tuple(shape)} has no {reinterpreted_batch_ndims} axes.")
        event = (*shape[kept:], *base_distribution.event_shape)
        super().__init__(shape[:kept], event, validate_args)
        self.base_dist, self.has_rsample = base_distribution, base_distribution.has_rsample
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    @property
    def support(self) -> Rule:
        base = self.base_dist.support
        return Rule(str(base), lambda x: self._summed(~base.check(x)) == 0)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._summed(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        return self._summed(self.base_dist.entropy())

    def _summed(self, x: Tensor) -> Tensor:
        axes = tuple(range(-self.reinterpreted_batch_ndims, 0))
        return x.sum(axes) if axes else x

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"
