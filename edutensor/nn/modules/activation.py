"""Activations bend the line. Without them, any stack of linear layers would be one linear layer.

Most of ReLU's relatives let some gradient through below 0, or round the corner off.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from edutensor.core.array import Array
from edutensor.core.dtypes import DTypeLike
from edutensor.core.launch import elementwise
from edutensor.core.op import Op
from edutensor.nn import errors
from edutensor.nn.init import constant_
from edutensor.nn.modules.attention import MultiheadAttention as MultiheadAttention
from edutensor.nn.modules.module import Module
from edutensor.nn.parameter import Parameter
from edutensor.ops import Tensor, exponentials, selection, unary
from edutensor.ops.arguments import checks_arguments
from edutensor.ops.elementwise import EXPM1, by_formula
from edutensor.ops.errors import warn
from edutensor.ops.factories import empty
from edutensor.ops.inplace import update_with
from edutensor.ops.selection import where
from edutensor.ops.subclasses import overridable
from edutensor.registry import DeviceLike


@overridable
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`maximum(input, 0)`."""
    return input.relu_() if inplace and isinstance(input, Tensor) else selection.relu(input)


def _normal_cdf(x: Array) -> Array:
    """(1 + erf(x / √2)) / 2, all in one buffer."""
    out = elementwise("multiply", x, math.sqrt(0.5))
    elementwise("erf", out, out=out)
    elementwise("add", out, 1, out=out)
    return elementwise("multiply", out, 0.5, out=out)


NORMAL_CDF = Op(
    "normal_cdf",
    _normal_cdf,
    x=lambda grad, x: grad * (x * x * -0.5).exp() / math.sqrt(2 * math.pi),
)


@overridable
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """A smooth ReLU: the input, times the chance that a standard normal value lies below it."""
    errors.check_choice("approximate", approximate, ("none", "tanh"))

    def formula(x: Tensor) -> Tensor:
        if approximate == "tanh":  # (1 + tanh(u)) / 2 is sigmoid(2u), which reaches 0 and 1 exactly
            return x * ((x + x * x * x * 0.044715) * math.sqrt(8 / math.pi)).sigmoid()
        return x * NORMAL_CDF(x)

    return _applied("gelu", formula, input)


_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805  # keep mean 0 and variance 1


def _applied(
    name: str, formula: Callable[[Tensor], Tensor], input: Tensor, inplace: bool = False
) -> Tensor:
    errors.check_floats(name, input)
    if inplace:
        return update_with(input, lambda x: by_formula(formula, x))
    return by_formula(formula, input)


@overridable
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """The input above 0, and `negative_slope` times it below."""
    return _applied("leaky_relu", lambda x: where(x > 0, x, x * negative_slope), input, inplace)


@overridable
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a learned slope: one for all, or one for each channel."""
    errors.check_alike("prelu", input=input, weight=weight)
    if weight.numel() != 1:
        errors.check_shape("prelu", input.shape[1:2], weight=weight)
    slopes = weight.reshape((-1, *[1] * (input.ndim - 2)) if input.ndim else ())
    return where(input > 0, input, input * slopes)


def _elu(x: Tensor, alpha: float) -> Tensor:
    return where(x > 0, x, EXPM1(x.clamp(max=0)) * alpha)


@overridable
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """The input above 0, and `alpha * (exp(input) - 1)` below."""
    return _applied("elu", lambda x: _elu(x, alpha), input, inplace)


@overridable
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu`, scaled so that a standard normal input keeps its mean and variance."""
    return _applied("selu", lambda x: _elu(x, _SELU_ALPHA) * _SELU_SCALE, input, inplace)


@overridable
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`, which is also called swish."""
    return _applied("silu", lambda x: x * x.sigmoid(), input, inplace)


@overridable
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, taken as the input itself beyond `threshold`."""

    def formula(x: Tensor) -> Tensor:
        scaled = x * beta
        return where(scaled > threshold, x, scaled.clamp(max=threshold).exp().log1p() / beta)

    return _applied("softplus", formula, input)


@overridable
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * tanh(softplus(input))`."""
    return _applied("mish", lambda x: x * softplus(x).tanh(), input, inplace)


@overridable
def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(input))`, without overflow."""
    return _applied("logsigmoid", log_sigmoid, input)


def _between(x: Tensor, low: float, high: float) -> Tensor:
    """Unlike `clamp`, this passes no gradient at the bounds themselves."""
    return where(x <= low, low, where(x >= high, high, x))


@overridable
def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """The input, kept between two bounds."""
    if min_val > max_val:
        raise ValueError(f"min_val={min_val} lies above max_val={max_val}. Swap them.")
    return _applied("hardtanh", lambda x: _between(x, min_val, max_val), input, inplace)


