"""The optional kernels in numpy. They change no result, and a first reading can skip them.

numpy is quick along long, even runs of memory, and slow when it has to branch or start a new run.
The rows of a small image are short. So the convolutions put the batch axis last, where a window's
shift moves whole runs; and choices are made by multiplying with a mask.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.plugin import View, Window, is_half
from edutensor_cpu.binding import bound
from edutensor_cpu.kernels import CpuKernels, as_numpy

_CACHED = 2**16  # so many floats of scratch stay in the processor's cache


def _taps(window: Window, counts: tuple[int, ...]) -> list[tuple[slice, slice]]:
    """For each place in the window, the rows and columns that it visits in the padded image."""
    rows, columns = (
        [slice(i * gap, i * gap + (count - 1) * stride + 1, stride) for i in range(size)]
        for count, size, stride, _, gap in zip(counts, *window, strict=True)
    )
    return [(down, across) for down in rows for across in columns]


def _canvas(shape: tuple[int, ...], window: Window, value: float) -> tuple[Any, Any]:
    """Padded images of the layout `(channels, height, width, n)`, and the view of their inside."""
    (n, channels, height, width), (top, left) = shape, window.padding
    padded = np.full((channels, height + 2 * top, width + 2 * left, n), value, np.float32)
    return padded, padded[:, top : top + height, left : left + width]


def _batch_last(x: View) -> NDArray[Any]:
    return as_numpy(x).transpose(1, 2, 3, 0)


def _matrix(x: NDArray[Any]) -> NDArray[Any]:
    return x.reshape(len(x), -1)


def _batch_first(out: View, x: NDArray[Any]) -> None:
    """Transpose back, a block at a time: each is read once for every image, so it must be small."""
    target, source = _matrix(as_numpy(out)), x.reshape(-1, out.shape[0])
    for start in range(0, len(source), 256):
        target[:, start : start + 256] = source[start : start + 256].T


def _columns(images: View, window: Window, counts: tuple[int, ...]) -> NDArray[Any]:
    """One row for each weight of a filter, and one column for each window of each image."""
    padded, inside = _canvas(images.shape, window, 0)
    inside[...] = _batch_last(images)
    columns = np.stack([padded[:, *tap] for tap in _taps(window, counts)], 1)
    return columns.reshape(columns.shape[0] * columns.shape[1], -1)


class FastCpuKernels(CpuKernels):
    """The five required kernels, and all the optional ones."""

    extra_dtypes = CpuKernels.extra_dtypes

    @np.errstate(all="ignore")
    def conv2d(self, out: View, images: View, weight: View, window: Window) -> None:
        product = _matrix(as_numpy(weight)) @ _columns(images, window, out.shape[2:])
        _batch_first(out, product)

    @np.errstate(all="ignore")
    def conv2d_input_grad(self, out: View, grad: View, weight: View, window: Window) -> None:
        shares = _matrix(as_numpy(weight)).T @ _matrix(_batch_last(grad))
        shares = shares.reshape(out.shape[1], -1, *grad.shape[2:], out.shape[0])
        total, inside = _canvas(out.shape, window, 0)
        for number, tap in enumerate(_taps(window, grad.shape[2:])):
            total[:, *tap] += shares[:, number]
        _batch_first(out, inside)

    @np.errstate(all="ignore")
    def conv2d_weight_grad(self, out: View, grad: View, images: View, window: Window) -> None:
        columns = _columns(images, window, grad.shape[2:])
        np.matmul(_matrix(_batch_last(grad)), columns.T, out=_matrix(as_numpy(out)))

    def max_pool2d_argmax(self, out: View, images: View, window: Window) -> None:
        x, taps = as_numpy(images), _taps(window, out.shape[2:])
        positions = np.arange(x[0, 0].size).reshape(x.shape[2:])
        if is_padded := any(window.padding):
            borders = [(n, n) for n in window.padding]
            x = np.pad(x, [(0, 0), (0, 0), *borders], constant_values=-np.inf)
            positions = np.pad(positions, borders, constant_values=-1)
        values = np.stack([x[..., *tap] for tap in taps])
        loses = (values != values.max(0)) & (values == values)  # a NaN never loses
        table = np.stack([positions[tap] for tap in taps])
        if is_padded:
            loses |= table[:, None, None] < 0
        # Start at each window's first place, and move on for as long as every place has lost.
        found, searching = as_numpy(out), loses[0]
        found[...] = table[0]
        for number in range(1, len(taps)):
            found += searching * (table[number] - table[number - 1])
            searching &= loses[number]

    def relu_grad(self, out: View, grad: View, x: View) -> None:
        # As integers, since a float that is infinite or NaN would not vanish when multiplied by 0.
        bits, target = (as_numpy(view).view(np.int32) for view in (grad, out))
        np.multiply(bits, ~(as_numpy(x) <= 0), out=target)

    @np.errstate(all="ignore")
    def add_scaled(self, out: View, a: View, b: View, alpha: float) -> None:
        target, first, second = (as_numpy(view).reshape(-1) for view in (out, a, b))
        for start in range(0, target.size, _CACHED):
            part = slice(start, start + _CACHED)
            np.add(first[part], second[part] * np.float32(alpha), out=target[part])

    def bind(self, kernel: str, *arguments: Any) -> Callable[[], Any]:
        return bound(kernel, *arguments) or partial(getattr(self, kernel), *arguments)

    def gather(self, out: View, source: View, index: View) -> None:
        if (places := _flat_places(source, index)) is None:
            return super().gather(out, source, index)
        as_numpy(out)[...] = as_numpy(source).take(places)
        return None

    def scatter(self, out: View, index: View, values: View, add: bool) -> None:
        if not add or is_half(out.dtype) or (places := _flat_places(out, index)) is None:
            return super().scatter(out, index, values, add)
        with np.errstate(all="ignore"):
            np.add.at(as_numpy(out).reshape(-1), places.reshape(-1), as_numpy(values).reshape(-1))
        return None


def _flat_places(rows: View, index: View) -> NDArray[Any] | None:
    """Indices into all the rows laid end to end, if they lie so. numpy prefers one axis."""
    if not (x := as_numpy(rows)).flags.c_contiguous:
        return None
    starts = np.arange(0, x.size, x.shape[-1]).reshape(*x.shape[:-1], 1)
    places: NDArray[Any] = as_numpy(index) + starts
    return places
