"""The contract's kernels. Each looks up the plan for its views' layout, and queues its launches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, Literal, get_args

import numpy as np

from edutensor.plugin import Allocator, Formula, Kernels, Operand, View
from edutensor_webgpu import elementwise, indexing
from edutensor_webgpu.commands import WebGPUQueue
from edutensor_webgpu.launches import Launch, Number, Scratch
from edutensor_webgpu.matmul import matmul
from edutensor_webgpu.reduce import reduce
from edutensor_webgpu.shaders import read

Matmul = Literal["naive", "tiled", "tuned"]
Planner = Callable[..., Iterator[Launch]]

_matmul: ContextVar[Matmul] = ContextVar("edutensor_webgpu.matmul", default="tuned")
_bound: ContextVar[list[Callable[[], None]] | None] = ContextVar("bound", default=None)


@contextmanager
def use_kernels(*, matmul: Matmul) -> Iterator[None]:
    """Inside the block, this thread multiplies with the "naive", "tiled" or "tuned" kernel."""
    if matmul not in get_args(Matmul):
        raise ValueError(f"matmul must be one of {get_args(Matmul)}, and it is {matmul!r}.")
    token = _matmul.set(matmul)
    try:
        yield
    finally:
        _matmul.reset(token)


@lru_cache(4096)
def _plan(planner: Planner, *arguments: Any) -> tuple[list[Launch], set[Scratch]]:
    # Views arrive as plain tuples, which are quicker to make.
    launches = list(planner(*(View(*x) if type(x) is tuple else x for x in arguments)))
    return launches, {x for each in launches for x in each.buffers if isinstance(x, Scratch)}


class WebGPUKernels(Kernels):
    """Derive from this class to replace a kernel. `allocator` supplies scratch memory."""

    extra_dtypes = ("int8", "int16", "bfloat16")

    def __init__(self, queue: WebGPUQueue, allocator: Allocator) -> None:
        self._queue, self._allocator = queue, allocator

    def elementwise(self, op: str, out: View, *inputs: Operand) -> None:
        self._call(elementwise.elementwise, [op], out, *inputs)

    def reduce(self, op: str, out: View, x: View) -> None:
        self._call(reduce, [op], out, x)

    def matmul(self, out: View, a: View, b: View) -> None:
        self._call(matmul, [_matmul.get()], out, a, b)

    def gather(self, out: View, source: View, index: View) -> None:
        self._call(indexing.gather, [], out, source, index)

    def scatter(self, out: View, index: View, values: View, add: bool) -> None:
        self._call(indexing.scatter, [bool(add)], out, index, values)

    def relu_grad(self, out: View, grad: View, x: View) -> None:
        """Compare and choose in one launch."""
        settings = ["relu_grad", elementwise.RELU_GRAD]
        self._call(elementwise.one_pass, settings, out, grad, x, np.float32(0))

    def add_scaled(self, out: View, a: View, b: View, alpha: float) -> None:
        """Multiply and add in one launch."""
        with np.errstate(over="ignore"):  # a factor beyond float32 is infinite
            factor = np.float32(alpha)
        self._call(elementwise.one_pass, ["add_scaled", elementwise.ADD_SCALED], out, a, b, factor)

    def fused(self, formula: Formula, outs: Sequence[View], inputs: Sequence[Operand]) -> None:
        """Generate a shader for a run of elementwise ops, and launch it."""
        self._call(elementwise.fused, [self._queue.adapter.most_buffers, formula], *outs, *inputs)

    def fused_source(
        self, formula: Formula, outs: Sequence[View], inputs: Sequence[Operand]
    ) -> str:
        """The WGSL that `fused` compiles, without the functions that it calls."""
        return f"{elementwise.compute_text(formula, [*outs, *inputs])}\n{read('elementwise')}"

    def bind(self, kernel: str, *arguments: Any) -> Callable[[], None]:
        """Look up a kernel's plan once, and give a function that only queues it."""
        calls: list[Callable[[], None]] = []
        token = _bound.set(calls)
        try:
            getattr(self, kernel)(*arguments)
        finally:
            _bound.reset(token)
        (call,) = calls
        return call

    def _call(self, planner: Planner, settings: list[Any], *operands: Operand) -> None:
        slots: dict[Any, int] = {}
        layouts = [
            (slots.setdefault(x.buffer, len(slots)), *x[1:])
            if isinstance(x, View)
            else Number.of(x)
            for x in operands
        ]
        call = partial(self._run, *_plan(planner, *settings, *layouts), dict(enumerate(slots)))
        if (calls := _bound.get()) is None:
            call()
        else:
            calls.append(call)

    def _run(self, launches: list[Launch], scratch: set[Scratch], given: dict[Any, Any]) -> None:
        buffers = dict(given)
        try:
            for each in scratch:
                buffers[each] = self._allocator.allocate(each.nbytes)
            for launch in launches:
                self._queue.launch(launch, tuple([buffers[slot] for slot in launch.buffers]))
        finally:
            for each in scratch & buffers.keys():  # the queue runs in order, so it can be reused
                self._allocator.free(buffers[each])
