"""Convolution and pooling, by way of `cl/windows.cl`.

With each window of an image laid out as a column, a convolution is `weight @ columns`, and its two
gradients are the two gradients of that product.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from edutensor.plugin import View, Window
from edutensor_opencl.elementwise import elementwise
from edutensor_opencl.matmul import matmul
from edutensor_opencl.programs import Launcher
from edutensor_opencl.reduce import reduce
from edutensor_opencl.sources import ProgramSource
from edutensor_opencl.walks import (
    PLANS_KEPT,
    contiguous_strides,
    divisor,
    longs,
    transposed,
    work_items_for,
)

_SOURCE = ProgramSource(("windows.cl",))
_SCRATCH_ELEMENTS = 2**24  # columns are many times the size of their images: take a few at a time


def conv2d(launcher: Launcher, out: View, images: View, weight: View, window: Window) -> None:
    for some, results, shape in _portions(images, out, weight):
        with launcher.scratch(out.dtype, shape) as columns:
            _slide(launcher, "images_to_columns", columns, some, some, out, window)
            matmul(launcher, results, _filters(weight, shape[0]), columns)


def conv2d_input_grad(
    launcher: Launcher, out: View, grad: View, weight: View, window: Window
) -> None:
    for some, grads, shape in _portions(out, grad, weight):
        with launcher.scratch(out.dtype, shape) as columns:
            matmul(launcher, columns, transposed(_filters(weight, shape[0])), grads)
            _slide(launcher, "columns_to_images", some, columns, some, grad, window)


def conv2d_weight_grad(
    launcher: Launcher, out: View, grad: View, images: View, window: Window
) -> None:
    total = _reshaped(out, math.prod(out.shape))
    for portion, (some, grads, shape) in enumerate(_portions(images, grad, out)):
        count = shape[0]
        with (
            launcher.scratch(out.dtype, shape) as columns,
            launcher.scratch(out.dtype, (count + 1, out.shape[0], shape[1])) as shares,
        ):
            _slide(launcher, "images_to_columns", columns, some, some, grad, window)
            each_image = shares._replace(shape=(count, *shares.shape[1:]))
            matmul(launcher, each_image, grads, transposed(columns))
            if portion:  # the total so far is one more share
                last = total._replace(buffer=shares.buffer, offset=count * total.shape[0])
                elementwise(launcher, "copy", last, total)
            terms = _reshaped(shares, count + bool(portion), *total.shape)
            reduce(launcher, "sum", total, transposed(terms))


def max_pool2d_argmax(launcher: Launcher, out: View, images: View, window: Window) -> None:
    _slide(launcher, "max_pool2d_argmax", out, images, images, out, window)


def _portions(
    images: View, results: View, weight: View
) -> Iterator[tuple[View, View, tuple[int, int, int]]]:
    """A few images, their results as (images, filters, windows), and their columns' shape."""
    filters, depth = weight.shape[0], math.prod(weight.shape[1:])
    windows, pixels = math.prod(results.shape[2:]), math.prod(images.shape[1:])
    step = max(1, _SCRATCH_ELEMENTS // (depth * max(windows, filters)))
    for first in range(0, images.shape[0], step):
        count = min(step, images.shape[0] - first)
        yield (
            _reshaped(images, count, *images.shape[1:], skip=first * pixels),
            _reshaped(results, count, filters, windows, skip=first * filters * windows),
            (count, depth, windows),
        )


def _slide(
    launcher: Launcher, name: str, out: View, x: View, images: View, results: View, window: Window
) -> None:
    """Launch a kernel from `x` to `out`. `images` and `results` give only their shapes."""
    sliding = _sliding(images.shape, results.shape, window)
    tasks = math.prod(out.shape)
    if launcher.gpu and name == "images_to_columns":
        tasks //= math.prod(window.size)
    arguments = sliding, out.buffer, out.offset, x.buffer, x.offset
    launcher.launch(_SOURCE, name, x.dtype, work_items_for(launcher.gpu, tasks), *arguments)


@lru_cache(PLANS_KEPT)
def _sliding(images: tuple[int, ...], results: tuple[int, ...], window: Window) -> bytes:
    (count, channels, height, width), (out_height, out_width) = images, results[2:]
    sizes = count * channels, height, width, out_height, out_width
    divisors = map(divisor, (width, height, out_width, out_height, *window.stride))
    return longs(*sizes, *chain(*window, *divisors))


def _reshaped(x: View, *shape: int, skip: int = 0) -> View:
    return View(x.buffer, x.dtype, shape, contiguous_strides(shape), x.offset + skip)


def _filters(weight: View, count: int) -> View:
    """The weight as a matrix with a row for each filter, the same for each of `count` images."""
    depth = math.prod(weight.shape[1:])
    return weight._replace(shape=(count, weight.shape[0], depth), strides=(0, depth, 1))
