"""For each kernel: how it is launched on inputs of some size, what it must give, and its budget."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edutensor.viz.captions.numerals import listed

GROUP, TILE, BINS, TAPS, DIM = 16, 8, 4, 5, 4


class Job(NamedTuple):
    """One launch. `wanted` is how many work-items have work, and is rounded up to whole groups."""

    expected: Any
    wanted: tuple[int, ...]
    group: tuple[int, ...]
    inputs: tuple[Any, ...]
    reads: int
    """The budget of global reads."""
    local_reads: int | None = None  # by one work-item, from one barrier to the next
    is_shared: bool = False  # whether reads must be coalesced, and spread over the work-items
    held: int | None = None  # the most numbers in the arrays of one group

    @property
    def launched(self) -> tuple[int, ...]:
        return tuple(-(-n // size) * size for n, size in zip(self.wanted, self.group, strict=True))


def _by_rows(expected: Any, x: Any, is_shared: bool = False) -> Job:
    """One group for each row of a matrix, which reads each element once."""
    return Job(expected, (len(x) * GROUP,), (GROUP,), (x, x.shape[1]), x.size, 8, is_shared)


def square(x: Any) -> Job:
    return Job(x * x, x.shape, (8,), (x,), x.size)


def add_scaled(a: Any, b: Any, alpha: float = -0.5) -> Job:
    return Job(a + np.float32(alpha) * b, (a.size,), (8,), (a, b, alpha, a.size), 2 * a.size)


def relu_grad(grad: Any, x: Any) -> Job:
    return Job(np.where(x > 0, grad, 0), (16,), (8,), (grad, x, x.size), 2 * x.size, is_shared=True)


def add_bias(x: Any, bias: Any) -> Job:
    return Job(x + bias, x.shape[::-1], (4, 4), (x, bias, *x.shape), 2 * x.size)


def compact(x: Any, rows: int, columns: int, offset: int, down: int, across: int) -> Job:
    expected = np.ndarray((rows, columns), np.float32, x, 4 * offset, (4 * down, 4 * across))
    inputs = x, rows, columns, offset, down, across
    return Job(expected, (expected.size,), (8,), inputs, expected.size)


def smooth(x: Any) -> Job:
    return Job(np.convolve(x, [1, 1, 1], "same"), (GROUP,), (GROUP,), (x, x.size), x.size)


def group_sums(x: Any) -> Job:
    sums = np.add.reduceat(x, range(0, x.size, GROUP))
    return Job(sums, x.shape, (GROUP,), (x, x.size), x.size, 8)


def dot_product(a: Any, b: Any) -> Job:
    return Job(np.array([a @ b]), (GROUP,), (GROUP,), (a, b, a.size), 2 * a.size, 8, True)


def row_sums(x: Any) -> Job:
    return _by_rows(x.sum(1), x, is_shared=True)


def prefix_sum(x: Any) -> Job:
    return Job(x.cumsum(), (GROUP,), (GROUP,), (x, x.size), x.size, 8)


def histogram(labels: Any) -> Job:
    labels, n = (abs(labels) * 8 % BINS).astype(np.int32), labels.size
    counts = np.bincount(labels, minlength=BINS).astype(np.int32)
    return Job(counts, (n,), (32,), (labels, n), n + BINS * -(-n // 32))


def transpose(x: Any) -> Job:
    return Job(x.T, x.shape[::-1], (TILE, TILE), (x, *x.shape), x.size, is_shared=True)


def softmax(x: Any) -> Job:
    if len(x) == GROUP:  # Each column in turn is so far ahead that only the true maximum serves.
        x = x + 200 * np.eye(GROUP, dtype=np.float32)
    else:
        x = x + np.array([0, 998, -998], np.float32)[: len(x), None]
    weights = np.exp(x - x.max(1, keepdims=True))
    return _by_rows(weights / weights.sum(1, keepdims=True), x)


def conv1d(x: Any, w: Any) -> Job:
    out = np.correlate(x, w)
    budget = -(-out.size // GROUP) * (GROUP + 2 * TAPS - 1)
    return Job(out, out.shape, (GROUP,), (x, w, x.size), budget)


def _tiles(out: Any) -> int:
    return math.prod(-(-n // TILE) for n in out.shape)


def conv2d(x: Any, w: Any) -> Job:
    out = np.tensordot(sliding_window_view(x, (3, 3)), w)
    budget = _tiles(out) * ((TILE + 2) ** 2 + 9)
    return Job(out, out.shape[::-1], (TILE, TILE), (x, w, *x.shape), budget)


def row_argmax(x: Any) -> Job:
    x = np.floor(x) - 3  # with ties, and nothing above 0
    x[8:] *= 1e30  # below any number that a spare work-item might store in place of -INFINITY
    return _by_rows(np.float32(x.argmax(1)), x)


def layer_norm(x: Any) -> Job:
    # Near 1000 the mean of the squares loses its digits. Near 0 the 1e-5 matters.
    x = x + 1000 if x.shape[1] > 4 else x / 512
    wide = np.float64(x)
    out = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    return _by_rows(out, x)


def matmul(a: Any, b: Any) -> Job:
    out, (n, k), m = a @ b, a.shape, b.shape[1]
    return Job(out, (m, n), (TILE, TILE), (a, b, n, k, m), _tiles(out) * 2 * TILE * k)


def attention(q: Any, k: Any, v: Any) -> Job:
    n, m = len(q), len(k)
    if m > 32:  # Some rows' scores rise by hundreds along the keys, and some are all below -200.
        q = np.column_stack([q[:, 1:], np.resize([0, 64, -64], n)]).astype(np.float32)
        k = np.column_stack([k[:, 1:], 8 + np.arange(m) // 20 * 4]).astype(np.float32)
    scores = np.float64(q) @ k.T / math.sqrt(DIM)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    out, budget = weights / weights.sum(1, keepdims=True) @ v, q.size + -(-n // 8) * 2 * k.size
    return Job(out, (n,), (8,), (q, k, v, n, m), budget, held=320)


# A tuple stands for random floats of that shape. The first case of each is small enough to draw.
CASES: dict[Callable[..., Job], list[Sequence[Any]]] = {
    square: [[(16,)], [(40,)]],
    add_scaled: [[(13,), (13,)], [(32,), (32,), 3.0]],
    relu_grad: [[(30,), (30,)], [(131,), (131,)]],
    add_bias: [[(3, 6), (6,)], [(9, 5), (5,)]],
    compact: [[(24,), 3, 4, 2, 1, 6], [(40,), 5, 3, 39, -7, -2]],
    smooth: [[(16,)], [(11,)]],
    group_sums: [[(27,)], [(64,)]],
    dot_product: [[(30,), (30,)], [(5,), (5,)], [(205,), (205,)]],
    row_sums: [[(2, 24)], [(3, 7)], [(3, 104)]],
    prefix_sum: [[(16,)], [(11,)]],
    histogram: [[(50,)], [(194,)]],  # the last group has fewer labels than there are bins
    transpose: [[(8, 8)], [(11, 19)], [(16, 24)]],
    softmax: [[(1, 10)], [(3, 16)], [(16, 16)], [(3, 5)]],
    conv1d: [[(30,), (5,)], [(52,), (5,)], [(7,), (5,)]],
    conv2d: [[(10, 10), (3, 3)], [(13, 21), (3, 3)]],
    row_argmax: [[(1, 16)], [(9, 11)], [(9, 16)]],
    layer_norm: [[(1, 16)], [(3, 8)], [(2, 4)]],
    matmul: [[(8, 16), (16, 8)], [(11, 19), (19, 13)], [(3, 2), (2, 9)]],
    attention: [[(n, DIM), (m, DIM), (m, DIM)] for n, m in ((8, 16), (11, 13), (6, 90))],
}
_NUMBERS = [*range(1, 19), 20]  # stage 19 trains a network, and has no file
FILES = {x.__name__: f"{n:02}-{x.__name__}.cl" for n, x in zip(_NUMBERS, CASES, strict=True)}


def jobs(name: str) -> list[tuple[str, Job]]:
    """The cases of a kernel, each with words for its sizes."""
    task, random = next(x for x in CASES if x.__name__ == name), np.random.default_rng(0)

    def job(case: Sequence[Any]) -> tuple[str, Job]:
        sizes = [
            f"{name} of {' × '.join(map(str, x))} elements" if type(x) is tuple else f"{name} = {x}"
            for name, x in zip(inspect.signature(task).parameters, case, strict=False)
        ]
        drawn = (
            np.float32(random.integers(-16, 17, x) / 8) if type(x) is tuple else x for x in case
        )
        return f"With {listed(sizes)}", task(*drawn)

    return list(map(job, CASES[task]))
