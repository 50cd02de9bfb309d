"""Chooses the kernels for a matrix product: those that sum, or the tiled ones of either form."""

import math

from edutensor.plugin import View
from edutensor_opencl import matmul_cpu, matmul_gpu
from edutensor_opencl.products import STORE, Epilogue
from edutensor_opencl.programs import Launcher
from edutensor_opencl.reduce import reduce
from edutensor_opencl.walks import MAX_RANK, contiguous_strides, transposed

_ENOUGH_TO_SUM = 2**14  # multiplications: fewer are not worth compiling another kernel
_FEW_RESULTS = 64


def matmul(
    launcher: Launcher, out: View, a: View, b: View, method: str = "tuned", then: Epilogue = STORE
) -> None:
    """`method` may also be "naive" or "tiled", for a launcher of the GPU form."""
    if method == "tuned" and is_by_sums(launcher.gpu, a, b):
        _times_vector(launcher, out, *_vector_last(a, b))
    elif launcher.gpu:
        matmul_gpu.matmul(launcher, out, a, b, method, then)
    else:
        matmul_cpu.matmul(launcher, out, a, b, then)


def is_by_sums(gpu: bool, a: View, b: View) -> bool:
    """Whether this is a matrix times a vector that is best left to the kernels that sum."""
    if a.shape[-2] > 1 and b.shape[-1] > 1:
        return False
    matrix, _ = _vector_last(a, b)
    size = math.prod(matrix.shape)
    # A CPU has kernels of its own for a large matrix, but they give each result to one core.
    is_small = size < matmul_cpu.WORTH_A_KERNEL and matrix.strides[-1] == 1
    return (
        size >= _ENOUGH_TO_SUM
        and matrix.dtype.name in ("float32", "float64")
        and len(matrix.shape) <= MAX_RANK
        and (gpu or is_small or size // matrix.shape[-1] < _FEW_RESULTS)
    )


def _vector_last(a: View, b: View) -> tuple[View, View]:
    return (a, b) if b.shape[-1] == 1 else (transposed(b), transposed(a))


def _times_vector(launcher: Launcher, out: View, matrix: View, column: View) -> None:
    """One column of results would leave tiles nearly empty. So sum each row times the vector."""
    rows = column._replace(
        shape=matrix.shape, strides=(*column.strides[:-2], 0, column.strides[-2])
    )
    sums = out._replace(shape=matrix.shape[:-1], strides=contiguous_strides(matrix.shape[:-1]))
    reduce(launcher, "sum", sums, matrix, rows)
