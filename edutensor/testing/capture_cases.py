"""Checks of `fused` and `bind`. Each must do what the device's own plain launches do."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from edutensor.plugin import ELEMENTWISE_OPS, FUSED_OPS, Backend, Formula, Term, View
from edutensor.plugin.kernels import offers
from edutensor.testing.allocator_cases import Attempt
from edutensor.testing.report import Failure
from edutensor.testing.trial import differences, holding, read

_FLOAT, _BOOL = np.dtype(np.float32), np.dtype(np.bool_)
_SIZE, _SHAPE = 80, (2, 2, 19)  # small enough for a device of 2 KiB
_DENSE, _STRIDED, _STRETCHED = (38, 19, 1), (-1, 40, 2), (0, 1, 0)
Program = Callable[[Sequence[Any]], None]


def _contents(seed: int) -> list[Any]:
    """Four buffers of floats, with the awkward ones among them, and two of bools."""
    random = np.random.default_rng(seed)
    floats = (random.integers(-8, 9, (4, _SIZE)) / 4).astype(np.float32)
    floats[:2, 5:11] = [np.nan, np.inf, -np.inf, -0.0, 30, 1], [1, np.inf, 0, np.nan, 2, np.nan]
    return [*floats, *(random.random((2, _SIZE)) < 0.5)]


def _view(buffers: Sequence[Any], number: int, strides: tuple[int, ...] = _DENSE) -> View:
    return View(buffers[number], _FLOAT if number < 4 else _BOOL, _SHAPE, strides, 3)


def _agree(backend: Backend, what: str, plain: Program, optional: Program) -> Failure | None:
    contents, results = _contents(0), []
    for program in (plain, optional):
        with holding(backend.allocator, *(x.view(np.uint8) for x in contents)) as buffers:
            with np.errstate(all="ignore"):
                program(buffers)
            found = zip(buffers, contents, strict=True)
            results.append([read(backend.allocator, b, x.nbytes).view(x.dtype) for b, x in found])
    for expected, actual in zip(*results, strict=True):
        wrong = ~np.isclose(actual, expected, 1e-6, 1e-7, equal_nan=True)
        if failure := differences(f"{what} differs from plain launches", expected, actual, wrong):
            return failure
    return None


def fused(backend: Backend) -> Iterator[Attempt]:
    """Each op is fused with a `where` on its result that overwrites an input: two outputs."""
    kernels: Any = backend.kernels

    def attempt(op: str, strides: tuple[int, ...]) -> Failure | None:
        count, is_bitwise = ELEMENTWISE_OPS[op][0], op.startswith("bitwise")
        operands = ("x3", "x4") if is_bitwise else ("x3", "x0", "x1")[-count:]
        last = ("where", ("t0", "x2", "x0")) if FUSED_OPS[op] else ("add", ("t0", "x2"))
        formula = Formula((Term(op, operands), Term(*last)), ("t0", "t1"))

        def operands_in(buffers: Sequence[Any]) -> tuple[list[View], list[Any]]:
            first = _view(buffers, 5) if FUSED_OPS[op] else _view(buffers, 2, _STRIDED)
            inputs = [_view(buffers, 0), _view(buffers, 1, strides), np.float32(-1.5)]
            return [first, _view(buffers, 0)], [
                *inputs,
                _view(buffers, 4, strides),
                _view(buffers, 5),
            ]

        def plain(buffers: Sequence[Any]) -> None:
            outs, inputs = operands_in(buffers)
            known = {f"x{n}": x for n, x in enumerate(inputs)} | {"t0": outs[0]}
            for term, out in zip(formula.terms, outs, strict=True):
                kernels.elementwise(term.op, out, *map(known.get, term.operands))

        what = f"fused {op} and {last[0]}, with an input of strides {strides},"
        return _agree(
            backend, what, plain, lambda buffers: kernels.fused(formula, *operands_in(buffers))
        )

    for number, op in enumerate(FUSED_OPS):
        yield partial(attempt, op, (_DENSE, _STRIDED, _STRETCHED)[number % 3])
    for op in kernels.extra_terms if offers(kernels, "extra_terms", "fused") else ():
        yield partial(_with_product, backend) if op == "matmul" else partial(_by_rows, backend, op)


def _by_rows(backend: Backend, op: str) -> Failure | None:
    """Two reductions in turn. Both outputs lie over inputs, and one has a value for each row."""
    kernels: Any = backend.kernels
    terms = (op, "x0"), ("subtract", "x0", "t0"), (op, "t1"), ("add", "t2", "x1")
    formula = Formula(tuple(Term(name, tuple(rest)) for name, *rest in terms), ("t1", "t3"))

    def plain(buffers: Sequence[Any]) -> None:
        x, spare = _view(buffers, 0), _view(buffers, 2, (2, 1, 0))
        results, each_row = (_view(buffers, n, (2, 1))._replace(shape=(2, 2)) for n in (2, 3))
        kernels.reduce(op, results, x)
        kernels.elementwise("subtract", x, x, spare)
        kernels.reduce(op, results, x)
        kernels.elementwise("add", each_row, results, each_row)
        kernels.elementwise("copy", results, np.float32(0))

    def together(buffers: Sequence[Any]) -> None:
        views = [_view(buffers, 0), _view(buffers, 3, (2, 1, 0))]
        kernels.fused(formula, views, views)
        kernels.elementwise("copy", _view(buffers, 2, (2, 1))._replace(shape=(2, 2)), np.float32(0))

    return _agree(backend, f"fused {op} along rows", plain, together)


def _with_product(backend: Backend) -> Failure | None:
    """A batch of products with a bias, and a comparison of that."""
    kernels: Any = backend.kernels
    terms = Term("matmul", ("x0", "x1")), Term("add", ("t0", "x2")), Term("less", ("t1", "x3"))

    def run(is_fused: bool, buffers: Sequence[Any]) -> None:
        a = View(buffers[0], _FLOAT, (2, 2, 3), (6, 1, 2), 12)
        b = View(buffers[1], _FLOAT, (2, 3, 19), (0, 19, 1), 2)
        bias, out, signs = _view(buffers, 3, (0, 0, 1)), _view(buffers, 2), _view(buffers, 5)
        if is_fused:
            kernels.fused(Formula(terms, ("t1", "t2")), [out, signs], [a, b, bias, np.float32(0)])
        else:
            kernels.matmul(out, a, b)
            kernels.elementwise("add", out, out, bias)
            kernels.elementwise("less", signs, out, np.float32(0))

    return _agree(backend, "a fused matmul", partial(run, False), partial(run, True))


def bind(backend: Backend) -> Iterator[Attempt]:
    """Binding runs nothing, and each call works on what the buffers hold by then."""
    kernels: Any = backend.kernels

    def matrix(buffer: Any, *shape: int) -> View:
        return View(buffer, _FLOAT, shape, (shape[1], 1), 16)

    def sums(buffer: Any) -> View:
        return View(buffer, _FLOAT, (2, 2), (2, 1), 1)

    launches: list[tuple[str, Callable[[Sequence[Any]], Sequence[Any]]]] = [
        ("elementwise", lambda b: ("add", _view(b, 2), _view(b, 2), _view(b, 0, _STRIDED))),
        ("elementwise", lambda b: ("multiply", _view(b, 2), _view(b, 0), np.float32(3))),
        ("elementwise", lambda b: ("copy", _view(b, 2), _view(b, 4, _STRETCHED))),
        ("reduce", lambda b: ("sum", sums(b[2]), _view(b, 0))),
        ("reduce", lambda b: ("max", sums(b[2]), _view(b, 0, _STRIDED))),
        ("matmul", lambda b: (matrix(b[2], 4, 5), matrix(b[0], 4, 7), matrix(b[1], 7, 5))),
        ("relu_grad", lambda b: (_view(b, 2), _view(b, 2), _view(b, 0))),
        ("relu_grad", lambda b: (_view(b, 0), _view(b, 2), _view(b, 0))),
    ]

    def attempt(kernel: str, arguments: Callable[[Sequence[Any]], Sequence[Any]]) -> Failure | None:
        def run(is_bound: bool, buffers: Sequence[Any]) -> None:
            given = arguments(buffers)
            call = (
                kernels.bind(kernel, *given)
                if is_bound
                else partial(getattr(kernels, kernel), *given)
            )
            if kernel == "relu_grad" and not is_bound:
                call = partial(relu_grad_by_steps, _view(buffers, 5), *given)
            call()
            backend.allocator.upload(buffers[0], 0, _contents(1)[0].view(np.uint8))
            call()
            kernels.elementwise("copy", _view(buffers, 5), np.False_)

        return _agree(backend, f"a bound {kernel}", partial(run, False), partial(run, True))

    def relu_grad_by_steps(mask: View, out: View, grad: View, x: View) -> None:
        kernels.elementwise("less_equal", mask, x, np.float32(0))
        kernels.elementwise("where", out, mask, np.float32(0), grad)

    for kernel, arguments in launches:
        if getattr(kernels, kernel, None):
            yield partial(attempt, kernel, arguments)
