"""Launching matmul on a CPU: suit the sums to its registers, and the tiles to its caches."""

import math
from functools import cache, lru_cache

from edutensor.plugin import View
from edutensor_opencl.products import Epilogue, launch_tiles
from edutensor_opencl.programs import Launcher
from edutensor_opencl.sources import ProgramSource
from edutensor_opencl.walks import PLANS_KEPT, transposed

_MAX_TILE_ROWS = 258  # a multiple of the kernel's ROWS
_MAX_TILE_BYTES = 1024  # in one row
_MAX_ROW_TILE = 2048  # columns in the tile of a single row
_WORTH_A_CORE = 500_000  # multiplications
WORTH_A_KERNEL = 2**19  # multiplications: fewer are not worth compiling another program

_MATVEC = ProgramSource(("product.cl", "matvec_cpu.cl"), (("TILE_COLUMNS", _MAX_ROW_TILE),))


def matmul(launcher: Launcher, out: View, a: View, b: View, then: Epilogue) -> None:
    if out.shape[-1] == 1:
        out, a, b = transposed(out), transposed(b), transposed(a)
    *batch, n, m = out.shape
    work = math.prod(b.shape)
    if n == 1 and a.strides[-1] == 1 and 1 in b.strides[-2:] and work >= WORTH_A_KERNEL:
        # Reading a number from memory takes as long as several multiplications.
        wanted = min(launcher.cores, 1 + 8 * work // _WORTH_A_CORE)
        _, across = _cut(math.prod(batch), (1, m), (1, -(-m // _MAX_ROW_TILE)), wanted)
        kernel = "matvec_by_columns" if b.strides[-2] == 1 else "matvec_by_rows"
        source, tile = _MATVEC, (1, _whole(16, m, across))
    else:
        itemsize = max(4, out.dtype.itemsize)
        source, kernel = packed_source(itemsize, launcher.vector_bytes), "matmul_packed"
        tile = _tile(out.shape, a.shape[-1], itemsize, launcher.cores)
    launch_tiles(launcher, then.added_to(source), kernel, tile, out, a, b, *then.arguments)


@cache
def packed_source(itemsize: int, vector_bytes: int) -> ProgramSource:
    """Twelve registers of sums keep both multipliers of a core busy, and leave room for loads.

    Registers of 16 bytes get the same block as those of 32: Arm has twice as many of them.
    """
    vectors = 12 * min(64, max(32, vector_bytes)) // (16 * itemsize)
    rows = min(6, vectors)
    block = ("ROWS", rows), ("ABREAST", vectors // rows)
    limits = ("MAX_TILE_ROWS", _MAX_TILE_ROWS), ("MAX_TILE_BYTES", _MAX_TILE_BYTES)
    return ProgramSource(("product.cl", "matmul_cpu.cl"), (*block, *limits))


@lru_cache(PLANS_KEPT)
def _tile(shape: tuple[int, ...], k: int, itemsize: int, cores: int) -> tuple[int, int]:
    """Tiles of even size, as large as fit the cache."""
    *batch, n, m = shape
    fewest = -(-n // _MAX_TILE_ROWS), -(-m * itemsize // _MAX_TILE_BYTES)
    wanted = min(cores, math.prod(shape) * k // _WORTH_A_CORE)
    down, across = _cut(math.prod(batch), (n, m), fewest, wanted)
    return _whole(6, n, down), _whole(16, m, across)


def _cut(
    count: int, shape: tuple[int, int], fewest: tuple[int, int], cores: int
) -> tuple[int, int]:
    """Into how many parts to cut `count` matrices each way, so that the cores finish together."""
    (n, m), (down, across) = shape, fewest
    while cores and (tasks := count * down * across) < 0.85 * cores * -(-tasks // cores):
        if n / down > max(1, m / across):
            down += 1
        else:
            across += 1
    return down, across


def _whole(unit: int, size: int, parts: int) -> int:
    """The size of a part, in whole units."""
    return unit * -(-size // (unit * parts))
