"""The five kernels, each in the three steps of a real one: load, compute, store.

A kernel also counts its arithmetic and the bytes that it moves, which the cost model turns into
time. A 16-bit float is widened as it is loaded and rounded as it is stored.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edutensor.plugin import (
    DeviceError,
    Formula,
    Kernels,
    Operand,
    View,
    is_float,
    is_half,
    watched,
)
from edutensor_sim.arena import Block
from edutensor_sim.clock import SimQueue

Values = NDArray[Any]


def _erf(x: Values) -> Values:
    return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "copy": lambda x: x,
    "negative": operator.neg,
    "abs": abs,
    "floor": np.floor,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "erf": _erf,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": np.floor_divide,
    "remainder": np.remainder,
    "pow": np.power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    **{op: getattr(np, op) for op in ("logical_and", "logical_or", "logical_xor")},
    "where": np.where,
}
_EXTRA_TERMS: dict[str, Callable[..., Any]] = {
    "sum": lambda x: np.add.reduce(x, -1, np.float64, keepdims=True),
    "max": lambda x: x.max(-1, keepdims=True),
    "min": lambda x: x.min(-1, keepdims=True),
    "matmul": operator.matmul,
}


def _truncate(x: Values) -> Values:
    """Floats as int64: without the fraction, saturated, and 0 for NaN."""
    x = x.astype(np.float64)
    limits = np.iinfo(np.int64)
    inside = np.where(abs(x) < 2.0**63, x, 0).astype(np.int64)
    return np.select([x >= 2.0**63, x <= -(2.0**63)], [limits.max, limits.min], inside)


def _traffic(view: View) -> int:
    """Bytes that a kernel moves for a view. A stretched axis is read once."""
    sizes = (size for size, stride in zip(view.shape, view.strides, strict=True) if stride)
    return math.prod(sizes) * view.dtype.itemsize


class _Memory:
    """What a running kernel sees of its device's memory."""

    def __init__(self, out: View) -> None:
        if not isinstance(out.buffer, Block):
            raise DeviceError(
                f"A simulated device computes on Blocks, but it got a {type(out.buffer).__name__}."
                " Let your allocator hand out the blocks of an Arena."
            )
        self.arena = out.buffer.arena

    def _elements(self, view: View) -> Values:
        size = view.dtype.itemsize
        strides = [stride * size for stride in view.strides]
        memory = self.arena._bytes(view.buffer)
        return np.ndarray(view.shape, view.dtype, memory, view.offset * size, strides)

    def load(self, view: View) -> Values:
        elements = self._elements(view)
        return elements.astype(np.float32) if is_half(view.dtype) else elements

    def store(self, view: View, values: Any) -> None:
        values = np.float32(values) if view.dtype.kind == "V" else values  # bfloat16
        np.copyto(self._elements(view), values, casting="unsafe")


class SimKernels(Kernels):
    """None of the fast kernels, so that a recording shows what every composite is made of."""

    extra_dtypes = ("int8", "int16", "bfloat16")
    extra_terms = tuple(_EXTRA_TERMS)

    def __init__(self, queue: SimQueue) -> None:
        self.queue = queue

    @contextmanager
    def _launch(self, name: str, operations: int, *views: View) -> Iterator[_Memory]:
        """Run a kernel, and charge for its operations and for moving all of `views`."""
        memory = _Memory(views[0])
        with memory.arena._lock, np.errstate(all="ignore"):
            yield memory
        if watched():
            seconds = self.queue.costs.kernel(operations, sum(map(_traffic, views)))
            self.queue.submit(name, seconds, max(view.buffer._arrival for view in views))

    def elementwise(self, op: str, out: View, *inputs: Operand) -> None:
        views = [x for x in inputs if isinstance(x, View)]
        with self._launch(op, math.prod(out.shape), out, *views) as memory:
            result = _FUNCTIONS[op](*(memory.load(x) if isinstance(x, View) else x for x in inputs))
            if op == "copy" and result.dtype.kind == "f" and out.dtype.kind in "iu":
                result = _truncate(result)
            memory.store(out, result)

    def fused(self, formula: Formula, outs: Sequence[View], inputs: Sequence[Operand]) -> None:
        """One launch, which moves only its inputs and outputs: the terms stay in registers."""
        views, shape = [x for x in inputs if isinstance(x, View)], outs[0].shape
        each = sum(2 * views[0].shape[-1] if op == "matmul" else 1 for op, _ in formula.terms)
        with self._launch("fused", each * math.prod(shape), *outs, *views) as memory:
            loaded = (memory.load(x).copy() if isinstance(x, View) else x for x in inputs)
            values = {f"x{n}": x for n, x in enumerate(loaded)}
            for n, (op, operands) in enumerate(formula.terms):
                operate = _EXTRA_TERMS.get(op) or _FUNCTIONS[op.replace("bitwise", "logical")]
                result = np.float32(operate(*(values[name] for name in operands)))
                values[f"t{n}"] = np.broadcast_to(result, shape)
            for out, name in zip(outs, formula.results, strict=True):
                memory.store(out, values[name])

    def reduce(self, op: str, out: View, x: View) -> None:
        with self._launch(op, math.prod(x.shape), out, x) as memory:
            rows = memory.load(x).reshape(*out.shape, -1)
            if op == "sum":
                total = np.float64 if is_float(x.dtype) else np.int64
                memory.store(out, np.add.reduce(rows, -1, total))
            else:
                memory.store(out, getattr(np, op)(rows, -1))

    def matmul(self, out: View, a: View, b: View) -> None:
        with self._launch("matmul", 2 * math.prod(out.shape) * a.shape[-1], out, a, b) as memory:
            memory.store(out, memory.load(a) @ memory.load(b))

    def gather(self, out: View, source: View, index: View) -> None:
        # It reads as many elements as it writes, however large the source is.
        with self._launch("gather", math.prod(out.shape), out, out, index) as memory:
            memory.store(out, np.take_along_axis(memory.load(source), memory.load(index), -1))

    def scatter(self, out: View, index: View, values: View, add: bool) -> None:
        count = math.prod(values.shape)
        with self._launch("scatter", count, values, values, index) as memory:
            result = memory.load(out).flatten()
            row_starts = np.arange(0, result.size, out.shape[-1]).reshape(*out.shape[:-1], 1)
            places = (row_starts + memory.load(index)).ravel()
            updates = memory.load(values).ravel()
            if add:
                np.add.at(result, places, updates)
            else:  # looking from the end, the first visit to a place is the one that wins
                places, firsts = np.unique(places[::-1], return_index=True)
                result[places] = updates[::-1][firsts]
            memory.store(out, result.reshape(out.shape))
