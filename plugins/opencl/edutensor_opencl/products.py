"""The host's side of `cl/product.cl`: the arguments that every matmul kernel takes."""

from functools import lru_cache
from typing import Any, NamedTuple

from edutensor.plugin import View
from edutensor_opencl.programs import Launcher
from edutensor_opencl.sources import ProgramSource, unsigned
from edutensor_opencl.walks import (
    MAX_RANK,
    PLANS_KEPT,
    Strides,
    longs,
    make_walk,
    merge_axes,
    slices,
)


class Epilogue(NamedTuple):
    """Generated code that takes each finished element of a product, and that code's arguments."""

    text: str
    arguments: tuple[Any, ...]

    def added_to(self, source: ProgramSource) -> ProgramSource:
        if not self.text:
            return source
        return source._replace(files=("fused.cl", *source.files), generated=self.text)


STORE = Epilogue("", ())


class _MatmulPlan(NamedTuple):
    batch: bytes
    product: bytes
    tasks: int


def launch_tiles(
    launcher: Launcher,
    source: ProgramSource,
    kernel: str,
    tile: tuple[int, int],
    out: View,
    a: View,
    b: View,
    *rest: Any,
    parts: int = 1,
) -> None:
    """Launch `parts` work-groups for each tile of the result. `rest` follows MATRICES."""
    plan = _plan(out.shape, a.shape[-1], out.strides, a.strides, b.strides, *tile)
    if plan is None:
        for some in slices(len(out.shape) - 2, out, a, b):
            launch_tiles(launcher, source, kernel, tile, *some, *rest, parts=parts)
        return
    dtype = unsigned(out.dtype)
    views = out.buffer, out.offset, a.buffer, a.offset, b.buffer, b.offset
    work_items = plan.tasks * parts * launcher.program(source, dtype).group
    launcher.launch(source, kernel, dtype, work_items, plan.batch, plan.product, *views, *rest)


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
