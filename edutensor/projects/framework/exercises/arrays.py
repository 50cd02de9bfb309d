"""Stages 1 to 4: arrays of any shape, over a flat buffer.

One rule: numpy sees only flat arrays here. Shapes, strides and broadcasting are your work.
No function changes its arguments, and an axis is never negative.
"""

import math

import numpy as np


class Array:
    """Element [i, j] is `buffer[offset + i * strides[0] + j * strides[1]]`."""

    def __init__(self, buffer, shape, strides=None, offset=0):
        self.buffer, self.shape, self.offset = buffer, tuple(shape), offset
        self.strides = tuple(contiguous_strides(self.shape) if strides is None else strides)

    @property
    def size(self):
        return math.prod(self.shape)

    def flat(self):
        """A flat copy of the elements, row after row."""
        return self.buffer[positions(self)]

    def __repr__(self):
        return f"Array({self.flat().reshape(self.shape).tolist()})"


def array(data):
    """An Array from a number, nested lists or a numpy array."""
    data = np.array(data, float)
    return Array(data.flatten(), data.shape)


# Stage 1: where the elements are


def contiguous_strides(shape):
    """The strides of an array that lies row after row, with no gaps. (2, 3) gives (3, 1)."""
    # -- solution
    strides, step = [], 1
    for size in reversed(shape):
        strides.insert(0, step)
        step *= size
    return tuple(strides)
    # -- end


def positions(a):
    """A flat numpy array of ints: where in the buffer each element is, row after row.

    Loop over the axes, not over the elements, or training will take all day. `np.repeat`,
    `np.tile` and `np.arange` help. An array of shape () has one element.
    """
    # -- solution
    found = np.array([a.offset])
    for size, stride in zip(a.shape, a.strides, strict=True):
        steps = np.arange(size) * stride
        found = np.repeat(found, size) + np.tile(steps, len(found))
    return found
    # -- end


def is_contiguous(a):
    """Whether the elements lie in order, with no gaps. An axis of size 1 may have any stride."""
    # -- solution
    wanted = contiguous_strides(a.shape)
    axes = zip(a.shape, a.strides, wanted, strict=True)
    return all(size == 1 or stride == step for size, stride, step in axes)
    # -- end


# Stage 2: views, which share their argument's buffer


def permute(a, order):
    """A view whose axis n is axis `order[n]` of `a`."""
    # -- solution
    shape = [a.shape[axis] for axis in order]
    strides = [a.strides[axis] for axis in order]
    return Array(a.buffer, shape, strides, a.offset)
    # -- end


def narrow(a, axis, start, length, step=1):
    """A view of `length` positions along an axis, from `start` by `step`, which may be below 0."""
    # -- solution
    shape, strides = list(a.shape), list(a.strides)
    shape[axis] = length
    strides[axis] *= step
    return Array(a.buffer, shape, strides, a.offset + start * a.strides[axis])
    # -- end


def reshape(a, shape):
    """The same elements in another shape: a view if `a` is contiguous, and otherwise a copy.

    Raise ValueError if the number of elements differs. A size is never -1.
    """
    # -- solution
    if math.prod(shape) != a.size:
        raise ValueError(f"cannot reshape {a.shape} to {shape}")
    if is_contiguous(a):
        return Array(a.buffer, shape, offset=a.offset)
    return Array(a.flat(), shape)
    # -- end


# Stage 3: broadcasting


def broadcast_shape(first, second):
    """The shape that two shapes stretch to. Line them up at the right; a missing size is 1.

    Two sizes fit if they are equal or one is 1. Raise ValueError if they do not.
    """
    # -- solution
    rank = max(len(first), len(second))
    first, second = ((1,) * (rank - len(each)) + tuple(each) for each in (first, second))
    shape = []
    for n, m in zip(first, second, strict=True):
        if n != m and 1 not in (n, m):
            raise ValueError(f"cannot broadcast {first} with {second}")
        shape.append(m if n == 1 else n)
    return tuple(shape)
    # -- end


def expand(a, shape):
    """A view of `a`, stretched to a shape that it fits. Nothing is copied."""
    # -- solution
    strides = [0] * (len(shape) - len(a.shape))
    for size, stride in zip(a.shape, a.strides, strict=True):
        strides.append(0 if size == 1 else stride)
    return Array(a.buffer, shape, strides, a.offset)
    # -- end


def elementwise(function, *arrays):
    """Broadcast any number of Arrays, and call a function like `np.add` on their flat elements."""
    # -- solution
    shape = ()
    for a in arrays:
        shape = broadcast_shape(shape, a.shape)
    return Array(function(*(expand(a, shape).flat() for a in arrays)), shape)
    # -- end


# Stage 4: reductions


def reduce(function, a, axes):
    """Combine along a tuple of axes with `np.add` or `np.maximum`. Those axes stay, with size 1.

    `np.add.reduceat(flat, [0, 3, 6])` sums flat[0:3], flat[3:6] and flat[6:]. With no axes, the
    values stay as they are.
    """
    # -- solution
    kept = [axis for axis in range(len(a.shape)) if axis not in axes]
    run = math.prod(a.shape[axis] for axis in axes)
    flat = permute(a, [*kept, *axes]).flat()
    shape = [1 if axis in axes else size for axis, size in enumerate(a.shape)]
    return Array(function.reduceat(flat, np.arange(0, a.size, run)), shape)
    # -- end


def sum_to(a, shape):
    """Undo a broadcast from `shape`: sum over the axes that it added or stretched."""
    # -- solution
    padded = (1,) * (len(a.shape) - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, size in enumerate(padded) if size != a.shape[axis])
    return reshape(reduce(np.add, a, axes), shape)
    # -- end


def matmul(a, b):
    """(n, k) times (k, m), as a broadcast product of three axes and a sum."""
    # -- solution
    (n, k), m = a.shape, b.shape[1]
    products = elementwise(np.multiply, reshape(a, (n, 1, k)), permute(b, (1, 0)))
    return reshape(reduce(np.add, products, (2,)), (n, m))
    # -- end