@overridable
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """The input, kept between 0 and 6."""
    return hardtanh(input, 0, 6, inplace)


@overridable
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """A straight ramp from 0 at -3 to 1 at 3."""
    return _applied("hardsigmoid", lambda x: _between(x + 3, 0, 6) / 6, input, inplace)


@overridable
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * hardsigmoid(input)`."""
    return _applied("hardswish", lambda x: x * hardsigmoid(x), input, inplace)


@overridable
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """One half of an axis, times the sigmoid of the other half."""
    errors.check_tensors("glu", input=input)
    if input.size(dim) % 2:
        raise RuntimeError(
            f"glu halves dim {dim}, so its size must be even, not {input.size(dim)}."
        )
    values, gates = input.chunk(2, dim)
    return values * gates.sigmoid()


def log_sigmoid(x: Tensor) -> Tensor:
    """`log(sigmoid(x))`, in whichever of its two forms cannot overflow."""
    is_negative = x < 0
    return where(is_negative, x, 0) - where(is_negative, x, -x).exp().log1p()


class _Rectifier(Module):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def extra_repr(self) -> str:
        settings = super().extra_repr(), "inplace=True" if self.inplace else ""
        return ", ".join(filter(None, settings))


class ReLU(_Rectifier):
    """`relu`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return relu(input, self.inplace)


class GELU(Module):
    """`gelu`, as a layer."""

    _shown = ("approximate",)

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return gelu(input, self.approximate)


class Tanh(Module):
    """`tanh`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return unary.tanh(input)


class Sigmoid(Module):
    """`sigmoid`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return unary.sigmoid(input)


def _axis(name: str, x: Tensor, dim: int | None) -> int:
    """Without `dim`, PyTorch guesses by the number of axes, and for three it takes the batch."""
    if dim is None:
        dim = 0 if getattr(x, "ndim", 0) in (0, 1, 3) else 1
        message = f"Implicit dimension choice for {name}: it takes dim={dim}. Give dim= yourself."
        warn(message)
    return dim


@checks_arguments
def softmax(input: Tensor, dim: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Turn scores into probabilities that add up to 1 along an axis."""
    return exponentials.softmax(input, _axis("softmax", input, dim), dtype)


@checks_arguments
def log_softmax(input: Tensor, dim: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The logarithm of `softmax`, which stays finite where the probability rounds to 0."""
    return exponentials.log_softmax(input, _axis("log_softmax", input, dim), dtype)


class _AlongAxis(Module):
    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class Softmax(_AlongAxis):
    """`softmax`, as a layer. `CrossEntropyLoss` applies it itself, and wants the raw scores."""

    def forward(self, input: Tensor) -> Tensor:
        return softmax(input, self.dim)


class LogSoftmax(_AlongAxis):
    """`log_softmax`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return log_softmax(input, self.dim)


class LeakyReLU(_Rectifier):
    """`leaky_relu`, as a layer."""

    _shown = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, input: Tensor) -> Tensor:
        return leaky_relu(input, self.negative_slope, self.inplace)


class PReLU(Module):
    """`prelu`, with its slopes."""

    _shown = ("num_parameters",)
    init = 0.25  # an older pickle has none

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(empty(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set every slope to `init`."""
        constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return prelu(input, self.weight)


class ELU(_Rectifier):
    """`elu`, as a layer."""

    _shown = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: Tensor) -> Tensor:
        return elu(input, self.alpha, self.inplace)


class Softplus(Module):
    """`softplus`, as a layer."""

    _shown = ("beta", "threshold")

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Tensor) -> Tensor:
        return softplus(input, self.beta, self.threshold)


class Hardtanh(_Rectifier):
    """`hardtanh`, as a layer."""

    _shown: tuple[str, ...] = ("min_val", "max_val")

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.min_val, self.max_val = min_val, max_val

    def forward(self, input: Tensor) -> Tensor:
        return hardtanh(input, self.min_val, self.max_val, self.inplace)


class GLU(Module):
    """`glu`, as a layer."""

    _shown = ("dim",)

    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return glu(input, self.dim)


class LogSigmoid(Module):
    """`logsigmoid`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return logsigmoid(input)


class SELU(_Rectifier):
    """`selu`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return selu(input, self.inplace)


class SiLU(_Rectifier):
    """`silu`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return silu(input, self.inplace)


class Mish(_Rectifier):
    """`mish`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return mish(input, self.inplace)


class ReLU6(Hardtanh):
    """`relu6`, as a layer."""

    _shown = ()
    min_val, max_val = 0, 6

    __init__ = _Rectifier.__init__


class Hardsigmoid(_Rectifier):
    """`hardsigmoid`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return hardsigmoid(input, self.inplace)


class Hardswish(_Rectifier):
    """`hardswish`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return hardswish(input, self.inplace)
