"""A convolution is one small linear layer, applied to every window of an image.

Copy each window into a column, and it is a matrix product. It is linear in the images and in the
weight, and so are its two gradients: the three ops here are each other's derivatives. A device
that has kernels for them saves the copying. The gradient for the images is also the transposed
convolution, and a sequence is treated as an image of one row.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from edutensor.core import dtypes, launch
from edutensor.core.array import Array, Shape
from edutensor.core.dtypes import DTypeLike
from edutensor.core.op import Op
from edutensor.nn import errors, windows
from edutensor.nn.modules.lazy import _Lazy
from edutensor.nn.modules.linear import WeightedSum
from edutensor.nn.modules.padding import EDGE_MODES, pad
from edutensor.nn.windows import Pair, along_row, as_row, pair
from edutensor.ops import Tensor, kernels
from edutensor.ops.errors import check_floating
from edutensor.ops.subclasses import overridable
from edutensor.plugin import Window
from edutensor.registry import DeviceLike

_KERNELS = ("conv2d", "conv2d_input_grad", "conv2d_weight_grad")


def _by_kernel(
    name: str, shape: Shape, a: Array, b: Array, window: Window, groups: int
) -> Array | None:
    if groups > 1 or not all(kernels.has_fast(kernel, a, b) for kernel in _KERNELS):
        return None
    return kernels.fast(name, Array.empty(shape, a.dtype, a.device), [a, b], window)


def _merged(x: Array, *ends: int) -> Array:
    """Runs of axes, which end before the given ones, as one axis each."""
    bounds = zip((0, *ends), (*ends, len(x.shape)), strict=True)
    return launch.reshape(x, tuple(math.prod(x.shape[start:end]) for start, end in bounds))


def _grouped(x: Array, axis: int, groups: int) -> Array:
    """An axis as two: the group, and the place in it. Groups then are a batch of products."""
    sizes = groups, x.shape[axis] // groups
    return launch.reshape(x, (*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


_HALVES = (dtypes.float16, dtypes.bfloat16)


def _in_float32(forward: Callable[..., Array], x: Array, *others: Any) -> Array:
    """A forward on 16-bit floats, which rounds only once. The graph saves just the narrow ones."""
    widen = functools.partial(launch.cast, dtype=dtypes.float32, cause="precision")
    wide = [widen(each) if isinstance(each, Array) else each for each in (x, *others)]
    return launch.cast(forward(*wide), x.dtype, "precision")


def _convolve(images: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    if images.dtype in _HALVES:
        return _in_float32(_convolve, images, weight, bias, window)
    counts, groups = windows.places(images.shape, window), images.shape[1] // weight.shape[1]
    shape = (images.shape[0], weight.shape[0], *counts)
    if not (out := _by_kernel("conv2d", shape, images, weight, window, groups)):
        patches = windows.patches(images, window, counts, 0).permute((0, 1, 4, 5, 2, 3))
        filters, columns = _merged(weight, 1), _merged(patches, 1, 4)
        out = launch.matmul(_grouped(filters, 0, groups), _grouped(columns, 1, groups))
        out = launch.reshape(out, shape)
    if bias is not None:
        launch.elementwise("add", out, launch.reshape(bias, (*bias.shape, 1, 1)), out=out)
    return out


def _input_grad(grad: Array, weight: Array, window: Window, shape: Shape) -> Array:
    """Every window gets its share of the gradient. Where windows overlap, the shares add up."""
    if grad.dtype in _HALVES:
        return _in_float32(_input_grad, grad, weight, window, shape)
    counts, groups = grad.shape[2:], shape[1] // weight.shape[1]
    if out := _by_kernel("conv2d_input_grad", shape, grad, weight, window, groups):
        return out
    filters = _grouped(_merged(weight, 1), 0, groups).permute((0, 2, 1))
    rows = _grouped(_merged(grad, 1, 2), 1, groups)
    if rows.shape[2] == 1:  # a product with nothing to add up, as in a depthwise convolution
        columns = launch.elementwise("multiply", filters, rows)
    else:
        columns = launch.matmul(filters, rows)
    shares = launch.reshape(columns, (*shape[:2], *window.size, *counts))
    total = windows.canvas(grad, shape, window, counts, 0)
    targets = windows.slide(total, window, counts).permute((0, 1, 4, 5, 2, 3))
    for row in range(window.size[0]):
        for column in range(window.size[1]):
            target, share = (x.narrow(2, row, 1).narrow(3, column, 1) for x in (targets, shares))
            launch.elementwise("add", target, share, out=target)
    return launch.contiguous(windows.interior(total, shape, window), "padding")


def _weight_grad(grad: Array, images: Array, window: Window, shape: Shape) -> Array:
    if grad.dtype in _HALVES:
        return _in_float32(_weight_grad, grad, images, window, shape)
    groups = images.shape[1] // shape[1]
    if out := _by_kernel("conv2d_weight_grad", shape, grad, images, window, groups):
        return out
    patches = windows.patches(images, window, grad.shape[2:], 0).permute((1, 4, 5, 0, 2, 3))
    rows = _grouped(_merged(grad.permute((1, 0, 2, 3)), 1), 0, groups)
    columns = _grouped(_merged(patches, 3), 0, groups).permute((0, 2, 1))
    return launch.reshape(launch.matmul(rows, columns), shape)


CONV: Op = Op(
    "conv2d",
    _convolve,
    images=lambda up, weight, window, source: INPUT_GRAD(up, weight, window, source.shape),
    weight=lambda up, images, window, source: WEIGHT_GRAD(up, images, window, source.shape),
    bias=lambda up: up.sum((0, 2, 3)),
)


INPUT_GRAD: Op = Op(
    "conv2d_input_grad",
    _input_grad,
    grad=lambda up, weight, window: CONV(up, weight, None, window),
    weight=lambda up, grad, window, source: WEIGHT_GRAD(grad, up, window, source.shape),
)


WEIGHT_GRAD: Op = Op(
    "conv2d_weight_grad",
    _weight_grad,
    grad=lambda up, images, window: CONV(images, up, None, window),
    images=lambda up, grad, window, source: INPUT_GRAD(grad, up, window, source.shape),
)


def _borders(size: Pair, stride: Pair, padding: Pair | str, dilation: Pair) -> Shape:
    """The padding as `pad` takes it: left, right, top and bottom."""
    if not isinstance(padding, str):
        rows, columns = pair("padding", padding, least=0)
        return columns, columns, rows, rows
    if padding not in ("valid", "same"):
        raise errors.ShapeError(f"padding is a number, a pair, 'same' or 'valid', not {padding!r}.")
    window = windows.window_of(size, stride, 0, dilation)
    if padding == "same" and window.stride != (1, 1):
        raise errors.ShapeError("padding='same' needs a stride of 1. Give the padding as a number.")
    lost = [windows.span(window, axis) - 1 if padding == "same" else 0 for axis in (1, 0)]
    return tuple(part for n in lost for part in (n // 2, n - n // 2))


@overridable
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters `(out_channels, in_channels / groups, rows, columns)` over images."""
    errors.check_alike("conv2d", input=input, weight=weight, bias=bias)
    check_floating("conv2d", input)
    images, groups = windows.as_batch("conv2d", input), operator.index(groups)
    errors.check_filters(input, weight, groups)
    errors.check_shape("conv2d", weight.shape[:1], bias=bias)
    left, right, top, bottom = _borders(weight.shape[2:], stride, padding, dilation)
    if (left, top) != (right, bottom):
        images = pad(images, (0, right - left, 0, bottom - top))
    window = windows.window_of(weight.shape[2:], stride, (top, left), dilation)
    out = CONV(images, weight, bias, window)
    return out if input.ndim == 4 else out.squeeze(0)


