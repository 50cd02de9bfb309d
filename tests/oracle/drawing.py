"""Draws the arguments of ops: mostly ones that fit together, and now and then ones that don't."""

import math
import random

import numpy as np

from edutensor.plugin import is_float
from tests.oracle.comparing import Data

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int64", "int32", "uint8", "int16", "int8")
DTYPES = (*FLOATS, *INTEGERS, "bool", "bool", "float32", "float64")
OMITTED = type("Omitted", (), {"__repr__": lambda _: "omitted"})()
_POOLS = {
    "ties": (-2, -1, 0, 0, 1, 1, 2, 0.5),
    "extremes": (math.nan, math.inf, -math.inf, 0.0, -0.0, 1, -1, 2.5, -1.5, 3),
}


class Drawing:
    """Every choice comes from one seed, which is several times quicker than a strategy for each."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def one(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def integer(self, low, high):
        return self.random.randint(low, high)

    def flag(self):
        return self.chance(0.5)

    def size(self):
        return self.one(0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5)

    def shape(self, least=0, most=3):
        return tuple(self.size() for _ in range(self.integer(least, most)))

    def dtype(self, among=DTYPES):
        return np.dtype(self.one(*among))

    def values(self, shape, dtype, pools):
        pool, count = self.one(*pools), math.prod(shape)
        if not is_float(dtype):
            low, high = {"b": (0, 1), "u": (0, self.one(3, 255)), "i": (-7, 7)}[dtype.kind]
            flat = [self.integer(low, high) for _ in range(count)]
        elif pool == "distinct":  # eighths, which every float holds exactly
            flat = [n / 8 for n in self.random.sample(range(-count - 20, count + 20), count)]
        else:
            flat = self.random.choices(_POOLS[pool], k=count)
        return np.array(flat, dtype).reshape(shape)

    def tensor(self, shape=None, among=DTYPES, pools=("distinct", "distinct", "ties", "extremes")):
        shape, dtype = self.shape() if shape is None else tuple(shape), self.dtype(among)
        return self.laid_out(self.values(shape, dtype, pools), is_float(dtype) and self.chance(0.8))

    def laid_out(self, values, tracked=False):
        lying = self.one(
            "contiguous", "contiguous", "transposed", "gapped", "reversed", "broadcast"
        )
        if lying == "broadcast" and values.ndim and len(values):
            return Data(np.broadcast_to(values[:1], values.shape), lying, tracked)
        return Data(values, "contiguous" if lying == "broadcast" else lying, tracked)

    def castable(self, dtype, shape=None):
        """A tensor whose cast to a dtype is defined. PyTorch leaves NaN as an integer to C."""
        if is_float(dtype):
            return self.tensor(shape)
        x = self.tensor(shape, pools=("distinct", "ties"))
        return Data(np.array(abs(x.values)) if dtype == "uint8" else x.values, x.lying)

    def floats(self, shape=None, **settings):
        """Floats, but for a few that an op which needs floats has to refuse."""
        return self.tensor(shape, DTYPES if self.chance(0.1) else FLOATS, **settings)

    def mask(self, shape):
        return self.tensor(shape, ["bool"])

    def indices(self, shape, size, least=0):
        high = size if self.chance(0.05) else size - 1
        flat = [self.integer(min(least, high), high) for _ in range(math.prod(shape))]
        return self.laid_out(np.array(flat, self.one("int64", "int64", "int32")).reshape(shape))

    def stretchable(self, shape):
        """A shape that broadcasts to `shape`, as a rule."""
        if self.chance(0.04):
            return self.shape()
        kept = shape[self.integer(0, len(shape)) :] if self.flag() else shape
        return tuple(1 if self.chance(0.2) else n for n in kept)

    def number(self):
        return self.one(0, 1, 2, -1, -3, 3, 300, True, False, 0.0, 0.5, -0.5, 2.0, -1.5, 1e6,
                        math.inf, -math.inf, math.nan)  # fmt: skip

    def operand(self, shape):
        return self.number() if self.chance(0.3) else self.tensor(self.stretchable(shape))

    def dim(self, ndim):
        reach = max(ndim, 1) + self.chance(0.05)
        return self.integer(-reach, reach - 1)

    def dims(self, ndim):
        """One dim, or several."""
        if self.flag():
            return self.dim(ndim)
        axes = self.random.sample(range(ndim), self.integer(0, ndim))
        axes = [self.dim(ndim)] if self.chance(0.1) else axes
        return self.one(tuple, list)(axis - ndim * (axis >= 0 and self.flag()) for axis in axes)

    def optional(self, **arguments):
        """The first few of some optional arguments, of which one may be left out."""
        given = list(arguments.items())[: self.integer(0, len(arguments) + 1)]
        return {name: OMITTED if self.chance(0.1) else value for name, value in given}
