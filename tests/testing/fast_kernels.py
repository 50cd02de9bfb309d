"""All six optional kernels, written straight from their definitions, as loops over the window."""

import itertools

import numpy as np

from edutensor_cpu import CpuKernels
from edutensor_cpu.kernels import as_numpy


def taps(window, images_shape, out_shape):
    """Each output pixel, tap and image pixel that belong together."""
    _, stride, padding, dilation = window
    for y, x, i, j in itertools.product(*map(range, (*out_shape[2:], *window.size))):
        row = y * stride[0] + i * dilation[0] - padding[0]
        column = x * stride[1] + j * dilation[1] - padding[1]
        if 0 <= row < images_shape[2] and 0 <= column < images_shape[3]:
            yield (..., y, x), (..., i, j), (..., row, column)


class FastKernels(CpuKernels):
    def conv2d(self, out, images, weight, window):
        out, images, weight = map(as_numpy, (out, images, weight))
        out[...] = 0
        for result, tap, pixel in taps(window, images.shape, out.shape):
            out[result] += images[pixel] @ weight[tap].T

    def conv2d_input_grad(self, out, grad, weight, window):
        out, grad, weight = map(as_numpy, (out, grad, weight))
        out[...] = 0
        for result, tap, pixel in taps(window, out.shape, grad.shape):
            out[pixel] += grad[result] @ weight[tap]

    def conv2d_weight_grad(self, out, grad, images, window):
        out, grad, images = map(as_numpy, (out, grad, images))
        out[...] = 0
        for result, tap, pixel in taps(window, images.shape, grad.shape):
            out[tap] += grad[result].T @ images[pixel]

    def max_pool2d_argmax(self, out, images, window):
        out, images = as_numpy(out), as_numpy(images)
        out[...] = -1
        best = np.zeros(out.shape, np.float32)
        for result, _, pixel in taps(window, images.shape, out.shape):
            wins = (out[result] < 0) | ~(np.isnan(best[result]) | (images[pixel] <= best[result]))
            best[result][wins] = images[pixel][wins]
            out[result][wins] = pixel[1] * images.shape[3] + pixel[2]

    def relu_grad(self, out, grad, x):
        as_numpy(out)[...] = np.where(as_numpy(x) <= 0, 0, as_numpy(grad))

    @np.errstate(all="ignore")
    def add_scaled(self, out, a, b, alpha):
        as_numpy(out)[...] = as_numpy(a) + alpha * as_numpy(b).astype(np.float64)