def _smallest(shape: Sequence[int], window: Window) -> list[int]:
    """The smallest image that a convolution with this window shrinks to the given size."""
    return [
        (size - 1) * window.stride[axis] + windows.span(window, axis) - 2 * window.padding[axis]
        for axis, size in enumerate(shape[-2:])
    ]


@overridable
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    output_padding: Pair = 0,
    groups: int = 1,
    dilation: Pair = 1,
) -> Tensor:
    """Spread each pixel by filters `(in_channels, out_channels / groups, rows, columns)`."""
    name = "conv_transpose2d"
    errors.check_alike(name, input=input, weight=weight, bias=bias)
    check_floating(name, input)
    images = windows.as_batch(name, input)
    if weight.ndim != 4 or len(weight) != images.shape[1] or groups < 1 or len(weight) % groups:
        raise errors.ShapeError(
            f"An input of shape {tuple(input.shape)} has {images.shape[1]} channels, so the weight "
            f"is ({images.shape[1]}, out_channels / groups, rows, columns), not "
            f"{tuple(weight.shape)}. Give the layer in_channels={images.shape[1]}."
        )
    channels = weight.shape[1] * groups
    errors.check_shape(name, (channels,), bias=bias)
    window = windows.window_of(weight.shape[2:], stride, padding, dilation)
    extra = pair("output_padding", output_padding, least=0)
    size = [n + more for n, more in zip(_smallest(images.shape, window), extra, strict=True)]
    if min(size) < 1 or any(extra[a] >= max(window.stride[a], window.dilation[a]) for a in (0, 1)):
        raise errors.ShapeError(
            f"The result would be {size[0]}×{size[1]}. The padding must leave something of it, and "
            f"output_padding={extra} must be less than the stride or the dilation."
        )
    # Beyond a stride, output padding makes room for more windows, whose pixels are 0.
    rows, columns = (extra[a] // window.stride[a] for a in (0, 1))
    images = pad(images, (0, columns, 0, rows)) if rows or columns else images
    out = INPUT_GRAD(images, weight, window, (len(images), channels, *size))
    out = out if bias is None else out + bias.reshape(-1, 1, 1)
    return out if input.ndim == 4 else out.squeeze(0)


@overridable
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters `(out_channels, in_channels / groups, width)` along sequences."""
    errors.check_alike("conv1d", input=input, weight=weight, bias=bias)
    rows = as_row("conv1d", input)
    if weight.ndim != 3 or input.shape[-2] != weight.shape[1] * groups:
        is_swapped = weight.ndim == 3 and input.shape[-1] == weight.shape[1] * groups
        fix = " If the channels come last, pass input.mT." if is_swapped else ""
        raise errors.ShapeError(
            f"conv1d takes an input (n, channels, length) and a weight (out_channels, channels / "
            f"groups, width), not {tuple(input.shape)} and {tuple(weight.shape)}.{fix}"
        )
    border = padding if isinstance(padding, str) else along_row("padding", padding, 0)
    steps, gaps = along_row("stride", stride), along_row("dilation", dilation)
    return conv2d(rows, weight.unsqueeze(2), bias, steps, border, gaps, groups).squeeze(-2)


class _ConvNd(WeightedSum):
    """The settings and the weights of a convolution along one axis or two."""

    _axes = 2
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        errors.check_choice("padding_mode", padding_mode, ("zeros", *EDGE_MODES))
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups must divide both {in_channels} and {out_channels} channels, and {groups} "
                "does not."
            )
        _borders(kernel_size, stride, padding, dilation)
        window = windows.window_of(kernel_size, stride, 0, dilation)
        self.kernel_size, self.stride, _, self.dilation = (x[-self._axes :] for x in window)
        self.padding = (
            padding if isinstance(padding, str) else pair("padding", padding, 0)[-self._axes :]
        )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.groups, self.padding_mode = groups, padding_mode
        rows, columns = (out_channels, in_channels)[:: -1 if self.transposed else 1]
        shape = rows, columns // groups, *self.kernel_size
        super().__init__(shape, out_channels, bias, device, dtype)

    @property
    def _reversed_padding_repeated_twice(self) -> Shape:
        borders = _borders(self.kernel_size, self.stride, self.padding, self.dilation)
        return borders[: 2 * self._axes]

    def extra_repr(self) -> str:
        none, ones = (0,) * self._axes, (1,) * self._axes
        usual = {"padding": none, "dilation": ones, "output_padding": none, "groups": 1}
        changed = [name for name in usual if vars(self).get(name, none) != usual[name]]
        settings = [f"{name}={getattr(self, name)}" for name in ("kernel_size", "stride", *changed)]
        settings += ["bias=False"] * (self.bias is None)
        settings += [f"padding_mode={self.padding_mode}"] * (self.padding_mode != "zeros")
        return ", ".join([str(self.in_channels), str(self.out_channels), *settings])


class _Conv(_ConvNd):
    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        convolve, padding = conv1d if self._axes == 1 else conv2d, self.padding
        if self.padding_mode != "zeros":
            input = pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
            padding = (0,)
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class Conv2d(_Conv):
    """Maps `(n, in_channels, height, width)` to `out_channels` images, each by its own filter."""


class ConvTranspose2d(_ConvNd):
    """`conv_transpose2d`, with its weight and bias. A stride of 2 about doubles each side."""

    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair = 0,
        output_padding: Pair = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Pair = 1,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        errors.check_choice("padding_mode", padding_mode, ("zeros",))
        geometry = kernel_size, stride, pair("padding", padding, least=0), dilation
        self.output_padding = pair("output_padding", output_padding, least=0)
        super().__init__(in_channels, out_channels, *geometry, groups, bias, "zeros", device, dtype)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        border = pair("padding", self.padding, least=0)
        geometry = self.stride, border, self.kernel_size, 2, self.dilation
        extra = self._output_padding(input, output_size, *geometry)
        return conv_transpose2d(
            input, self.weight, self.bias, self.stride, border, extra, self.groups, self.dilation
        )

    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Pair,
        padding: Pair,
        kernel_size: Pair,
        num_spatial_dims: int,
        dilation: Pair | None = None,
    ) -> Sequence[int]:
        if output_size is None:
            return self.output_padding
        window = windows.window_of(kernel_size, stride, padding, dilation or 1)
        least = _smallest(input.shape, window)
        extra = [n - m for n, m in zip(output_size[-2:], least, strict=True)]
        if not all(0 <= n < step for n, step in zip(extra, window.stride, strict=True)):
            raise errors.ShapeError(
                f"output_size={list(output_size[-2:])} cannot be reached. The result is "
                f"{least}, or larger by less than the stride {window.stride}."
            )
        return extra


class Conv1d(_Conv):
    """Maps `(n, in_channels, length)` to `out_channels` sequences, each by its own filter."""

    _axes = 1


class LazyConv1d(_Lazy, Conv1d):
    """`Conv1d` without `in_channels`."""

    _input_axis = -2


class LazyConv2d(_Lazy, Conv2d):
    """`Conv2d` without `in_channels`."""

    _input_axis = -3


class LazyConvTranspose2d(_Lazy, ConvTranspose2d):
    """`ConvTranspose2d` without `in_channels`."""

    _input_axis = -3
