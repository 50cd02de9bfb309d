"""Normalization brings values to mean 0 and variance 1, then applies a learned weight and bias.

The kinds here measure each example by itself, so the batch does not matter.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from edutensor.core import dtypes
from edutensor.core.array import Shape
from edutensor.core.dtypes import DTypeLike
from edutensor.nn import errors, init
from edutensor.nn.modules.module import Module
from edutensor.nn.parameter import Parameter
from edutensor.ops import Tensor
from edutensor.ops.elementwise import rounded_like, widened
from edutensor.ops.factories import empty
from edutensor.ops.movement import shape_of
from edutensor.ops.subclasses import overridable
from edutensor.plugin.dtypes import limits_of
from edutensor.registry import DeviceLike


def checked_input(name: str, input: Tensor, shape: Shape, **others: Tensor | None) -> Tensor:
    """The input in the dtype to compute in, which the other tensors may have too."""
    errors.check_floats(name, input, **others)
    errors.check_shape(name, shape, **others)
    wide = dtypes.working(input.dtype)
    narrow = {role: x for role, x in others.items() if x is not None and x.dtype is not wide}
    errors.check_alike(name, input=input, **narrow)
    return widened(input)


def _last_axes(name: str, x: Tensor, shape: Shape) -> tuple[int, ...]:
    if not shape or x.shape[-len(shape) :] != shape:
        raise errors.ShapeError(
            f"{name} normalizes last axes of shape {shape}, but the input has shape "
            f"{tuple(x.shape)}. Give it the size of the input's last axis."
        )
    return tuple(range(-len(shape), 0))


@overridable
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize over the last axes, which have `normalized_shape`."""
    shape = shape_of([normalized_shape])
    x = checked_input("layer_norm", input, shape, weight=weight, bias=bias)
    axes = _last_axes("layer_norm", x, shape)
    deviations = x - x.mean(axes, keepdim=True)
    out = deviations * ((deviations * deviations).mean(axes, keepdim=True) + eps).rsqrt()
    out = out if weight is None else out * weight
    return rounded_like(out if bias is None else out + bias, input)


@overridable
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divide by the root of the mean square over the last axes. The mean is not taken off."""
    shape = shape_of([normalized_shape])
    x = checked_input("rms_norm", input, shape, weight=weight)
    eps = float(limits_of(x.dtype.numpy).eps) if eps is None else eps
    out = x * ((x * x).mean(_last_axes("rms_norm", x, shape), keepdim=True) + eps).rsqrt()
    return rounded_like(out if weight is None else out * weight, input)


@overridable
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each group of channels of each example in `(n, channels, ...)`."""
    errors.check_tensors("group_norm", input=input)
    if input.ndim < 2 or num_groups < 1 or input.shape[1] % num_groups:
        raise errors.ShapeError(
            f"group_norm takes (n, channels, ...), with channels that {num_groups} groups divide, "
            f"not shape {tuple(input.shape)}."
        )
    x = checked_input("group_norm", input, input.shape[1:2], weight=weight, bias=bias)
    size, column = math.prod(x.shape[1:]) // num_groups, (-1, *[1] * (x.ndim - 2))
    out = layer_norm(x.reshape(len(x), num_groups, size), [size], eps=eps).reshape(x.shape)
    out = out if weight is None else out * weight.reshape(column)
    return rounded_like(out if bias is None else out + bias.reshape(column), input)


class Norm(Module):
    weight: Parameter | None
    bias: Parameter | None

    def __init__(
        self,
        shape: Shape,
        weight: bool,
        bias: bool,
        device: DeviceLike | None,
        dtype: DTypeLike | None,
    ) -> None:
        super().__init__()
        for name, is_wanted in (("weight", weight), ("bias", weight and bias)):
            parameter = Parameter(empty(shape, device=device, dtype=dtype)) if is_wanted else None
            self.register_parameter(name, parameter)

    def reset_parameters(self) -> None:
        """Set the weight to 1 and the bias to 0."""
        for parameter, value in ((self.weight, 1), (self.bias, 0)):
            if parameter is not None:
                init.constant_(parameter, value)


class LayerNorm(Norm):
    """`layer_norm`, with its weight and bias."""

    _shown = ("eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape = shape_of([normalized_shape])
        self.eps, self.elementwise_affine = eps, elementwise_affine
        super().__init__(self.normalized_shape, elementwise_affine, bias, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {super().extra_repr()}, bias={self.bias is not None}"


class RMSNorm(Norm):
    """`rms_norm`, with its weight."""

    _shown = ("eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape = shape_of([normalized_shape])
        self.eps, self.elementwise_affine = eps, elementwise_affine
        super().__init__(self.normalized_shape, elementwise_affine, False, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return rms_norm(input, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {super().extra_repr()}"


class GroupNorm(Norm):
    """`group_norm`, with a weight and a bias for each channel."""

    _shown = ("num_groups", "num_channels", "eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"num_groups={num_groups} must divide the {num_channels} channels.")
        super().__init__((num_channels,), affine, bias, device, dtype)
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)
