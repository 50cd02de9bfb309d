"""Interpolation brings images to a chosen size, one axis after the other."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.core import dtypes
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

_AXES_OF_MODES = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}


def _picked(x: Tensor, axis: int, places: NDArray[Any]) -> Tensor:
    column = places.clip(0, x.shape[axis] - 1).astype(np.int64)
    index = uploaded(column.reshape(-1, *[1] * (x.ndim - axis - 1)), x, "interpolation")
    return GATHER(x, index.expand(*x.shape[:axis], -1, *x.shape[axis + 1 :]), axis)


def _cubic(distance: NDArray[Any], a: float = -0.75) -> Any:
    """Keys' cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, a * (distance - 1) * (distance - 2) ** 2)


_FILTERS: dict[str, tuple[int, Callable[[NDArray[Any]], Any]]] = {  # how far each reaches
    "bilinear": (1, lambda distance: 1 - distance),
    "bicubic": (2, lambda distance: _cubic(distance, -0.5)),
    "lanczos": (3, lambda distance: np.sinc(distance) * np.sinc(distance / 3)),
}


Taps = tuple[NDArray[Any], NDArray[Any]]
"""Places and weights. Each row names one neighbour of every output pixel."""


def _taps(size: int, count: int, step: float, mode: str, corners: bool) -> Taps:
    """For `count` values along an axis, which lie `step` of the input's pixels apart."""
    places = np.arange(count)
    at = places * (size - 1) / max(count - 1, 1) if corners else (places + 0.5) * step - 0.5
    around = np.floor(at) + np.array([-1, 0, 1, 2] if mode == "bicubic" else [0, 1])[:, None]
    distance = abs(around - at)
    return around, _cubic(distance) if mode == "bicubic" else 1 - distance


def _smooth_taps(size: int, count: int, step: float, mode: str, corners: bool) -> Taps:
    """To shrink without aliasing, the filter widens until every input pixel has a part."""
    if count == size:
        return np.arange(size)[None], np.ones((1, size))
    reach, curve = _FILTERS[mode]
    step = (size - 1) / (count - 1) if corners and count > 1 else 0 if corners else step
    centres, width = (np.arange(count) + 0.5) * step, max(step, 1)
    first, end = ((centres + side * reach * width + 0.5).astype(int) for side in (-1, 1))
    first, end = first.clip(0), end.clip(max=size)
    places = first + np.arange((end - first).max())[:, None]
    distance = abs(places + 0.5 - centres) / width
    weights = np.where((places < end) & (distance < reach), curve(distance), 0)
    return np.minimum(places, end - 1), weights / weights.sum(0)


def _weighted(x: Tensor, axis: int, places: NDArray[Any], weights: NDArray[Any]) -> Tensor:
    columns = weights.reshape(*weights.shape, *[1] * (x.ndim - axis - 1)).astype(x.dtype.numpy)
    terms = (
        _picked(x, axis, row) * uploaded(column, x, "interpolation")
        for row, column in zip(places, columns, strict=True)
    )
    return sum(terms, next(terms))


def _weighted_bytes(x: Tensor, axis: int, places: NDArray[Any], weights: NDArray[Any]) -> Tensor:
    """As in PyTorch, the weights have 16 bits, and the result is rounded after each axis."""
    unit = 2.0 ** min(15 - math.frexp(weights.max())[1], 22)
    return (_weighted(x, axis, places, np.round(weights * unit) / unit) + 0.5).floor().clamp(0, 255)


def _nearest(x: Tensor, axis: int, count: int, step: float, mode: str) -> Tensor:
    size = x.shape[axis]
    if count % size == 0 and step == size / count:
        return repeat_interleave(x, count // size, axis)
    centres = np.arange(count).astype(np.float32) + np.float32(0.5 * (mode == "nearest-exact"))
    return _picked(x, axis, np.floor(centres * np.float32(step)))  # as PyTorch rounds them


@overridable
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the axes after `(n, channels)`, to a size or by a factor.

    With `antialias`, an image that shrinks is also smoothed, as Pillow does it.
    """
    errors.check_tensors("interpolate", input=input)
    axes = input.ndim - 2
    modes = ["nearest", "nearest-exact", "area"]
    modes += [name for name, count in _AXES_OF_MODES.items() if count == axes]
    if axes not in (1, 2, 3) or mode not in modes or 0 in input.shape[2:]:
        raise NotImplementedError(
            f"mode={mode!r} cannot resize shape {tuple(input.shape)}. After (n, channels), "
            "'linear' takes one axis, 'bilinear', 'bicubic' and 'lanczos' two, 'trilinear' "
            "three, and 'nearest', 'nearest-exact' and 'area' any of these."
        )
    if (size is None) == (scale_factor is None):
        raise ValueError("Give either size or scale_factor.")
    if align_corners is not None and mode not in _AXES_OF_MODES:
        raise ValueError(f"align_corners has no meaning for mode={mode!r}. Leave it out.")
    if mode not in _FILTERS if antialias else mode == "lanczos":
        raise ValueError(
            f"mode={mode!r} does not go with antialias={antialias}. 'bilinear' and 'bicubic' can "
            "have it, and 'lanczos' must."
        )
    factors = for_each_axis("scale_factor", scale_factor, axes)
    if size is None:
        size = [math.floor(n * factor) for n, factor in zip(input.shape[2:], factors, strict=True)]
    if min(counts := shape_of(for_each_axis("size", size, axes))) < 1:
        raise errors.ShapeError(f"The result would have the size {counts}, with no pixels.")
    if mode == "area":
        return adaptive_pool("interpolate", input, counts, axes, Tensor.mean)
    has_bytes = input.dtype is dtypes.uint8 and mode in _FILTERS
    if mode in _AXES_OF_MODES and not has_bytes:
        check_floating("interpolate", input)
    x, taps = input.float() if has_bytes else widened(input), _smooth_taps if antialias else _taps
    passes = list(enumerate(zip(counts, factors, strict=True), 2))
    for axis, (count, factor) in passes[::-1] if has_bytes else passes:
        step = 1 / factor if factor and not recompute_scale_factor else x.shape[axis] / count
        with room_for(count):
            if mode in _AXES_OF_MODES:
                around = taps(x.shape[axis], count, step, mode, bool(align_corners))
                x = (_weighted_bytes if has_bytes else _weighted)(x, axis, *around)
            else:
                x = _nearest(x, axis, count, step, mode)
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
