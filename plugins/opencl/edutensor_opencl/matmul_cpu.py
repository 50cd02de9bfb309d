"""Launching `cl/matmul_cpu.cl`: cut the result into tiles that suit the caches and the cores."""

import math
from functools import lru_cache

from edutensor.plugin import View
from edutensor_opencl.products import launch_tiles
from edutensor_opencl.programs import Launcher
from edutensor_opencl.sources import ProgramSource
from edutensor_opencl.walks import PLANS_KEPT

_MAX_TILE_ROWS = 258  # a multiple of the kernel's ROWS
_MAX_TILE_BYTES = 1024  # in one row
_WORTH_A_CORE = 500_000  # multiplications

_SOURCE = ProgramSource(
    ("product.cl", "matmul_cpu.cl"),
    (("MAX_TILE_ROWS", _MAX_TILE_ROWS), ("MAX_TILE_BYTES", _MAX_TILE_BYTES)),
)


def matmul(launcher: Launcher, out: View, a: View, b: View) -> None:
    tile = _cpu_tile(out.shape, a.shape[-1], max(4, out.dtype.itemsize), launcher.cores)
    launch_tiles(launcher, _SOURCE, "matmul_packed", tile, out, a, b)


@lru_cache(PLANS_KEPT)
def _cpu_tile(shape: tuple[int, ...], k: int, itemsize: int, cores: int) -> tuple[int, int]:
    """Tiles as large as fit the cache, of even size, and enough of them for all the cores."""
    *batch, n, m = shape
    down, across = -(-n // _MAX_TILE_ROWS), -(-m * itemsize // _MAX_TILE_BYTES)
    wanted = min(cores, math.prod(shape) * k // _WORTH_A_CORE)
    while math.prod(batch) * down * across < wanted:
        if n / down > m / across:
            down += 1
        else:
            across += 1
    return 6 * -(-n // (6 * down)), 16 * -(-m // (16 * across))
