"""The contract's kernels. Each is handed to the module that launches it, in the chosen form."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from edutensor.plugin import EXTRA_TERMS, Allocator, Formula, Kernels, Operand, View, Window
from edutensor_opencl import fusing, indexing, windows
from edutensor_opencl.choice import chosen, default_form
from edutensor_opencl.commands import OpenCLQueue
from edutensor_opencl.driver import describe
from edutensor_opencl.elementwise import elementwise
from edutensor_opencl.fused_text import FusedText
from edutensor_opencl.matmul import matmul
from edutensor_opencl.programs import Launcher, bound
from edutensor_opencl.reduce import reduce


class OpenCLKernels(Kernels):
    """The five kernels and all the fast ones. Derive from this class to replace one of them.

    `queue` and `allocator` are those of a backend from `make_backends`; the allocator supplies
    scratch memory.
    """

    extra_dtypes = ("int8", "int16", "bfloat16")
    extra_terms = tuple(EXTRA_TERMS)

    def __init__(self, queue: OpenCLQueue, allocator: Allocator) -> None:
        self.form = default_form(describe(queue.device).kind)
        self._launchers = {f: Launcher(queue, allocator, gpu=f == "gpu") for f in ("cpu", "gpu")}

    def _launcher(self, method: str = "tuned") -> Launcher:
        """The other methods of matmul exist only in the GPU form."""
        return self._launchers[(chosen.get().form or self.form) if method == "tuned" else "gpu"]

    def elementwise(self, op: str, out: View, *inputs: Operand) -> None:
        elementwise(self._launcher(), op, out, *inputs)

    def fused(self, formula: Formula, outs: Sequence[View], inputs: Sequence[Operand]) -> None:
        """Generate a kernel for a run of ops, and launch it."""
        method = chosen.get().matmul if formula.terms[0].op == "matmul" else "tuned"
        fusing.fused(self._launcher(method), formula, outs, inputs, method)

    def fused_source(
        self, formula: Formula, outs: Sequence[View], inputs: Sequence[Operand]
    ) -> str:
        """The OpenCL C that `fused` compiles."""
        return str(FusedText(formula, outs, inputs))

    def bind(self, kernel: str, *arguments: Any) -> Callable[[], None]:
        """Work out a kernel's launches once, and give a function that only queues them."""
        return bound(self._launchers.values(), partial(getattr(self, kernel), *arguments))

    def reduce(self, op: str, out: View, x: View) -> None:
        reduce(self._launcher(), op, out, x)

    def matmul(self, out: View, a: View, b: View) -> None:
        method = chosen.get().matmul
        matmul(self._launcher(method), out, a, b, method)

    def gather(self, out: View, source: View, index: View) -> None:
        indexing.gather(self._launcher(), out, source, index)

    def scatter(self, out: View, index: View, values: View, add: bool) -> None:
        indexing.scatter(self._launcher(), out, index, values, add)

    def conv2d(self, out: View, images: View, weight: View, window: Window) -> None:
        """Copy the windows into columns, and multiply."""
        windows.conv2d(self._launcher(), out, images, weight, window)

    def conv2d_input_grad(self, out: View, grad: View, weight: View, window: Window) -> None:
        """The gradient of `conv2d` for its images."""
        windows.conv2d_input_grad(self._launcher(), out, grad, weight, window)

    def conv2d_weight_grad(self, out: View, grad: View, images: View, window: Window) -> None:
        """The gradient of `conv2d` for its weight."""
        windows.conv2d_weight_grad(self._launcher(), out, grad, images, window)

    def max_pool2d_argmax(self, out: View, images: View, window: Window) -> None:
        """Find the place of each window's largest value."""
        windows.max_pool2d_argmax(self._launcher(), out, images, window)

    def relu_grad(self, out: View, grad: View, x: View) -> None:
        """Compare and choose in one launch."""
        elementwise(self._launcher(), "relu_grad", out, grad, x)

    def add_scaled(self, out: View, a: View, b: View, alpha: float) -> None:
        """Multiply and add in one launch."""
        with np.errstate(over="ignore"):  # too large a factor is infinite, as an element would be
            factor = np.float32(alpha)
        elementwise(self._launcher(), "add_scaled", out, a, b, alpha=factor)
