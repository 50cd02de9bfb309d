"""Launching the matmuls of the GPU form: choose the size of the tiles, and split the shared axis.

Large tiles do the most arithmetic for each read, but a GPU is only busy if every compute unit has
one. A small result therefore gets small tiles, or several work-groups for each tile.
"""

import math
from functools import lru_cache

from edutensor.plugin import View
from edutensor_opencl.products import launch_tiles
from edutensor_opencl.programs import Launcher
from edutensor_opencl.sources import ProgramSource, unsigned, zero_of
from edutensor_opencl.walks import MAX_GROUP, PLANS_KEPT, longs

_SIMPLE = ProgramSource(("product.cl", "matmul_gpu.cl"))
_BLOCKED = {
    block: ProgramSource(("product.cl", "matmul_blocked.cl"), (("LARGEST_BLOCK", block),))
    for block in (8, 4, 2)
}

_SIDE = math.isqrt(MAX_GROUP)
_DEEPEST_SLAB = 32
_SHORTEST_PART = 8  # times a tile's side: writing the sums of a shorter one costs too large a share
_ENOUGH_FOR_LARGEST = 2**18  # results: fewer get the smaller blocks, which keep subtotals


def matmul(launcher: Launcher, out: View, a: View, b: View, method: str) -> None:
    dtype = unsigned(out.dtype)
    if method != "tuned":
        side = math.isqrt(launcher.program(_SIMPLE, dtype).group)
        launch_tiles(launcher, _SIMPLE, f"matmul_{method}", (side, side), out, a, b)
        return

    k, number = a.shape[-1], zero_of(dtype).dtype
    block, length = _plan(out.shape, k, number.itemsize, launcher.cores)
    source, parts = _BLOCKED[block], -(-k // length)
    side = math.isqrt(launcher.program(source, dtype).group)
    span = side * min(block, side)
    arguments = out, a, b, longs(parts, length, out.offset, math.prod(out.shape))
    if parts == 1:
        launch_tiles(launcher, source, "matmul_blocked", (span, span), *arguments, None)
        return
    with launcher.scratch(number, (parts, *out.shape)) as partial:
        both = *arguments, partial.buffer
        launch_tiles(launcher, source, "matmul_blocked", (span, span), *both, parts=parts)
        launch_tiles(launcher, source, "matmul_add_parts", (side, side), *both)


@lru_cache(PLANS_KEPT)
def _plan(shape: tuple[int, ...], k: int, itemsize: int, units: int) -> tuple[int, int]:
    """The side of a work-item's block of sums, and the length of one part of the shared axis."""
    *batch, n, m = shape

    def tiles(block: int) -> int:
        return math.prod(batch) * -(-n // (_SIDE * block)) * -(-m // (_SIDE * block))

    def most_parts(block: int) -> int:
        return max(1, k // (_SHORTEST_PART * _SIDE * block))

    def suits(block: int) -> bool:
        hangs_over = tiles(block) * block**2 > 1.5 * tiles(2) * 2**2
        return tiles(block) * most_parts(block) >= units and not hangs_over

    # 8 x 8 sums of eight bytes would take too many registers.
    may_be_largest = itemsize <= 4 and math.prod(shape) >= _ENOUGH_FOR_LARGEST
    block = 8 if may_be_largest and suits(8) else 4 if suits(4) else 2
    if tiles(block) >= units:
        return block, k
    at_once = units * 16 // block  # the registers of a unit hold about 2, 4 or 8 groups
    parts = min(most_parts(block), at_once // tiles(block))
    return block, _DEEPEST_SLAB * -(-k // (parts * _DEEPEST_SLAB))
