"""Reading images at any places: what rotates, shears or warps them."""

from __future__ import annotations

from collections.abc import Sequence

from edutensor.nn import errors
from edutensor.ops import Tensor
from edutensor.ops.elementwise import rounded_like, widened
from edutensor.ops.errors import check_floating
from edutensor.ops.factories import linspace
from edutensor.ops.gathering import GATHER
from edutensor.ops.joining import stack
from edutensor.ops.rearranging import meshgrid
from edutensor.ops.selection import where
from edutensor.ops.subclasses import overridable


def _kept_inside(at: Tensor, size: int, padding_mode: str, corners: bool) -> Tensor:
    if padding_mode == "reflection" and size > 1:
        low, span = (0, size - 1) if corners else (-0.5, size)
        at = low + span - ((at - low) % (2 * span) - span).abs()
    return at if padding_mode == "zeros" else at.clamp(0, size - 1)


def _cubic(distance: Tensor, is_near: bool) -> Tensor:
    if is_near:
        return (1.25 * distance - 2.25) * distance * distance + 1
    return -0.75 * (distance - 1) * (distance - 2) * (distance - 2)


def _neighbours(
    place: Tensor, size: int, mode: str, padding_mode: str, corners: bool
) -> list[tuple[Tensor, Tensor]]:
    """Along one axis, the index and the weight of each pixel that a place from -1 to 1 reads."""
    at = (place + 1) / 2 * (size - 1) if corners else ((place + 1) * size - 1) / 2
    if mode != "bicubic":
        at = _kept_inside(at, size, padding_mode, corners)
    first = at.detach().round() if mode == "nearest" else at.detach().floor()
    t = at - first
    if mode == "nearest":
        pairs = [(first, t.new_ones(()))]
    elif mode == "bilinear":
        pairs = [(first, 1 - t), (first + 1, t)]
    else:
        distances = enumerate((1 + t, t, 1 - t, 2 - t), -1)
        pairs = [
            (_kept_inside(first + n, size, padding_mode, corners), _cubic(d, n in (0, 1)))
            for n, d in distances
        ]
    inside = [(pixel >= 0) & (pixel < size) for pixel, _ in pairs]
    return [
        (where(ok, pixel, 0).long(), where(ok, weight, 0))
        for ok, (pixel, weight) in zip(inside, pairs, strict=True)
    ]


@overridable
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Read images at the places in `grid`, which is `(n, height, width, 2)`: x and y in -1 to 1."""
    errors.check_tensors("grid_sample", input=input, grid=grid)
    errors.check_alike("grid_sample", input=input, grid=grid)
    errors.check_choice("mode", mode, ("bilinear", "nearest", "bicubic"))
    errors.check_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    check_floating("grid_sample", input)
    fits = input.ndim == grid.ndim == 4 and grid.shape[::3] == (len(input), 2)
    if not fits or 0 in input.shape[2:]:
        raise errors.ShapeError(
            "grid_sample takes images (n, channels, height, width) and a grid (n, rows, columns, "
            f"2), not {tuple(input.shape)} and {tuple(grid.shape)}."
        )
    _, channels, height, width = input.shape
    pixels, places = widened(input).flatten(2), widened(grid).flatten(1, 2).unsqueeze(1)
    settings = mode, padding_mode, bool(align_corners)
    columns = _neighbours(places[..., 0], width, *settings)
    terms = [
        GATHER(pixels, (row * width + column).expand(-1, channels, -1), 2) * (down * across)
        for row, down in _neighbours(places[..., 1], height, *settings)
        for column, across in columns
    ]
    return rounded_like(sum(terms[1:], terms[0]).unflatten(2, grid.shape[1:3]), input)


@overridable
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid with which `grid_sample` applies matrices `(n, 2, 3)` to images of a size."""
    errors.check_tensors("affine_grid", theta=theta)
    check_floating("affine_grid", theta)
    if len(size) != 4 or theta.shape != (size[0], 2, 3) or min(size) < 1:
        raise errors.ShapeError(
            "affine_grid takes matrices (n, 2, 3) and a size (n, channels, height, width), not "
            f"{tuple(theta.shape)} and {tuple(size)}."
        )
    ends = [(n, float(n > 1) if align_corners else 1 - 1 / n) for n in size[2:]]
    y, x = meshgrid([linspace(-end, end, n, options=theta.options()) for n, end in ends])
    return stack([x, y, x.new_ones(x.shape)], -1) @ theta.mT.unsqueeze(1)
