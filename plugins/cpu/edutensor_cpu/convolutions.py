"""Convolution and its gradients in numpy: copy the windows into columns, and multiply.

numpy is quick along long, even runs of memory, and slow when it has to start a new run. The rows
of a small image are short. So small images get the batch as their last axis, where a window's
shift moves whole runs. Wide ones keep it first, which saves two transposes. Either way, images
here have the axes `(batch or 1, channels, height, width, 1 or batch)`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.plugin import View, Window
from edutensor_cpu.kernels import as_numpy

_WIDE = 24  # windows in a row


def taps(window: Window, counts: tuple[int, ...]) -> list[tuple[slice, slice]]:
    """For each place in the window, the rows and columns that it visits in the padded image."""
    rows, columns = (
        [slice(i * gap, i * gap + (count - 1) * stride + 1, stride) for i in range(size)]
        for count, size, stride, _, gap in zip(counts, *window, strict=True)
    )
    return [(down, across) for down in rows for across in columns]


def conv2d(out: View, images: View, weight: View, window: Window) -> None:
    filters, columns = _filters(weight), _columns(images, window, out)
    if out.shape[-1] >= _WIDE:
        np.matmul(filters, columns, _matrices(as_numpy(out)))
    else:
        _transpose_into(out, filters @ columns)


def input_grad(out: View, grad: View, weight: View, window: Window) -> None:
    grads = _arranged(grad, grad)
    shares = _filters(weight).T @ _matrices(grads)
    shares = shares.reshape(len(grads), out.shape[1], -1, *grads.shape[2:])
    target = _arranged(out, grad)
    total, inside = _canvas(target.shape, window)
    for number, tap in enumerate(taps(window, grad.shape[2:])):
        total[:, :, *tap] += shares[:, :, number]
    if grad.shape[-1] >= _WIDE:
        target[...] = inside
    else:
        _transpose_into(out, inside)


def weight_grad(out: View, grad: View, images: View, window: Window) -> None:
    shares = _matrices(_arranged(grad, grad)) @ _columns(images, window, grad).mT
    _filters(out)[...] = shares.sum(0, np.float64) if len(shares) > 1 else shares[0]


def _arranged(x: View, results: View) -> NDArray[Any]:
    images = as_numpy(x)[..., None]
    return images if results.shape[-1] >= _WIDE else images.swapaxes(0, 4)


def _filters(weight: View) -> NDArray[Any]:
    return as_numpy(weight).reshape(weight.shape[0], -1)


def _matrices(images: NDArray[Any]) -> NDArray[Any]:
    return images.reshape(*images.shape[:2], -1)


def _canvas(shape: tuple[int, ...], window: Window) -> tuple[NDArray[Any], NDArray[Any]]:
    """Zeros for images with their padding, and the view of their inside."""
    (*front, height, width, back), (top, left) = shape, window.padding
    padded = np.zeros((*front, height + 2 * top, width + 2 * left, back), np.float32)
    return padded, padded[:, :, top : top + height, left : left + width]


def _columns(images: View, window: Window, results: View) -> NDArray[Any]:
    """One row for each weight of a filter, and one column for each window."""
    x = _arranged(images, results)
    padded, inside = _canvas(x.shape, window)
    inside[...] = x
    columns = np.stack([padded[:, :, *tap] for tap in taps(window, results.shape[2:])], 2)
    return columns.reshape(len(x), columns.shape[1] * columns.shape[2], -1)


def _transpose_into(out: View, x: NDArray[Any]) -> None:
    """A block at a time: each is read once for every image, so it must be small."""
    target, source = as_numpy(out).reshape(out.shape[0], -1), x.reshape(-1, out.shape[0])
    for start in range(0, len(source), 256):
        target[:, start : start + 256] = source[start : start + 256].T
