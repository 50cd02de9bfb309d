"""Bringing images to a chosen size, one axis after the other: by pooling, or by interpolation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from edutensor.composites.elementwise import rounded_like, widened
from edutensor.composites.picking import narrow
from edutensor.composites.rearranging import repeat_interleave
from edutensor.nn import errors
from edutensor.nn.mistakes import takes_settings
from edutensor.nn.module import Module
from edutensor.ops.errors import check_floating
from edutensor.ops.gathering import GATHER
from edutensor.ops.host_room import room_for
from edutensor.ops.joining import stack
from edutensor.ops.movement import shape_of
from edutensor.ops.operands import uploaded
from edutensor.tensors.core import Tensor

Sizes: TypeAlias = int | Sequence[int | None]
_AXES_OF_MODES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def _for_each_axis(name: str, value: Any, axes: int) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) else [value] * axes
    if len(values) != axes:
        raise errors.ShapeError(f"{name} is one number, or {axes} for this input, not {value!r}.")
    return values


def _adaptive(
    name: str, input: Tensor, output_size: Sizes, axes: int, pool: Callable[[Tensor, int], Tensor]
) -> Tensor:
    errors.check_tensors(name, input=input)
    check_floating(name, input)
    if input.ndim - axes not in (1, 2) or 0 in input.shape[-axes:]:
        raise errors.ShapeError(
            f"{name} takes (n, channels) and then {axes} more axes, or that without the n, not "
            f"shape {tuple(input.shape)}."
        )
    x, sizes = widened(input), _for_each_axis("output_size", output_size, axes)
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


def adaptive_avg_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    """Averages over windows that are chosen to give a length."""
    return _adaptive("adaptive_avg_pool1d", input, output_size, 1, Tensor.mean)


def adaptive_avg_pool2d(input: Tensor, output_size: Sizes) -> Tensor:
    """Averages over windows that are chosen to give a size. A size of 1 averages each image."""
    return _adaptive("adaptive_avg_pool2d", input, output_size, 2, Tensor.mean)


def adaptive_avg_pool3d(input: Tensor, output_size: Sizes) -> Tensor:
    """`adaptive_avg_pool2d`, for volumes."""
    return _adaptive("adaptive_avg_pool3d", input, output_size, 3, Tensor.mean)


def adaptive_max_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    """The largest values of windows that are chosen to give a length."""
    return _adaptive("adaptive_max_pool1d", input, output_size, 1, _largest)


def adaptive_max_pool2d(input: Tensor, output_size: Sizes) -> Tensor:
    """The largest values of windows that are chosen to give a size."""
    return _adaptive("adaptive_max_pool2d", input, output_size, 2, _largest)


def _picked(x: Tensor, axis: int, places: NDArray[Any]) -> Tensor:
    column = places.clip(0, x.shape[axis] - 1).astype(np.int64)
    index = uploaded(column.reshape(-1, *[1] * (x.ndim - axis - 1)), x, "interpolation")
    return GATHER(x, index.expand(*x.shape[:axis], -1, *x.shape[axis + 1 :]), axis)


def _cubic(distance: NDArray[Any]) -> Any:
    """Keys' cubic convolution kernel, with a = -0.75."""
    near = (1.25 * distance - 2.25) * distance**2 + 1
    return np.where(distance <= 1, near, -0.75 * (distance - 1) * (distance - 2) ** 2)


def _resampled(x: Tensor, axis: int, count: int, step: float, mode: str, corners: bool) -> Tensor:
    """`count` values along an axis, which lie `step` of the input's pixels apart."""
    size, places = x.shape[axis], np.arange(count)
    if mode.startswith("nearest"):
        if count % size == 0 and step == size / count:
            return repeat_interleave(x, count // size, axis)
        centres = places.astype(np.float32) + np.float32(0.5 * (mode == "nearest-exact"))
        return _picked(x, axis, np.floor(centres * np.float32(step)))  # as PyTorch rounds them
    at = places * (size - 1) / max(count - 1, 1) if corners else (places + 0.5) * step - 0.5
    terms = []
    for shift in (-1, 0, 1, 2) if mode == "bicubic" else (0, 1):
        distance = abs(np.floor(at) + shift - at).reshape(-1, *[1] * (x.ndim - axis - 1))
        weights = (_cubic(distance) if mode == "bicubic" else 1 - distance).astype(x.dtype.numpy)
        terms.append(_picked(x, axis, np.floor(at) + shift) * uploaded(weights, x, "interpolation"))
    return sum(terms[1:], terms[0])


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Resize the axes after `(n, channels)`, to a size or by a factor."""
    errors.check_tensors("interpolate", input=input)
    axes = input.ndim - 2
    modes = [
        "nearest",
        "nearest-exact",
        "area",
        *(m for m, n in _AXES_OF_MODES.items() if n == axes),
    ]
    if axes not in (1, 2, 3) or mode not in modes or 0 in input.shape[2:]:
        raise NotImplementedError(
            f"mode={mode!r} cannot resize shape {tuple(input.shape)}. After (n, channels), "
            "'linear' takes one axis, 'bilinear' and 'bicubic' two, 'trilinear' three, and "
            "'nearest', 'nearest-exact' and 'area' any of these."
        )
    if (size is None) == (scale_factor is None):
        raise ValueError("Give either size or scale_factor.")
    if align_corners is not None and mode not in _AXES_OF_MODES:
        raise ValueError(f"align_corners has no meaning for mode={mode!r}. Leave it out.")
    factors = _for_each_axis("scale_factor", scale_factor, axes)
    if size is None:
        size = [math.floor(n * factor) for n, factor in zip(input.shape[2:], factors, strict=True)]
    if min(counts := shape_of(_for_each_axis("size", size, axes))) < 1:
        raise errors.ShapeError(f"The result would have the size {counts}, with no pixels.")
    if mode == "area":
        return _adaptive("interpolate", input, counts, axes, Tensor.mean)
    if mode in _AXES_OF_MODES:
        check_floating("interpolate", input)
    x = widened(input)
    for axis, (count, factor) in enumerate(zip(counts, factors, strict=True), 2):
        step = 1 / factor if factor and not recompute_scale_factor else x.shape[axis] / count
        with room_for(count):
            x = _resampled(x, axis, count, step, mode, bool(align_corners))
    return rounded_like(x, input)


class Upsample(Module):
    """`interpolate`, as a layer."""

    @takes_settings
    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.mode, self.align_corners = size, mode, align_corners
        self.scale_factor = float(scale_factor) if isinstance(scale_factor, int) else scale_factor
        self.recompute_scale_factor = recompute_scale_factor
        self._shown = ("scale_factor" if size is None else "size", "mode")

    def forward(self, input: Tensor) -> Tensor:
        settings = self.mode, self.align_corners, self.recompute_scale_factor
        return interpolate(input, self.size, self.scale_factor, *settings)


class _AdaptivePool(Module):
    _shown = ("output_size",)

    @takes_settings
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
        return adaptive_max_pool1d(input, self.output_size)


class AdaptiveMaxPool2d(_AdaptivePool):
    """`adaptive_max_pool2d`, as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return adaptive_max_pool2d(input, self.output_size)
