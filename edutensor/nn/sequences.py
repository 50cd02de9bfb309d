"""Convolution and pooling along one axis. A sequence is treated as an image of one row."""

from __future__ import annotations

from typing import Any

from edutensor.nn import errors
from edutensor.nn.convolution import Convolution, conv2d
from edutensor.nn.mistakes import takes_settings
from edutensor.nn.pooling import MaxPool, Pool, avg_pool2d, max_pool2d
from edutensor.nn.shapes import pad
from edutensor.nn.windows import Pair, pair
from edutensor.tensors.core import Tensor


def as_row(name: str, input: Tensor) -> Tensor:
    errors.check_tensors(name, input=input)
    if input.ndim not in (2, 3):
        raise errors.ShapeError(
            f"{name} takes sequences of shape (n, channels, length), or one without the n, not "
            f"{tuple(input.shape)}."
        )
    return input.unsqueeze(-2)


def _along_row(name: str, value: Pair, neutral: int = 1) -> tuple[int, int]:
    first, last = pair(name, value, least=neutral)
    if first != last:
        raise errors.ShapeError(f"Along one axis, {name} is one number, not {value!r}.")
    return neutral, last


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
        raise errors.ShapeError(
            f"conv1d takes an input (n, channels, length) and a weight (out_channels, channels / "
            f"groups, width), not {tuple(input.shape)} and {tuple(weight.shape)}."
            + " If the channels come last, pass input.mT."
            * is_swapped
        )
    border = padding if isinstance(padding, str) else _along_row("padding", padding, 0)
    steps, gaps = _along_row("stride", stride), _along_row("dilation", dilation)
    return conv2d(rows, weight.unsqueeze(2), bias, steps, border, gaps, groups).squeeze(-2)


def _window(size: Pair, stride: Pair | None, padding: Pair) -> tuple[Pair, Pair, Pair]:
    size = _along_row("kernel_size", size)
    return size, _along_row("stride", stride) if stride else size, _along_row("padding", padding, 0)


def max_pool1d(
    input: Tensor,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value of each window along the last axis."""
    window = *_window(kernel_size, stride, padding), _along_row("dilation", dilation)
    values, indices = max_pool2d(as_row("max_pool1d", input), *window, ceil_mode, True)
    return (values.squeeze(-2), indices.squeeze(-2)) if return_indices else values.squeeze(-2)


def avg_pool1d(
    input: Tensor,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The average of each window along the last axis."""
    rows, window = as_row("avg_pool1d", input), _window(kernel_size, stride, padding)
    return avg_pool2d(rows, *window, ceil_mode, count_include_pad).squeeze(-2)


class Conv1d(Convolution):
    """Maps `(n, in_channels, length)` to `out_channels` sequences, each by its own filter."""

    _axes = 1

    def forward(self, input: Tensor) -> Tensor:
        padding: Pair | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = pad(input, self._border()[:2], self.padding_mode), 0
        return conv1d(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )


class MaxPool1d(MaxPool):
    """`max_pool1d`, as a layer."""

    def forward(self, input: Tensor) -> Any:
        geometry = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return max_pool1d(input, *geometry, self.return_indices)


class AvgPool1d(Pool):
    """`avg_pool1d`, as a layer."""

    _shown = ("kernel_size", "stride", "padding")

    @takes_settings
    def __init__(
        self,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        geometry = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return avg_pool1d(input, *geometry, self.count_include_pad)
