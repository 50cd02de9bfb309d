"""Launching the matmul kernels: choose one, and cut the result into tiles for it."""

import math
from functools import lru_cache
from typing import NamedTuple

from edutensor.plugin import View
from edutensor_opencl.programs import Launcher
from edutensor_opencl.reduce import reduce
from edutensor_opencl.sources import ProgramSource, unsigned
from edutensor_opencl.walks import (
    MAX_RANK,
    PLANS_KEPT,
    Strides,
    contiguous_strides,
    longs,
    make_walk,
    merge_axes,
    slices,
    transposed,
)

_BLOCK = 8
_ENOUGH_TO_BLOCK = 2**18  # results: large tiles pay only if there are enough to fill a GPU
_MAX_TILE_ROWS = 258  # a multiple of the kernel's ROWS
_MAX_TILE_BYTES = 1024  # in one row
_ENOUGH_TO_SUM = 2**14  # multiplications: fewer are not worth compiling another kernel
_WORTH_A_CORE = 500_000  # multiplications

_GPU_SOURCE = ProgramSource(("product.cl", "matmul_gpu.cl"), (("BLOCK", _BLOCK),))
_CPU_SOURCE = ProgramSource(
    ("product.cl", "matmul_cpu.cl"),
    (("MAX_TILE_ROWS", _MAX_TILE_ROWS), ("MAX_TILE_BYTES", _MAX_TILE_BYTES)),
)


class _MatmulPlan(NamedTuple):
    batch: bytes
    product: bytes
    tasks: int


def matmul(launcher: Launcher, out: View, a: View, b: View, method: str = "tuned") -> None:
    """`method` may also be "naive" or "tiled", for a launcher of the GPU form."""
    dtype, (n, m), k = unsigned(out.dtype), out.shape[-2:], a.shape[-1]
    if method == "tuned" and 1 in (n, m):
        matrix, column = (a, b) if m == 1 else (transposed(b), transposed(a))
        if _suits_a_sum(launcher.gpu, matrix):
            _times_vector(launcher, out, matrix, column)
            return
    if launcher.gpu:
        if method == "tuned":
            method = (
                "blocked"
                if min(n, m) >= 64 and math.prod(out.shape) >= _ENOUGH_TO_BLOCK
                else "tiled"
            )
        source, group = _GPU_SOURCE, launcher.program(_GPU_SOURCE, dtype).group
        rows = columns = math.isqrt(group) * (_BLOCK if method == "blocked" else 1)
    else:
        source, group, method = _CPU_SOURCE, 1, "packed"
        rows, columns = _cpu_tile(out.shape, k, max(4, dtype.itemsize), launcher.cores)

    plan = _plan(out.shape, k, out.strides, a.strides, b.strides, rows, columns)
    if plan is None:
        for part_out, part_a, part_b in slices(len(out.shape) - 2, out, a, b):
            matmul(launcher, part_out, part_a, part_b, method)
        return
    views = out.buffer, out.offset, a.buffer, a.offset, b.buffer, b.offset
    arguments = plan.batch, plan.product, *views
    launcher.launch(source, f"matmul_{method}", dtype, plan.tasks * group, *arguments)


def _suits_a_sum(gpu: bool, matrix: View) -> bool:
    """Whether to multiply this matrix by a vector with the kernels that sum."""
    # A CPU that must go down long columns does better to pack them first.
    scattered = not gpu and matrix.strides[-1] != 1 and matrix.shape[-2] > _MAX_TILE_ROWS
    return (
        math.prod(matrix.shape) >= _ENOUGH_TO_SUM
        and matrix.dtype.name in ("float32", "float64")
        and len(matrix.shape) <= MAX_RANK
        and not scattered
    )


def _times_vector(launcher: Launcher, out: View, matrix: View, column: View) -> None:
    """One column of results would leave tiles nearly empty. So sum each row times the vector."""
    rows = column._replace(
        shape=matrix.shape, strides=(*column.strides[:-2], 0, column.strides[-2])
    )
    sums = out._replace(shape=matrix.shape[:-1], strides=contiguous_strides(matrix.shape[:-1]))
    reduce(launcher, "sum", sums, matrix, rows)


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


@lru_cache(PLANS_KEPT)
def _plan(
    shape: tuple[int, ...], k: int, out: Strides, a: Strides, b: Strides, rows: int, columns: int
) -> _MatmulPlan | None:
    axes = merge_axes(shape[:-2], [out[:-2], a[:-2], b[:-2]])
    if len(axes) > MAX_RANK:
        return None
    batch, (n, m) = make_walk(axes, 1), shape[-2:]
    down, across = -(-n // rows), -(-m // columns)
    product = longs(n, k, m, *a[-2:], *b[-2:], rows, columns, down, across)
    return _MatmulPlan(batch.struct, product, batch.runs * down * across)
