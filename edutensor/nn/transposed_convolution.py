"""A transposed convolution enlarges images. It is the op that carries a convolution's gradient
back to its input: every pixel adds a scaled copy of the filter to the result.
"""

from __future__ import annotations

from collections.abc import Sequence

from edutensor.arrays.dtypes import DTypeLike
from edutensor.composites.elementwise import rounded_like, widened
from edutensor.nn import errors, windows
from edutensor.nn.convolution import INPUT_GRAD, Convolution
from edutensor.nn.mistakes import takes_settings
from edutensor.nn.shapes import pad
from edutensor.nn.windows import Pair, pair
from edutensor.ops.errors import check_floating
from edutensor.plugin import Window
from edutensor.registry import DeviceLike
from edutensor.tensors.core import Tensor


def _smallest(shape: Sequence[int], window: Window) -> list[int]:
    """The smallest image that a convolution with this window shrinks to the given size."""
    return [
        (size - 1) * window.stride[axis] + windows.span(window, axis) - 2 * window.padding[axis]
        for axis, size in enumerate(shape[-2:])
    ]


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
    out = INPUT_GRAD(widened(images), widened(weight), window, (len(images), channels, *size))
    out = rounded_like(out if bias is None else out + bias.reshape(-1, 1, 1), input)
    return out if input.ndim == 4 else out.squeeze(0)


class ConvTranspose2d(Convolution):
    """`conv_transpose2d`, with its weight and bias. A stride of 2 about doubles each side."""

    _is_transposed = True

    @takes_settings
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
        super().__init__(in_channels, out_channels, *geometry, groups, bias, "zeros", device, dtype)
        self.output_padding = pair("output_padding", output_padding, least=0)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra: Pair = self.output_padding
        border = pair("padding", self.padding, least=0)
        if output_size is not None:
            window = windows.window_of(self.kernel_size, self.stride, border, self.dilation)
            least = _smallest(input.shape, window)
            extra = [n - m for n, m in zip(output_size[-2:], least, strict=True)]
            if not all(0 <= n < step for n, step in zip(extra, window.stride, strict=True)):
                raise errors.ShapeError(
                    f"output_size={list(output_size[-2:])} cannot be reached. The result is "
                    f"{least}, or larger by less than the stride {window.stride}."
                )
        return conv_transpose2d(
            input, self.weight, self.bias, self.stride, border, extra, self.groups, self.dilation
        )
