"""What all distributions share: their shapes, and the checks of parameters and values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from edutensor.autograd.modes import no_grad
from edutensor.core.errors import describe
from edutensor.distributions import constraints
from edutensor.ops import Tensor
from edutensor.ops.factories import randint, tensor
from edutensor.ops.host_steps import on_host
from edutensor.ops.joining import stack
from edutensor.ops.rearranging import broadcast_shapes, broadcast_tensors
from edutensor.ops.size import Size
from edutensor.plugin.dtypes import limits_of


class Distribution:
    """A batch of distributions. A sample has the shape `sample_shape + batch_shape + event_shape`.

    Checking a parameter or a value makes the host wait for it. `validate_args=False` saves that.
    """

    has_rsample = False
    _validate_args = True
    arg_constraints: Any = MappingProxyType({})
    """The constraint on each parameter, by its name."""
    support: Any = constraints.real
    """The constraint on a value."""

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        for name, constraint in self.arg_constraints.items() if self._validate_args else ():
            is_derived = isinstance(getattr(type(self), name, None), cached_property)
            if name in vars(self) or not is_derived:
                self._require(name, getattr(self, name), constraint)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Switch the checks on or off, for distributions that are not told themselves."""
        Distribution._validate_args = value

    @no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw values. No gradient passes through them."""
        return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw values as a function of the parameters and of noise, so that they have gradients."""
        raise NotImplementedError(
            f"A draw from {type(self).__name__} has no gradient. Use sample(), and log_prob()."
        )

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability, or of the density, of a value."""
        raise NotImplementedError(f"{type(self).__name__} has no log_prob(). Define one.")

    def entropy(self) -> Tensor:
        """The average of `-log_prob`, over all values."""
        raise NotImplementedError(f"{type(self).__name__} has no entropy(). Define one.")

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise NotImplementedError(f"{type(self).__name__} has no mean.")

    @property
    def variance(self) -> Tensor:
        """The expected square of the distance from the mean."""
        raise NotImplementedError(f"{type(self).__name__} has no variance.")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        if not isinstance(sample_shape, Sequence):
            raise TypeError(f"sample_shape is a tuple, such as ({sample_shape},).")
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _require(self, name: str, x: Tensor, constraint: constraints.Constraint) -> None:
        problem = f"The {name} of {type(self).__name__} must be {constraint}."

        def check(facts: Any) -> None:
            if not facts[0]:
                hint = " It holds NaN: a lower learning rate may help." if facts[1] else ""
                raise ValueError(problem + hint)

        facts = stack([constraint.check(x.detach()).all(), x.isnan().any()])
        on_host(check, "range check", facts._array)

    def _check_value(self, value: Tensor) -> None:
        if self._validate_args:
            self._validate_sample(value)

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"A value is a tensor, not {describe(value)}. Use tensor(...).")
        try:
            broadcast_shapes(value.shape, (*self.batch_shape, *self.event_shape))
        except RuntimeError as error:
            raise ValueError(f"The value does not fit the batch. {error}") from None
        self._require("value", value, self.support)

    def __repr__(self) -> str:
        shown = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        parts = [f"{name}: {x if x.numel() == 1 else x.size()}" for name, x in shown.items()]
        return f"{type(self).__name__}({', '.join(parts)})"


def as_parameters(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. A number takes the dtype and the device of the first tensor."""
    options = next((x.options() for x in values if isinstance(x, Tensor)), None)
    for x in values:
        if isinstance(x, Sequence):
            raise ValueError(f"A parameter is a tensor or a number, not {describe(x)}.")
    return broadcast_tensors(
        *(x if isinstance(x, Tensor) else tensor(float(x), options=options) for x in values)
    )


def either(probs: Any, logits: Any) -> Any:
    if (probs is None) == (logits is None):
        raise ValueError("Give either probs or logits.")
    return logits if probs is None else probs


def inside_unit_interval(probs: Tensor) -> Tensor:
    """Probabilities that are neither 0 nor 1, so that their logarithms are finite."""
    eps = float(limits_of(probs.dtype.numpy).eps)
    return probs.clamp(eps, 1 - eps)


def log_factorial(count: Tensor, *below: Tensor) -> Tensor:
    """The logarithm of `count!` over the factorials of `below`, found on the host in float64."""
    log_gamma = np.vectorize(math.lgamma, "d")
    first, *rest = (log_gamma(x.detach().cpu().double().numpy() + 1) for x in (count, *below))
    return count.new_tensor(first - sum(rest))


def drawn_by_numpy(name: str, shape: Sequence[int], *parameters: Tensor) -> Tensor:
    """Draws from one of numpy's distributions, with a seed from our own stream."""
    draw = getattr(np.random.default_rng(int(randint(2**62, (), device="cpu"))), name)
    return parameters[-1].new_tensor(draw(*(x.tolist() for x in parameters), tuple(shape)))
