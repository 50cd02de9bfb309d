"""Launching the matmuls of the GPU form: choose the size of the tiles, and split the shared axis.

Large tiles do the most arithmetic for each read, but a GPU is only busy if every compute unit has
one. A small result therefore gets small tiles, or several work-groups for each tile.
"""

import math
from functools import lru_cache

from edutensor.plugin import View
from edutensor_opencl.products import Epilogue, launch_tiles
from edutensor_opencl.programs import Launcher
from edutensor_opencl.sources import ProgramSource, unsigned, zero_of
from edutensor_opencl.walks import MAX_GROUP, PLANS_KEPT, longs

_SIMPLE = ProgramSource(("product.cl", "matmul_gpu.cl"))
# For each multiplication, with each side of a block, as counted in the code for NVIDIA's GPUs.
_INSTRUCTIONS = {8: 1.14, 4: 1.34, 2: 2.0}
_BLOCKED = {
    block: ProgramSource(("product.cl", "matmul_blocked.cl"), (("LARGEST_BLOCK", block),))
    for block in _INSTRUCTIONS
}

_SIDE = math.isqrt(MAX_GROUP)
_DEEPEST_SLAB = 32
_SHORTEST_PART = 8  # times a tile's side: writing the sums of a shorter one costs too large a share
_ENOUGH_FOR_LARGEST = 2**18  # results: fewer get the smaller blocks, which keep subtotals


def matmul(launcher: Launcher, out: View, a: View, b: View, method: str, then: Epilogue) -> None:
    dtype = unsigned(out.dtype)
    if method != "tuned":
        source = then.added_to(_SIMPLE)
        side = math.isqrt(launcher.program(source, dtype).group)
        launch_tiles(launcher, source, f"matmul_{method}", (side, side), out, a, b, *then.arguments)
        return

    k, number = a.shape[-1], zero_of(dtype).dtype
    block, length = _plan(out.shape, k, number.itemsize, launcher.cores)
    source, parts = then.added_to(_BLOCKED[block]), -(-k // length)
    side = math.isqrt(launcher.program(source, dtype).group)
    span = side * min(block, side)
    rest = *then.arguments, longs(parts, length, out.offset, math.prod(out.shape))
    if parts == 1:
        launch_tiles(launcher, source, "matmul_blocked", (span, span), out, a, b, *rest, None)
        return
    with launcher.scratch(number, (parts, *out.shape)) as partial:
        rest = *rest, partial.buffer
        launch_tiles(
            launcher, source, "matmul_blocked", (span, span), out, a, b, *rest, parts=parts
        )
        launch_tiles(launcher, source, "matmul_add_parts", (side, side), out, a, b, *rest)


@lru_cache(PLANS_KEPT)
def _plan(shape: tuple[int, ...], k: int, itemsize: int, units: int) -> tuple[int, int]:
    """The side of a work-item's block of sums, and the length of one part of the shared axis."""
    *batch, n, m = shape

    def estimate(block: int) -> tuple[float, int, int]:
        span = _SIDE * block
        tiles, length = math.prod(batch) * -(-n // span) * -(-m // span), k
        if tiles < units:
            at_once = units * 16 // block  # a unit has room for more groups if they are small
            parts = max(1, min(at_once // tiles, k // (_SHORTEST_PART * span)))
            length = _DEEPEST_SLAB * -(-k // (parts * _DEEPEST_SLAB))
        rounds = -(-tiles * -(-k // length) // units)  # the busiest unit decides
        return rounds * block**2 * min(k, length) * _INSTRUCTIONS[block], block, length

    # 8 x 8 sums of eight bytes would take too many registers.
    may_be_largest = itemsize <= 4 and math.prod(shape) >= _ENOUGH_FOR_LARGEST
    return min(estimate(block) for block in _BLOCKED if block < 8 or may_be_largest)[1:]
