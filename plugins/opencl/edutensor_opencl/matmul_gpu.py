"""Launching `cl/matmul_gpu.cl`: choose a kernel, and the size of its tiles."""

import math

from edutensor.plugin import View
from edutensor_opencl.products import launch_tiles
from edutensor_opencl.programs import Launcher
from edutensor_opencl.sources import ProgramSource, unsigned

_BLOCK = 8
_ENOUGH_TO_BLOCK = 2**18  # results: large tiles pay only if there are enough to fill a GPU

_SOURCE = ProgramSource(("product.cl", "matmul_gpu.cl"), (("BLOCK", _BLOCK),))


def matmul(launcher: Launcher, out: View, a: View, b: View, method: str) -> None:
    if method == "tuned":
        is_large = min(out.shape[-2:]) >= 64 and math.prod(out.shape) >= _ENOUGH_TO_BLOCK
        method = "blocked" if is_large else "tiled"
    group = launcher.program(_SOURCE, unsigned(out.dtype)).group
    side = math.isqrt(group) * (_BLOCK if method == "blocked" else 1)
    launch_tiles(launcher, _SOURCE, f"matmul_{method}", (side, side), out, a, b)
