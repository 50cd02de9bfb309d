"""How much arithmetic a kernel does, from its name and the shapes of its operands."""

from collections.abc import Sequence
from math import prod

from edutensor.plugin import REDUCE_OPS


def flops(kernel: str, out: Sequence[int], inputs: Sequence[Sequence[int]]) -> int:
    """A multiply-add counts 2, any other op on an element 1, and moving one nothing."""
    first, second, *_ = *inputs, (), ()
    if kernel == "matmul":
        return 2 * prod(out) * prod(first[-1:])
    if kernel.startswith("conv2d"):
        results = out if kernel == "conv2d" else first
        weight = out if kernel == "conv2d_weight_grad" else second
        return 2 * prod(results) * prod(weight[1:])
    if kernel in (*REDUCE_OPS, "max_pool2d_argmax", "scatter"):
        return prod(first)
    return {"copy": 0, "gather": 0, "add_scaled": 2}.get(kernel, 1) * prod(out)
