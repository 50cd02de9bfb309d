"""What each optional fast kernel must give: the composite of required kernels that it replaces.

The composites run on the kit's references, not on the device, so a device is never blamed twice for
one fault, and never agrees with itself about a wrong answer.
"""

from collections.abc import Callable

import numpy as np

from edutensor.plugin import Window
from edutensor.testing import references
from edutensor.testing.cases import Values
from edutensor.testing.references import Expected


def positions(size: tuple[int, ...], window: Window) -> tuple[int, ...]:
    """How many places a window takes along the rows and the columns of an image."""
    axes = zip(size, *window, strict=True)
    return tuple((n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap in axes)


def _pixels(size: tuple[int, ...], window: Window) -> Values:
    """The pixel that each tap (a row) reads in each window (a column). Padding is `h * w`."""
    (height, width), (_, stride, padding, dilation) = size, window
    tap_y, tap_x, y, x = np.indices((*window.size, *positions(size, window)))
    y = y * stride[0] + tap_y * dilation[0] - padding[0]
    x = x * stride[1] + tap_x * dilation[1] - padding[1]
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    return np.where(inside, y * width + x, height * width).reshape(np.prod(window.size), -1)


def _unfold(images: Values, window: Window) -> Values:
    """Gather `(n, c, h, w)` into `(n, c * taps, windows)`, with zeros for the padding."""
    n, c = images.shape[:2]
    pixels = _pixels(images.shape[2:], window)
    source = np.pad(images.reshape(n * c, -1), ((0, 0), (0, 1)))
    index = np.tile(pixels.ravel(), (n * c, 1))
    columns, _ = references.gather(np.empty(index.shape, images.dtype), source, index)
    return columns.reshape(n, -1, pixels.shape[1])


def _matmul(a: Values, b: Values, shape: tuple[int, ...]) -> tuple[Values, Values]:
    out = np.empty((*b.shape[:-2], a.shape[-2], b.shape[-1]), np.float32)
    product, slack = references.matmul(out, a, b)
    return product.reshape(shape), np.reshape(slack, shape)


def conv2d(out: Values, images: Values, weight: Values, window: Window) -> Expected:
    return _matmul(weight.reshape(len(weight), -1), _unfold(images, window), out.shape)


def conv2d_weight_grad(out: Values, grad: Values, images: Values, window: Window) -> Expected:
    columns = np.concatenate(list(_unfold(images, window)), axis=1)
    return _matmul(grad.swapaxes(0, 1).reshape(len(out), -1), columns.T, out.shape)


def conv2d_input_grad(out: Values, grad: Values, weight: Values, window: Window) -> Expected:
    n, c, height, width = out.shape
    index = np.tile(_pixels((height, width), window).ravel(), (n * c, 1))
    filters = weight.reshape(len(weight), -1)
    columns, slack = _matmul(filters.T, grad.reshape(n, len(weight), -1), index.shape)

    def fold(values: Values) -> Values:
        zeros = np.zeros((n * c, height * width + 1), np.float32)
        return references.scatter(zeros, index, values, True)[0][:, :-1].reshape(out.shape)

    return fold(columns), 2 * fold(slack)


def max_pool2d_argmax(out: Values, images: Values, window: Window) -> Expected:
    planes = images.reshape(*images.shape[:2], -1)
    best = np.empty((*images.shape[:2], out[0, 0].size), np.int64)
    for i, pixels in enumerate(_pixels(images.shape[2:], window).T):
        pixels = pixels[pixels < planes.shape[-1]]  # padding never wins
        best[..., i] = pixels[references.reduce("argmax", best[..., i], planes[..., pixels])[0]]
    return best.reshape(out.shape), 0.0


def relu_grad(out: Values, grad: Values, x: Values) -> Expected:
    zero = np.zeros((), np.float32)
    off, _ = references.elementwise("less_equal", np.empty(x.shape, bool), x, zero)
    return references.elementwise("where", out, off, zero, grad)


def add_scaled(out: Values, a: Values, b: Values, alpha: float) -> Expected:
    scaled, _ = references.elementwise("multiply", out, b, np.array(alpha, np.float32))
    total, _ = references.elementwise("add", out, a, scaled)
    return total, 2 * np.finfo(np.float32).eps * (abs(a) + abs(scaled))  # it may round only once


COMPOSITES: dict[str, Callable[..., Expected]] = {
    "conv2d": conv2d,
    "conv2d_input_grad": conv2d_input_grad,
    "conv2d_weight_grad": conv2d_weight_grad,
    "max_pool2d_argmax": max_pool2d_argmax,
    "relu_grad": relu_grad,
    "add_scaled": add_scaled,
}
