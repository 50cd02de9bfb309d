"""The arithmetic of shapes and strides. A stride is how far a step along an axis moves in storage.

Nothing here touches memory: transposing, broadcasting and most reshaping only change these numbers.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import TypeAlias

from edutensor.arrays import errors

Shape: TypeAlias = tuple[int, ...]


@functools.lru_cache(maxsize=4096)
def contiguous_strides(shape: Shape) -> Shape:
    """The strides that lay the elements out row after row, with no gaps."""
    return tuple(math.prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape)))


@functools.lru_cache(maxsize=4096)
def is_contiguous(shape: Shape, strides: Shape) -> bool:
    """Whether the elements lie row after row. The stride of an axis of size 1 is never used."""
    wanted = contiguous_strides(shape)
    if strides == wanted or 0 in shape:
        return True
    return all(n == 1 or a == b for n, a, b in zip(shape, strides, wanted, strict=True))


@functools.lru_cache(maxsize=4096)
def broadcast_shapes(*shapes: Shape) -> Shape:
    """Align the shapes at the right. In each column, a size of 1 stretches to match the others."""
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(sizes) > 1:
            raise errors.no_broadcast(shapes, axis)
        result.append(sizes.pop() if sizes else 1)
    return tuple(result)


@functools.lru_cache(maxsize=4096)
def stretches_to(shape: Shape, target: Shape) -> bool:
    """Whether broadcasting alone can turn `shape` into `target`."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(n in (1, wanted) for n, wanted in pairs)


@functools.lru_cache(maxsize=4096)
def broadcast_strides(shape: Shape, strides: Shape, target: Shape) -> Shape:
    """A stretched axis gets stride 0: every step along it reads the same element."""
    if not stretches_to(shape, target):
        raise errors.no_stretch(shape, target)
    added = len(target) - len(shape)
    kept = zip(shape, strides, target[added:], strict=True)
    return (0,) * added + tuple(step if n == wanted else 0 for n, step, wanted in kept)


@functools.lru_cache(maxsize=4096)
def reshaped_strides(shape: Shape, strides: Shape, target: Shape) -> Shape | None:
    """The strides that show the same elements in another shape, or None if that takes a copy."""
    if is_contiguous(shape, strides):
        return contiguous_strides(target)
    # Hand the old axes out to the new ones, from the right. A run is an evenly spaced stretch.
    axes = [(n, step) for n, step in zip(shape, strides, strict=True) if n != 1]
    result, run, step = [], 1, 1
    for size in reversed(target):
        while run % size:
            n, next_step = axes.pop()
            if run == 1:
                step = next_step
            elif next_step != run * step:
                return None
            run *= n
        result.append(step)
        run, step = run // size, step * size
    return tuple(reversed(result))


def extent(shape: Shape, strides: Shape) -> tuple[int, int]:
    """How far before and after its first element a view reaches, in elements."""
    reaches = [(n - 1) * step for n, step in zip(shape, strides, strict=True)]
    return sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)


@functools.lru_cache(maxsize=4096)
def may_overlap(shape: Shape, strides: Shape) -> bool:
    """Whether two elements may share an address, as after `expand` or `unfold`."""
    if is_contiguous(shape, strides):
        return False
    reach = 0
    for step, n in sorted((abs(step), n) for n, step in zip(shape, strides, strict=True) if n > 1):
        if step <= reach:
            return True
        reach += step * (n - 1)
    return False


def axis_of(dim: int, ndim: int) -> int:
    """The axis that `dim` names, where -1 is the last. As in PyTorch, 0-d counts as 1-d here."""
    if isinstance(dim, bool):
        raise TypeError(f"A dim is a whole number, not {dim}. Did you mean keepdim={dim}?")
    count = max(ndim, 1)
    if not -count <= operator.index(dim) < count:
        raise errors.bad_dim(dim, count)
    return operator.index(dim) % count


def axes_of(dim: int | Sequence[int] | None, ndim: int) -> Shape:
    """The axes that one `dim` or several name, in order. None names them all, and so does `()`."""
    dims = dim if isinstance(dim, Sequence) else () if dim is None else (dim,)
    axes = sorted(axis_of(one, ndim) for one in dims)
    if len(set(axes)) < len(axes):
        raise RuntimeError(f"dim={dim} names an axis twice. Name each axis once.")
    return tuple(axes) if axes and ndim else tuple(range(ndim))
