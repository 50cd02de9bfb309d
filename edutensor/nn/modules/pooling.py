"""Pooling shrinks an image, by keeping one number of each window: the largest, or the average.

Max pooling first finds where each largest value is, and then gathers it. So the gradient needs no
rule of its own: it goes back the way that gathering came.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from edutensor.core import dtypes, launch
from edutensor.core.array import Array, Shape
from edutensor.core.op import Op
from edutensor.nn import errors, windows
from edutensor.nn.mistakes import refuse_overrides
from edutensor.nn.modules.module import Module
from edutensor.nn.modules.padding import pad
from edutensor.nn.windows import Pair, along_row, as_row, device_arange
from edutensor.ops import Tensor, kernels
from edutensor.ops.elementwise import rounded_like, widened
from edutensor.ops.errors import check_floating
from edutensor.ops.gathering import GATHER
from edutensor.ops.host_room import room_for
from edutensor.ops.joining import stack
from edutensor.ops.movement import shape_of
from edutensor.ops.picking import narrow
from edutensor.ops.subclasses import overridable
from edutensor.plugin import Window


def _window(size: Pair, stride: Pair | None, padding: Pair, dilation: Pair) -> Window:
    if stride is None or (isinstance(stride, Sequence) and not stride):
        stride = size
    window = windows.window_of(size, stride, padding, dilation)
    if any(2 * padding > size for padding, size in zip(window.padding, window.size, strict=True)):
        raise errors.ShapeError(
            f"The padding {window.padding} can be half of the window {window.size} at most, or "
            "some windows would see nothing else."
        )
    return window


def _check_none_empty(shape: Shape, window: Window, counts: Shape) -> None:
    """With dilation, a window can step right over a tiny image."""
    for size, count, length, stride, padding, gap in zip(shape[2:], counts, *window, strict=True):
        for start in range(-padding, min(0, count * stride - padding), stride):
            if not any(0 <= start + gap * i < size for i in range(length)):
                raise errors.ShapeError(
                    f"With dilation {window.dilation}, a window misses the whole of an image of "
                    f"{shape[2]}×{shape[3]}, and has no largest value. Use less padding."
                )


def _argmax(images: Array, window: Window, counts: Shape) -> Array:
    """For each window, `row * width + column` of its first largest value."""
    shape, pixels = (*images.shape[:2], *counts), math.prod(images.shape[2:])
    margins = windows.margins(images.shape, window, counts)
    overhangs = any(before != after for before, after in margins)
    if not overhangs and kernels.has_fast("max_pool2d_argmax", images):
        out = Array.empty(shape, dtypes.int64, images.device)
        return kernels.fast("max_pool2d_argmax", out, [images], window)
    dtype, size = images.dtype, math.prod(window.size)
    lowest = -math.inf if dtype.is_floating_point else np.iinfo(dtype.numpy).min
    values = launch.reshape(windows.patches(images, window, counts, lowest), (*shape, size))
    winners = launch.reduce("argmax", values, (4,), keep=True)
    # An image of its own positions, seen through the same windows, says where each winner lies.
    positions = launch.reshape(device_arange(pixels, images.device), images.shape[2:])
    table = launch.reshape(windows.patches(positions, window, counts, pixels), (*counts, size))
    found = launch.reshape(kernels.gather(table.expand(values.shape), winners, 4), shape)
    # The border can win only a tie at the very lowest value. Then the first real pixel takes it.
    is_real = launch.elementwise("less", found, pixels)
    return launch.elementwise("where", is_real, found, launch.reduce("min", table, (2,)))


POOL_ARGMAX = Op("max_pool2d_argmax", _argmax)


@overridable
def max_pool2d(
    input: Tensor,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """The largest value of each window. Of equal ones, the first gets the gradient."""
    errors.check_tensors("max_pool2d", input=input)
    if input.dtype is dtypes.bool_:
        check_floating("max_pool2d", input)
    images = windows.as_batch("max_pool2d", input)
    window = _window(kernel_size, stride, padding, dilation)
    counts = windows.places(images.shape, window, ceil_mode)
    _check_none_empty(images.shape, window, counts)
    indices, shape = POOL_ARGMAX(images, window, counts), (*input.shape[:-2], *counts)
    out = GATHER(images.flatten(2), indices.flatten(2), 2).reshape(shape)
    return (out, indices.reshape(shape)) if return_indices else out


def _window_sums(x: Tensor, window: Window, margins: list[tuple[int, int]]) -> Tensor:
    x = pad(x, (*margins[1], *margins[0])) if any(map(any, margins)) else x
    for size, stride in zip(window.size, window.stride, strict=True):
        x = x.unfold(-2, size, stride)  # each adds an axis, so -2 is the rows and then the columns
    return x.sum((-2, -1))


@overridable
def avg_pool2d(
    input: Tensor,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The average of each window. The zeros of the padding count, unless told not to."""
    errors.check_floats("avg_pool2d", input)
    if divisor_override == 0:
        raise RuntimeError("divisor_override cannot be 0. Leave it out for the window's size.")
    shape = windows.as_batch("avg_pool2d", input).shape
    window = _window(kernel_size, stride, padding, 1)
    margins = windows.margins(shape, window, windows.places(shape, window, ceil_mode))
    x = widened(input)
    free = window.padding if count_include_pad else (0, 0)  # the margin that counts as image
    uncounted = [(a - n, b - n) for (a, b), n in zip(margins, free, strict=True)]
    divisor: Tensor | int = divisor_override or math.prod(window.size)
    if not divisor_override and any(map(any, uncounted)):
        ones = x._zeros((shape[2] + 2 * free[0], shape[3] + 2 * free[1])) + 1
        divisor = _window_sums(ones, window, uncounted)
    return rounded_like(_window_sums(x, window, margins) / divisor, input)


