"""What all distributions share: their shapes, and the checks of parameters and values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from edutensor.autograd.modes import no_grad
from edutensor.core.errors import describe
from edutensor.ops import Tensor
from edutensor.ops.factories import tensor
from edutensor.ops.host_steps import on_host
from edutensor.ops.joining import stack
from edutensor.ops.rearranging import broadcast_shapes, broadcast_tensors
from edutensor.ops.size import Size


class Distribution:
    """A batch of distributions. A sample has the shape `sample_shape + batch_shape + event_shape`.

    Checking a parameter or a value makes the host wait for it. `validate_args=False` saves that.
    """

    has_rsample = False
    _validate_args = True
    _shown: tuple[str, ...] = ()

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Switch the checks on or off, for distributions that are not told themselves."""
        Distribution._validate_args = value

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw values. No gradient passes through them."""
        with no_grad():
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

    def _require(self, name: str, x: Tensor, rule: str, holds: Any) -> None:
        problem = f"The {name} of {type(self).__name__} must be {rule}."

        def check(facts: Any) -> None:
            if not facts[0]:
                raise ValueError(
                    problem + " It holds NaN: a lower learning rate may help." * bool(facts[1])
                )

        if self._validate_args:
            on_host(check, "range check", stack([holds(x.detach()).all(), x.isnan().any()])._array)

    def _check_value(self, value: Tensor) -> None:
        if self._validate_args:
            self._validate_sample(value)

    def _values_rule(self) -> tuple[str, Any]:
        """The values that can be drawn: in words, and as a test of each element."""
        return "a number", is_number

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"A value is a tensor, not {describe(value)}. Use tensor(...).")
        try:
            broadcast_shapes(value.shape, self._extended_shape(()))
        except RuntimeError as error:
            raise ValueError(f"The value does not fit the batch. {error}") from None
        self._require("value", value, *self._values_rule())

    def __repr__(self) -> str:
        shown = {name: getattr(self, name) for name in self._shown}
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


def is_number(x: Tensor) -> Tensor:
    return ~x.isnan()


def inside_unit_interval(probs: Tensor) -> Tensor:
    """Probabilities that are neither 0 nor 1, so that their logarithms are finite."""
    eps = float(np.finfo(probs.dtype.numpy).eps)
    return probs.clamp(eps, 1 - eps)
