"""Interpolation brings images to a chosen size, one axis after the other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.nn import errors
from edutensor.nn.modules.module import Module
from edutensor.nn.modules.pooling import Sizes, adaptive_pool, for_each_axis
from edutensor.ops import Tensor
from edutensor.ops.elementwise import rounded_like, widened
from edutensor.ops.errors import check_floating
from edutensor.ops.gathering import GATHER
from edutensor.ops.host_room import room_for
from edutensor.ops.movement import shape_of
from edutensor.ops.operands import uploaded
from edutensor.ops.rearranging import repeat_interleave
from edutensor.ops.subclasses import overridable

_AXES_OF_MODES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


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


@overridable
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
    modes = ["nearest", "nearest-exact", "area"]
    modes += [name for name, count in _AXES_OF_MODES.items() if count == axes]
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
    factors = for_each_axis("scale_factor", scale_factor, axes)
    if size is None:
        size = [math.floor(n * factor) for n, factor in zip(input.shape[2:], factors, strict=True)]
    if min(counts := shape_of(for_each_axis("size", size, axes))) < 1:
        raise errors.ShapeError(f"The result would have the size {counts}, with no pixels.")
    if mode == "area":
        return adaptive_pool("interpolate", input, counts, axes, Tensor.mean)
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
