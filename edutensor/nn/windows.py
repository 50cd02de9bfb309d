"""Convolution and pooling both slide a window over an image. This is their shared geometry.

All the windows at once are a strided view: moving the window and moving inside it are just two
different steps through the same memory.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from edutensor.core import dtypes, launch
from edutensor.core.array import Array, Shape
from edutensor.core.dtypes import Number
from edutensor.nn.errors import ShapeError, check_tensors
from edutensor.ops import Tensor
from edutensor.plugin import Window
from edutensor.registry import Device

Pair: TypeAlias = int | Sequence[int]
"""One number for both rows and columns, or one for each."""


def pair(name: str, value: Any, least: int = 1) -> tuple[int, int]:
    is_several = isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0
    try:
        numbers = [operator.index(n) for n in (value if is_several else [value])]
    except TypeError:
        raise TypeError(f"{name} is a whole number, or two of them, not {value!r}.") from None
    if len(numbers) not in (1, 2) or min(numbers) < least:
        raise ShapeError(f"{name} is one number or two, each {least} or more, not {value!r}.")
    return numbers[0], numbers[-1]


def window_of(size: Pair, stride: Pair, padding: Pair, dilation: Pair) -> Window:
    return Window(
        pair("kernel_size", size),
        pair("stride", stride),
        pair("padding", padding, least=0),
        pair("dilation", dilation),
    )


def as_batch(name: str, images: Tensor) -> Tensor:
    """Images of shape `(n, channels, height, width)`. A single one gets a batch axis."""
    if images.ndim not in (3, 4) or 0 in images.shape[-3:]:
        raise ShapeError(
            f"{name} takes images of shape (n, channels, height, width), or one without the n, "
            f"not {tuple(images.shape)}. If they are flat, use .view(-1, channels, height, width); "
            "for one grey image, .unsqueeze(0)."
        )
    return images if images.ndim == 4 else images.unsqueeze(0)


def span(window: Window, axis: int) -> int:
    """From a window's first element to its last, with the gaps that dilation leaves."""
    return window.dilation[axis] * (window.size[axis] - 1) + 1


def places(shape: Shape, window: Window, overhang: bool = False) -> Shape:
    """How often the window fits down and across. With `overhang`, the last may stick out."""
    counts = []
    for axis, size in enumerate(shape[-2:]):
        stride, padding = window.stride[axis], window.padding[axis]
        count = (size + 2 * padding - span(window, axis) + overhang * (stride - 1)) // stride + 1
        starts_outside = overhang and (count - 1) * stride >= size + padding
        counts.append(count - starts_outside)
    if min(counts) < 1:
        raise ShapeError(
            f"A window of {span(window, 0)}×{span(window, 1)} does not fit an image of "
            f"{shape[-2]}×{shape[-1]} with padding {window.padding}. Each layer shrinks the image: "
            "add padding, or use fewer layers or smaller windows."
        )
    return tuple(counts)


def margins(shape: Shape, window: Window, counts: Shape) -> list[tuple[int, int]]:
    """For rows and columns, the border before and after the image that holds all the windows."""
    ends = [(counts[a] - 1) * window.stride[a] + span(window, a) for a in (0, 1)]
    return [
        (padding, max(padding, end - padding - size))
        for padding, end, size in zip(window.padding, ends, shape[-2:], strict=True)
    ]


def canvas(like: Array, shape: Shape, window: Window, counts: Shape, value: Number) -> Array:
    """Room for images of a shape and for their margins, all set to one value."""
    sizes = [n + sum(m) for n, m in zip(shape[-2:], margins(shape, window, counts), strict=True)]
    return launch.full((*shape[:-2], *sizes), value, like.dtype, like.device)


def interior(padded: Array, shape: Shape, window: Window) -> Array:
    """The part of a canvas where the images are."""
    rows, columns = window.padding
    return padded.narrow(-2, rows, shape[-2]).narrow(-1, columns, shape[-1])


def slide(padded: Array, window: Window, counts: Shape) -> Array:
    """The view `(..., window's row, window's column, row in it, column in it)`."""
    down, across = padded.strides[-2:]
    steps = [n for by in (window.stride, window.dilation) for n in (down * by[0], across * by[1])]
    return padded.restride(
        (*padded.shape[:-2], *counts, *window.size), (*padded.strides[:-2], *steps)
    )


def patches(images: Array, window: Window, counts: Shape, border: Number) -> Array:
    """`slide` over images that have no margins yet."""
    if not any(map(any, margins(images.shape, window, counts))):
        return slide(images, window, counts)
    padded = canvas(images, images.shape, window, counts, border)
    launch.write(interior(padded, images.shape, window), images, "padding")
    return slide(padded, window, counts)


def as_row(name: str, input: Tensor) -> Tensor:
    check_tensors(name, input=input)
    if input.ndim not in (2, 3):
        raise ShapeError(
            f"{name} takes sequences of shape (n, channels, length), or one without the n, not "
            f"{tuple(input.shape)}."
        )
    return input.unsqueeze(-2)


def along_row(name: str, value: Pair, neutral: int = 1) -> tuple[int, int]:
    first, last = pair(name, value, least=neutral)
    if first != last:
        raise ShapeError(f"Along one axis, {name} is one number, not {value!r}.")
    return neutral, last


def device_arange(n: int, device: Device) -> Array:
    """0, 1, ..., n - 1, by doubling on the device. `arange` would be uploaded at every step."""
    out, done = launch.full((n,), 0, dtypes.int64, device), 1
    while done < n:
        more = min(done, n - done)
        launch.write(
            out.narrow(0, done, more), launch.elementwise("add", out.narrow(0, 0, more), done)
        )
        done += more
    return out
