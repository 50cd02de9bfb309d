"""Starting values for weights. Each function fills a tensor in place, outside the graph.

Xavier's and Kaiming's rules scale random weights by the number of inputs and outputs of a unit, so
that signals neither fade nor explode on their way through many layers.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from edutensor import absent
from edutensor.autograd.modes import no_grad
from edutensor.core.errors import describe, to_tensor
from edutensor.ops import Tensor
from edutensor.ops.sampling import Generator, laid_out, stream, strides_of
from edutensor.plugin.dtypes import converted

__all__ = [
    "calculate_gain",
    "constant_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_MOST_ROUNDS = 200  # of drawing again in `trunc_normal_`


def _checked(tensor: Tensor) -> Tensor:
    if not isinstance(tensor, Tensor):
        fix = "Pass its .weight, or its .bias." if hasattr(tensor, "weight") else to_tensor(tensor)
        if tensor is None:
            fix = "A layer with bias=False has None for its bias: skip that."
        raise TypeError(f"An initializer fills a tensor, not {describe(tensor)}. {fix}")
    return tensor


@no_grad()
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with values from a uniform distribution, from `a` to `b`."""
    return _checked(tensor).uniform_(a, b, generator=generator)


@no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with values from a normal distribution."""
    return _checked(tensor).normal_(mean, std, generator=generator)


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    return _checked(tensor).fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with 0."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with 1."""
    return constant_(tensor, 1)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with ones on its diagonal, and zeros elsewhere."""
    if _checked(tensor).ndim != 2:
        raise ValueError(f"eye_ fills a matrix, not shape {tuple(tensor.shape)}.")
    if tensor.is_meta:
        return tensor
    return tensor.copy_(np.eye(*tensor.shape, dtype=tensor.dtype.numpy))


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Fill with values from a normal distribution that is cut off below `a` and above `b`."""
    if not (a < b and std > 0):
        raise ValueError(f"trunc_normal_ needs a below b and std above 0, not {a}, {b} and {std}.")
    if _checked(tensor).is_meta:
        return tensor
    curve, draws = NormalDist(mean, std), stream(generator, tensor.device)
    count, kind, peak = tensor.numel(), tensor.dtype.numpy, (min(max(mean, a), b) - mean) / std
    is_likely = curve.cdf(b) - curve.cdf(a) > 0.3
    with np.errstate(over="ignore"):
        low, high = converted([a, b], kind)

    def candidates() -> tuple[Any, Any]:
        """Values, and which of them are rejected."""
        if is_likely:
            values = draws.normal(count, kind, mean, std, tensor.is_contiguous())
            return values, (values < low) | (values > high)
        values = draws.uniform(count, kind, a, b)  # each stays by the height of the curve there
        heights = np.exp((peak**2 - ((values.astype(np.float64) - mean) / std) ** 2) / 2)
        return values, draws.uniform(count, kind) > heights

    values, pending = np.empty(count, kind), np.ones(count, bool)
    for _ in range(_MOST_ROUNDS if is_likely or math.isfinite(float(high) - float(low)) else 0):
        if not pending.any():
            break
        new, rejected = candidates()
        values[pending], pending = new[pending], pending & rejected
    # A range in which hardly a candidate stays is reached through the inverse of the cdf.
    chances = draws.uniform(int(pending.sum()), np.dtype(float), curve.cdf(a), curve.cdf(b))
    values[pending] = np.clip(list(map(curve.inv_cdf, chances.clip(1e-300, 1 - 1e-16))), a, b)
    return tensor.copy_(laid_out(values, tensor.shape, strides_of(tensor)))


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Fill with a random matrix whose rows, or columns, are orthogonal and `gain` long."""
    rows, columns = len(_checked(tensor)), _fans(tensor)["fan_in"]
    if tensor.is_meta:
        return tensor
    draws = stream(generator, tensor.device).normal(rows * columns, tensor.dtype.numpy)
    matrix = draws.reshape(rows, columns).astype(np.float64)
    q, r = np.linalg.qr(matrix.T if rows < columns else matrix)
    q = q * np.sign(np.diag(r)) * gain
    values = q.T if rows < columns else q
    return tensor.copy_(values.reshape(tensor.shape).astype(tensor.dtype.numpy))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for how much an activation shrinks the scale of its input."""
    straight = ("linear", "conv1d", "conv2d", "conv3d", "conv_transpose2d", "sigmoid")
    leaky = math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    bent = {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": leaky, "selu": 0.75}
    gains = dict.fromkeys(straight, 1.0) | bent
    if nonlinearity not in gains:
        raise ValueError(f"No gain is known for {nonlinearity!r}. Use one of {', '.join(gains)}.")
    return gains[nonlinearity]


def _fans(weight: Tensor) -> dict[str, int]:
    """How many inputs reach one output, and how many outputs one input reaches."""
    if _checked(weight).ndim < 2:
        raise ValueError(
            f"This rule counts inputs and outputs, so it needs a weight of two axes or more, not "
            f"shape {tuple(weight.shape)}. For a bias, use zeros_."
        )
    outputs, inputs, *window = (max(n, 1) for n in weight.shape)
    return {"fan_in": inputs * math.prod(window), "fan_out": outputs * math.prod(window)}


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, ...]:
    return tuple(_fans(tensor).values())  # under PyTorch's name, which libraries call


def _xavier_std(weight: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(weight).values()))


def _kaiming_std(weight: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    if mode not in (fans := _fans(weight)):
        raise ValueError(f"mode is 'fan_in' or 'fan_out', not {mode!r}.")
    return calculate_gain(nonlinearity, slope) / math.sqrt(fans[mode])


def _uniform_with_std(tensor: Tensor, std: float, generator: Generator | None) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std, generator)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform values of variance `gain² · 2 / (fan_in + fan_out)`."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal values of variance `gain² · 2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform values of variance `gain² / fan`. `a` is the slope of a leaky ReLU."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal values of variance `gain² / fan`. `a` is the slope of a leaky ReLU."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


absent.explain_missing_names(globals())