def _row_window(size: Pair, stride: Pair | None, padding: Pair) -> tuple[Pair, Pair, Pair]:
    size = along_row("kernel_size", size)
    return size, along_row("stride", stride) if stride else size, along_row("padding", padding, 0)


@overridable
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
    window = *_row_window(kernel_size, stride, padding), along_row("dilation", dilation)
    values, indices = max_pool2d(as_row("max_pool1d", input), *window, ceil_mode, True)
    return (values.squeeze(-2), indices.squeeze(-2)) if return_indices else values.squeeze(-2)


@overridable
def avg_pool1d(
    input: Tensor,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The average of each window along the last axis."""
    rows, window = as_row("avg_pool1d", input), _row_window(kernel_size, stride, padding)
    return avg_pool2d(rows, *window, ceil_mode, count_include_pad).squeeze(-2)


Sizes: TypeAlias = int | Sequence[int | None]


def for_each_axis(name: str, value: Any, axes: int) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) else [value] * axes
    if len(values) != axes:
        raise errors.ShapeError(f"{name} is one number, or {axes} for this input, not {value!r}.")
    return values


def adaptive_pool(
    name: str, input: Tensor, output_size: Sizes, axes: int, pool: Callable[[Tensor, int], Tensor]
) -> Tensor:
    errors.check_floats(name, input)
    if input.ndim - axes not in (1, 2) or 0 in input.shape[-axes:]:
        raise errors.ShapeError(
            f"{name} takes (n, channels) and then {axes} more axes, or that without the n, not "
            f"shape {tuple(input.shape)}."
        )
    x, sizes = widened(input), for_each_axis("output_size", output_size, axes)
    for axis, wanted in zip(range(x.ndim - 1, -1, -1), reversed(sizes), strict=False):
        size = x.shape[axis]
        (count,) = shape_of([size if wanted is None else wanted])
        if count and size % count == 0:
            x = pool(x.unfold(axis, size // count, size // count), -1)
        else:  # the windows differ in length, and may overlap
            with room_for(count):
                ends = [(n * size // count, -(-(n + 1) * size // count)) for n in range(count)]
            x = stack([pool(narrow(x, axis, a, b - a), axis) for a, b in ends], axis)
    return rounded_like(x, input)


def _largest(x: Tensor, axis: int) -> Tensor:
    return x.max(axis).values


@overridable
def adaptive_avg_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    """Averages over windows that are chosen to give a length."""
    return adaptive_pool("adaptive_avg_pool1d", input, output_size, 1, Tensor.mean)


@overridable
def adaptive_avg_pool2d(input: Tensor, output_size: Sizes) -> Tensor:
    """Averages over windows that are chosen to give a size. A size of 1 averages each image."""
    return adaptive_pool("adaptive_avg_pool2d", input, output_size, 2, Tensor.mean)


@overridable
def adaptive_avg_pool3d(input: Tensor, output_size: Sizes) -> Tensor:
    """`adaptive_avg_pool2d`, for volumes."""
    return adaptive_pool("adaptive_avg_pool3d", input, output_size, 3, Tensor.mean)


@overridable
def adaptive_max_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    """The largest values of windows that are chosen to give a length."""
    return adaptive_pool("adaptive_max_pool1d", input, output_size, 1, _largest)


@overridable
def adaptive_max_pool2d(input: Tensor, output_size: Sizes) -> Tensor:
    """The largest values of windows that are chosen to give a size."""
    return adaptive_pool("adaptive_max_pool2d", input, output_size, 2, _largest)


class Pool(Module):
    _shown: tuple[str, ...] = ("kernel_size", "stride", "padding")

    def __init__(
        self, kernel_size: Pair, stride: Pair | None, padding: Pair, ceil_mode: bool
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode


class MaxPool(Pool):
    _shown = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")

    def __init__(
        self,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        dilation: Pair = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation, self.return_indices = dilation, return_indices


class MaxPool2d(MaxPool):
    """`max_pool2d`, as a layer. Unless a stride is given, the windows lie side by side."""

    def forward(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        geometry = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return max_pool2d(input, *geometry, self.return_indices)


class AvgPool2d(Pool):
    """`avg_pool2d`, as a layer. Unless a stride is given, the windows lie side by side."""

    def __init__(
        self,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        geometry = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return avg_pool2d(input, *geometry, self.count_include_pad, self.divisor_override)


class MaxPool1d(MaxPool):
    """`max_pool1d`, as a layer."""

    def forward(self, input: Tensor) -> Any:
        geometry = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return max_pool1d(input, *geometry, self.return_indices)


class AvgPool1d(Pool):
    """`avg_pool1d`, as a layer."""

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


class _AdaptivePool(Module):
    _shown = ("output_size",)

    def __init__(self, output_size: Sizes) -> None:
        super().__init__()
        self.output_size = output_size


class AdaptiveAvgPool1d(_AdaptivePool):
    """`adaptive_avg_pool1d`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """`adaptive_avg_pool2d`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_AdaptivePool):
    """`adaptive_avg_pool3d`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return adaptive_avg_pool3d(input, self.output_size)


class AdaptiveMaxPool1d(_AdaptivePool):
    """`adaptive_max_pool1d`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        refuse_overrides(self, "return_indices")
        return adaptive_max_pool1d(input, self.output_size)


class AdaptiveMaxPool2d(_AdaptivePool):
    """`adaptive_max_pool2d`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        refuse_overrides(self, "return_indices")
        return adaptive_max_pool2d(input, self.output_size)
