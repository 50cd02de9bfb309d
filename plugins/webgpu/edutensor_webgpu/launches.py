"""A launch as plain data: a shader, its arguments, and how many work-groups run it.

Planning touches no device. A view's buffer is only a number here, or a `Scratch`, so one plan
serves every call whose tensors have the same layout.
"""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from edutensor.plugin import DeviceError, View, is_float
from edutensor_webgpu.shaders import Access, Shader, shader

GROUP = 256
"""Work-items in a work-group, as in `wgsl/walk.wgsl`. Every adapter allows so many."""
LONGEST_LOOP = 32768
"""lavapipe silently ends a work-item's loops after 65,535 rounds in all. Plans stay well below."""
_LONGEST_ROW = 65535  # of work-groups


@dataclass(eq=False)
class Scratch:
    """A buffer that is allocated for as long as a plan runs."""

    nbytes: int


class Number(NamedTuple):
    """An operand that is one number, as the two words that a shader gets."""

    words: bytes
    is_float: bool

    @classmethod
    def of(cls, x: Any) -> "Number":
        if is_float(x.dtype):
            return cls(np.float32(x).tobytes() + bytes(4), True)
        return cls(np.int64(x).tobytes(), False)


class Walk(NamedTuple):
    """The offsets of up to four views, and their merged axes, the innermost first."""

    start: list[int]
    axes: list[tuple[int, list[int]]]


class Launch(NamedTuple):
    name: str
    shader: Shader
    buffers: tuple[Any, ...]
    arguments: bytes
    grid: tuple[int, int]
    cost: int
    """Roughly how many elements it reads."""


def size_of(shape: Sequence[int]) -> int:
    """The number of elements, which a shader must be able to count in 32 bits."""
    if (size := math.prod(shape)) >= 2**31:
        raise DeviceError(
            f"A WebGPU kernel takes fewer than {2**31:,} elements, and shape {tuple(shape)} has "
            f"{size:,}. Work on parts of the tensor."
        )
    return size


def divided_up(a: int, b: int) -> int:
    return -(-a // b)


def scratch(dtype: Any, shape: Sequence[int], like: Sequence[int] | None = None) -> View:
    """A dense temporary. Its axes lie in memory row by row, or in the order of some strides."""
    order = list(reversed(range(len(shape))))
    if like:
        order.sort(key=lambda axis: abs(like[axis]))
    strides = [math.prod(shape[x] for x in order[: order.index(a)]) for a in range(len(shape))]
    dtype = np.dtype(dtype)
    return View(Scratch(size_of(shape) * dtype.itemsize), dtype, tuple(shape), tuple(strides), 0)


def working_dtype(x: View) -> Any:
    return np.float32 if is_float(x.dtype) else np.int64


def leading(x: View, count: int) -> View:
    """The view of the first `count` axes."""
    return x._replace(shape=x.shape[:count], strides=x.strides[:count])


def walk(*views: View) -> Walk:
    """Go through views of one shape in the first one's order in memory, with the fewest axes."""
    shape, spare = views[0].shape, [0] * (4 - len(views))
    order = sorted(range(len(shape)), key=lambda a: (abs(views[0].strides[a]) or math.inf, -a))
    axes: list[tuple[int, list[int]]] = []
    for axis in order:
        size, strides = shape[axis], [x.strides[axis] for x in views] + spare
        if axes and strides == [axes[-1][0] * stride for stride in axes[-1][1]]:
            axes[-1] = axes[-1][0] * size, axes[-1][1]
        elif size > 1:
            axes.append((size, strides))
    return Walk([x.offset for x in views] + spare, axes or [(1, [0] * 4)])


def launch(
    name: str,
    files: tuple[str, ...],
    outs: Mapping[str, View],
    inputs: Mapping[str, View],
    arguments: Mapping[str, Walk | Number | int],
    groups: int,
    *,
    code: str = "",
    types: Mapping[str, str] = {},
    cost: int = 0,
    in_floats: bool = False,
) -> Launch:
    """It computes in floats if told to, or if a view holds them. `types` lists the exceptions."""
    views = {**outs, **inputs}
    buffers = tuple(dict.fromkeys(x.buffer for x in views.values()))
    has_floats = in_floats or any(is_float(x.dtype) for x in views.values())
    number, family = ("f32", "floats") if has_floats else ("Long", "integers")
    accesses = tuple(
        Access(
            key,
            x.dtype.name,
            x.dtype.itemsize,
            buffers.index(x.buffer),
            key in outs,
            types.get(key, number),
        )
        for key, x in views.items()
    )
    rows = divided_up(groups, _LONGEST_ROW)
    grid = divided_up(groups, rows), rows
    fields, data = _pack({**arguments, "groups": groups, "groups_in_a_row": grid[0], "zero": 0})
    text = shader((*files, family), code, accesses, fields)
    return Launch(name, text, buffers, data, grid, cost or groups * GROUP)


def _pack(arguments: Mapping[str, Walk | Number | int]) -> tuple[tuple[str, ...], bytes]:
    """The fields of the struct `p`, and its bytes. The widest come first, so none needs padding."""
    fields: list[str] = []
    words: list[int] = []
    table: list[int] = []  # the inner axes of all the walks, eight words each
    for name, x in arguments.items():
        if isinstance(x, Walk):
            first = len(table) // 8
            for size, strides in x.axes[:-1]:
                table += [*strides, size, 0, 0, 0]
            fields.append(f"{name}: Walk")
            words += [*x.start, *x.axes[-1][1], first, len(table) // 8, 0, 0]
    for name, x in arguments.items():
        if isinstance(x, Number):
            fields.append(f"{name}: vec2u")
            words += struct.unpack("2I", x.words)
    for name, x in arguments.items():
        if isinstance(x, int):
            fields.append(f"{name}: u32")
            words.append(x)
    words += [0] * (-len(words) % 4) + table
    return tuple(fields), struct.pack(f"{len(words)}I", *[word & 0xFFFFFFFF for word in words])
