"""The optional kernels in numpy. They change no result, and a first reading can skip them.

numpy is slow when it has to branch, so choices are made by arithmetic with a mask.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.plugin import View, Window, is_half
from edutensor_cpu import convolutions
from edutensor_cpu.binding import bound
from edutensor_cpu.kernels import CpuKernels, as_numpy

_CACHED = 2**16  # so many floats of scratch stay in the processor's cache


class FastCpuKernels(CpuKernels):
    """The five required kernels, and all the optional ones."""

    extra_dtypes = CpuKernels.extra_dtypes

    @np.errstate(all="ignore")
    def conv2d(self, out: View, images: View, weight: View, window: Window) -> None:
        convolutions.conv2d(out, images, weight, window)

    @np.errstate(all="ignore")
    def conv2d_input_grad(self, out: View, grad: View, weight: View, window: Window) -> None:
        convolutions.input_grad(out, grad, weight, window)

    @np.errstate(all="ignore")
    def conv2d_weight_grad(self, out: View, grad: View, images: View, window: Window) -> None:
        convolutions.weight_grad(out, grad, images, window)

    def max_pool2d_argmax(self, out: View, images: View, window: Window) -> None:
        x, taps = as_numpy(images), convolutions.taps(window, out.shape[2:])
        height, width = x.shape[2:]
        if is_padded := any(window.padding):
            borders = [(n, n) for n in window.padding]
            x = np.pad(x, [(0, 0), (0, 0), *borders], constant_values=-np.inf)
        values = np.stack([x[..., *tap] for tap in taps])
        loses = (values != values.max(0)) & (values == values)  # a NaN never loses
        if is_padded:
            outside = np.pad(np.zeros((height, width), bool), borders, constant_values=True)
            loses |= np.stack([outside[tap] for tap in taps])[:, None, None]
        # Count the places at the start of each window that have lost. That numbers the winner.
        searching, winners = loses[0], np.zeros(out.shape, np.min_scalar_type(len(taps)))
        for lost in loses[:-1]:
            searching &= lost
            winners += searching.view(np.uint8)
        rows, columns = (
            np.arange(count) * stride - padding
            for count, stride, padding in zip(out.shape[2:], *window[1:3], strict=True)
        )
        from_corner = np.array([down.start * width + across.start for down, across in taps])
        found = from_corner.take(winners, out=as_numpy(out), mode="clip")
        found += rows[:, None] * width + columns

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
