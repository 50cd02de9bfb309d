"""Padding adds a border: a constant, or the input's own edge."""

from __future__ import annotations

from collections.abc import Sequence

from edutensor.core import launch
from edutensor.core.array import Array, Shape
from edutensor.core.dtypes import Number
from edutensor.core.op import Op
from edutensor.nn import errors
from edutensor.nn.modules.module import Module
from edutensor.ops import Tensor
from edutensor.ops.errors import check_fits
from edutensor.ops.joining import cat
from edutensor.ops.movement import SLICE, Part, sizes_of
from edutensor.ops.subclasses import overridable

EDGE_MODES = ("reflect", "replicate", "circular")


class _Pad2d(Module):
    _mode: str

    def __init__(self, padding: int | Sequence[int]) -> None:
        super().__init__()
        self.padding = tuple(padding) if isinstance(padding, Sequence) else (padding,) * 4

    def forward(self, input: Tensor) -> Tensor:
        return pad(input, self.padding, self._mode, vars(self).get("value"))

    def extra_repr(self) -> str:
        return str(self.padding)


class ZeroPad2d(_Pad2d):
    """Adds zeros around images: one width for all sides, or `(left, right, top, bottom)`."""

    _mode = "constant"


class ReflectionPad2d(_Pad2d):
    """Like `ZeroPad2d`, but the border mirrors the image."""

    _mode = "reflect"


def _framed(x: Array, shape: Shape, middle: Part, value: Number) -> Array:
    out = launch.full(shape, value, x.dtype, x.device)
    launch.write(middle(out), x)
    return out


PAD = Op("pad", _framed, x=lambda grad, middle: SLICE(grad, middle))


@overridable
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: Number | None = None
) -> Tensor:
    """Add a border, or with negative widths cut one off. `pad` is `(left, right, top, ...)`.

    The border holds a "constant" `value`, or the input's own edge: "reflect" mirrors it,
    "replicate" repeats it and "circular" wraps around.
    """
    errors.check_tensors("pad", input=input)
    errors.check_choice("mode", mode, ("constant", *EDGE_MODES))
    widths = sizes_of([pad])
    if len(widths) % 2 or len(widths) > 2 * input.ndim:
        raise RuntimeError(
            f"pad takes two widths for each axis, the last axis first, but got {widths} for shape "
            f"{tuple(input.shape)}."
        )
    axes = range(input.ndim - 1, -1, -1)
    borders = list(zip(axes, widths[::2], widths[1::2], strict=False))
    for axis, before, after in borders:
        if input.shape[axis] + min(before, 0) + min(after, 0) < 0:
            raise RuntimeError(f"The widths {widths} cut more than all of {tuple(input.shape)}.")
    if mode == "constant":
        check_fits(value or 0, input.dtype)
        return _with_constant(input, borders, value or 0)
    if value:
        raise RuntimeError(f"value= is for constant padding, but mode is {mode!r}.")
    for border in borders:
        input = _with_own_edge(input, *border, mode)
    return input


def _cut(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    """Without what negative widths take away."""
    start, length = -min(before, 0), x.shape[axis] + min(before, 0) + min(after, 0)
    return x if length == x.shape[axis] else SLICE(x, lambda a: a.narrow(axis, start, length))


def _with_constant(x: Tensor, borders: list[tuple[int, int, int]], value: Number) -> Tensor:
    shape = list(x.shape)
    for axis, before, after in borders:
        shape[axis] += before + after
        x = _cut(x, axis, before, after)
    sizes = x.shape

    def middle(array: Array) -> Array:
        for axis, before, _ in borders:
            array = array.narrow(axis, max(before, 0), sizes[axis])
        return array

    return PAD(x, tuple(shape), middle, value)


def _with_own_edge(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    if mode == "circular":  # it wraps around what is left
        x, before, after = _cut(x, axis, before, after), max(before, 0), max(after, 0)
    size, left, right = x.shape[axis], max(before, 0), max(after, 0)
    most = {"reflect": size - 1, "circular": size}.get(mode, max(left, right) if size else 0)
    if max(left, right) > most:
        raise RuntimeError(
            f"{mode!r} padding of an axis of {size} can be {most} wide at most, not "
            f"{max(left, right)}. Pad less, or use mode='constant'."
        )
    runs = {  # the start, length and step of each border in the input
        "reflect": ((left, left, -1), (size - 2, right, -1)),
        "replicate": ((0, left, 0), (size - 1, right, 0)),
        "circular": ((size - left, left, 1), (0, right, 1)),
    }[mode]
    first, last = (_run(x, axis, *run) for run in runs)
    return cat([first, _cut(x, axis, before, after), last], axis)


def _run(x: Tensor, axis: int, start: int, length: int, step: int) -> Tensor:
    part = SLICE(x, lambda a: a.narrow(axis, start, length if step else min(length, 1), step or 1))
    return part.expand([length if a == axis else n for a, n in enumerate(x.shape)])
