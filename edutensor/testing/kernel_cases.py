"""The cases that the kit tries on each kernel: every dtype, layout and awkward size and value.

Sizes sit on both sides of the powers of two where vectors, tiles and work-groups end. All numbers
come from a fixed seed, so a failure shows again on the next run.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from edutensor.plugin import ELEMENTWISE_OPS, EXTRA_DTYPES, REDUCE_OPS, Window, is_float, is_half
from edutensor.plugin.dtypes import numpy_dtype
from edutensor.testing.cases import JUNK, TRAITS, WRITABLE, Argument, Case, Trait, Values
from edutensor.testing.composites import positions

Shape = tuple[int, ...]

_COMPARISONS = ("equal", "not_equal", "less", "less_equal")
_LEADING = "ABCDEFGH"  # letters for axes that a call could do without
_ANY = tuple(TRAITS)
_STUCK = {"float16": 2048, "bfloat16": 256}  # where a total of that dtype would stop growing by 1
_CONTIGUOUS: tuple[Trait, ...] = ("offset",)


def _edge_values(dtype: str) -> Values:
    """The values at which kernels go wrong. Subnormal float32s are left out: GPUs flush them."""
    if dtype == "bool":
        return np.array([False, True])
    if "float" in dtype:
        large, small = {"float16": (6e4, 1e-6), "float64": (1e300, 1e-300)}.get(
            dtype, (1e30, 1e-30)
        )
        plain = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, 3, -3, 0.1, 2.5, -7.5, 1e-4, 100, -100, 300.7]
        return np.array([*plain, small, large, -large, math.inf, -math.inf, math.nan], dtype)
    limits = np.iinfo(dtype)
    whole = [0, 1, -1, 2, 3, -3, 7, -7, 128, 256, 2**24 + 1, 2**32, 2**53 + 1, -(2**53) - 1]
    whole += [limits.min, limits.min + 1, limits.max - 1, limits.max]
    return np.array([x for x in dict.fromkeys(whole) if limits.min <= x <= limits.max], dtype)


def _unwritten(shape: Shape, dtype: str, axes: str) -> Argument:
    junk = np.full(math.prod(shape) * np.dtype(dtype).itemsize, JUNK, np.uint8)
    return Argument("out", junk.view(dtype).reshape(shape), axes)


class Cases:
    """The cases for a device that holds `dtypes`. `quick` keeps them few and small."""

    def __init__(self, dtypes: Sequence[str], quick: bool) -> None:
        self.dtypes = [numpy_dtype(name).name for name in dtypes]  # numpy then knows each name
        self.quick = quick
        self.random = np.random.default_rng(0)

    def _dtypes_to_try(self, allowed: Sequence[str]) -> Iterator[tuple[str, bool]]:
        """Each dtype to try, and whether it is the one that gets the most cases."""
        held = [dtype for dtype in self.dtypes if EXTRA_DTYPES.get(dtype, dtype) in allowed]
        main = next((dtype for dtype in ("float32", "int64") if dtype in held), None)
        return ((dtype, dtype == main) for dtype in held)

    def _values(self, shape: Shape, dtype: str) -> Values:
        """Ordinary numbers, of both signs, and none so small that it could go missing unseen."""
        if dtype == "bool":
            return np.asarray(self.random.random(shape) < 0.5)
        sizes = self.random.uniform(0.5, 4, shape) * (1 if "float" in dtype else 25)
        signs = 1 if dtype == "uint8" else self.random.choice([-1, 1], shape)
        return np.asarray(sizes * signs).astype(dtype)

    def _layouts(self, case: Case, writable: Sequence[Trait], every: bool) -> Iterator[Case]:
        """The case with random traits on all views; with `every`, also each trait on each alone."""
        allowed = [writable, *[_ANY] * len(case.inputs)]
        if every and not self.quick:
            for i, traits in enumerate(allowed):
                for trait in traits:
                    yield self._lay(case, [[trait] if i == j else [] for j in range(len(allowed))])
        yield self._lay(case, [["offset"]] * len(allowed))
        for _ in range(1 if self.quick else 3):
            yield self._lay(case, [self._some(traits) for traits in allowed])

    def _some(self, traits: Sequence[Trait]) -> list[Trait]:
        return [trait for trait in traits if self.random.random() < 2 / (len(traits) + 2)]

    @staticmethod
    def _lay(case: Case, layouts: Sequence[Sequence[Trait]]) -> Case:
        pairs = zip(case.arguments, layouts, strict=True)
        out, *inputs = (a if a.axes is None else replace(a, layout=frozenset(t)) for a, t in pairs)
        return replace(case, out=out, inputs=tuple(inputs))

    def _sizes(self, main: bool) -> list[int]:
        if self.quick:
            return [1, 300] if main else [17]
        return [1, 2, 15, 16, 17, 64, 255, 256, 257, 1009, 4099] if main else [1, 17, 1009]

    def elementwise(self, op: str) -> Iterator[Case]:
        count, allowed = ELEMENTWISE_OPS[op]
        for dtype, main in self._dtypes_to_try(allowed):
            dtypes = ["bool", dtype, dtype] if op == "where" else [dtype] * count

            def make(inputs: Sequence[Values], dtype: str = dtype) -> Case:
                return self._elementwise(op, "bool" if op in _COMPARISONS else dtype, inputs)

            def ordinary(shape: Shape, dtypes: list[str] = dtypes) -> Case:
                return make([self._values(shape, each) for each in dtypes])

            yield make([x.ravel() for x in np.meshgrid(*map(_edge_values, dtypes), indexing="ij")])
            yield from (ordinary((size,)) for size in self._sizes(main))
            yield from self._layouts(ordinary((3, 5)), WRITABLE, main)
            yield from self._with_numbers(
                make([np.resize(_edge_values(d), 23) for d in dtypes]), main
            )
            yield from self._in_place(ordinary((4, 19)))
            if count > 1:
                yield replace(ordinary((3, 5)), together=True)
            if main:
                yield ordinary(())
                yield from self._layouts(ordinary((2, 3, 1, 4)), WRITABLE, False)
            if main and op in ("copy", "exp", "add", "less", "where"):
                shapes: list[Shape] = [(), (1, 1), (2, 3, 2, 2, 3, 2), (2,) * 8, (37, 33)]
                for shape in shapes + ([] if self.quick else [(70001,), (3, 130, 67)]):
                    yield from self._layouts(ordinary(shape), WRITABLE, shape == (37, 33))
        if op == "copy":
            yield from self._casts()

    @staticmethod
    def _elementwise(op: str, dtype: str, inputs: Sequence[Values]) -> Case:
        names = {1: ["x"], 2: ["a", "b"], 3: ["condition", "a", "b"]}[len(inputs)]
        shape = inputs[0].shape
        if op == "pow" and not is_float(inputs[1].dtype):
            inputs = [inputs[0], np.asarray(inputs[1] % 67)]  # never negative
        axes = _LEADING[: len(shape)]
        arguments = (Argument(name, x, axes) for name, x in zip(names, inputs, strict=True))
        return Case("elementwise", op, _unwritten(shape, dtype, axes), tuple(arguments))

    def _with_numbers(self, case: Case, main: bool) -> Iterator[Case]:
        """The case with a number in each place where one may stand."""
        places = {1: ([[0]] if case.op == "copy" else []), 2: [[0], [1]], 3: [[1], [2], [1, 2]]}
        for chosen in places[len(case.inputs)]:
            numbers = case.inputs[chosen[0]].values
            numbers = numbers[np.sort(np.unique(numbers, return_index=True)[1])]
            if is_half(numbers.dtype):  # its numbers are float32, and must not be narrowed
                numbers = np.array([0.1, 1e5], np.float32)
            elif self.quick:
                numbers = numbers[-1:]
            elif not main and numbers.size > 4:
                numbers = numbers[[0, 4, -2, -1]]
            for first, second in zip(numbers, np.roll(numbers, 1), strict=True):
                inputs = list(case.inputs)
                for i, number in zip(chosen, (first, second), strict=False):
                    inputs[i] = Argument(inputs[i].name, np.asarray(number), None)
                changed = replace(case, inputs=tuple(inputs))
                yield self._lay(changed, [self._some(WRITABLE) for _ in changed.arguments])

    def _in_place(self, case: Case) -> Iterator[Case]:
        for i, argument in enumerate(case.inputs):
            if argument.values.dtype == case.out.values.dtype:
                shared = replace(case, in_place=i)
                yield shared
                if not self.quick:
                    yield self._lay(shared, [self._some(WRITABLE) for _ in case.arguments])

    def _casts(self) -> Iterator[Case]:
        for source, target in product(self.dtypes, repeat=2):
            values = _edge_values(source)
            if source in ("float32", "float64"):
                # Past the end of each integer dtype, and the ties and the ends of 16-bit floats.
                edges = [255.9, 256, 2**31, -(2**31) - 256, 2**40, 2**63, -(2**63), 1e19, -1e19]
                edges += [2049, 2051, 65519, 65520, 1e-7, 257, 259, 257 + 1e-9, 3.39e38, 3.4e38]
                values = np.append(values, np.array(edges, source))
            yield self._elementwise("copy", target, [values])
            case = self._elementwise("copy", target, [self._values((5, 19), source)])
            yield self._lay(case, [self._some(WRITABLE), self._some(_ANY)])

    def reduce(self, op: str) -> Iterator[Case]:
        def make(x: Values, kept: int) -> Case:
            dtype = "int64" if op.startswith("arg") else x.dtype.name
            axes = _LEADING[: x.ndim - 1] + "k"
            out = _unwritten(x.shape[:kept], dtype, axes[:kept])
            return Case("reduce", op, out, (Argument("x", x, axes),))

        for dtype, main in self._dtypes_to_try(REDUCE_OPS[op]):
            for size in self._sizes(main) + ([70001] if main and not self.quick else []):
                yield make(self._values((size,), dtype), 0)
                rows = self._edge_case_rows(op, size, dtype)
                yield make(rows, 1)
                yield self._lay(make(rows, 1), [["offset"], ["transposed"]])
            constant = np.repeat(_edge_values(dtype)[:, None], 3, axis=1)
            if op != "sum" or not is_float(constant.dtype):
                yield make(constant, 1)
            shapes: list[tuple[Shape, int]] = [((3, 5), 1), ((2, 3, 4, 5), 3), ((67, 3), 1)]
            if not op.startswith("arg"):
                shapes += [((3, 5), 0), ((2, 3, 4, 5), 1), ((2, 3, 2, 1, 3, 2), 3)]
            if main and not self.quick:
                shapes += [((1009, 10), 1), ((33, 1030), 1)]
            for shape, kept in shapes:
                case = make(self._values(shape, dtype), kept)
                yield from self._layouts(case, _CONTIGUOUS, main and len(shape) != 6)
            if op == "sum" and dtype in _STUCK:
                yield make(
                    np.array([_STUCK[dtype]] + [1] * (300 if self.quick else 2500), dtype), 0
                )

    def _edge_case_rows(self, op: str, size: int, dtype: str) -> Values:
        """Rows whose result depends on the first, middle or last element, a tie or a NaN."""
        plain = (
            np.abs(self._values((size,), dtype)) if op != "sum" else self._values((size,), dtype)
        )
        extremes: list[Any] = [120]
        if dtype == "bool":
            plain, extremes = np.full(size, op == "min"), [op != "min"]
        elif op.endswith("min"):
            extremes = [0]
        if "float" in dtype:
            extremes += [math.nan] if size > 300 or self.quick else [math.nan, math.inf, -math.inf]
        places = [[0], [size // 2], [-1], [size // 3, -1]]
        rows = np.tile(plain, (len(extremes) * len(places) + 1, 1))
        for row, (extreme, chosen) in zip(rows, product(extremes, places), strict=False):
            row[chosen] = extreme
        if dtype not in ("bool", "uint8"):
            rows[-1] = -rows[-1]  # a maximum that starts from zero would stay there
        return rows if size < 10000 else rows[[2, 3, 7]]

    def matmul(self) -> Iterator[Case]:
        def make(a: Values, b: Values) -> Case:
            batch = _LEADING[: a.ndim - 2]
            out = _unwritten((*a.shape[:-1], b.shape[-1]), a.dtype.name, batch + "nm")
            inputs = Argument("a", a, batch + "nk"), Argument("b", b, batch + "km")
            return Case("matmul", "", out, inputs)

        for dtype, main in self._dtypes_to_try([dtype for dtype in self.dtypes if dtype != "bool"]):
            shapes: list[Shape] = [(1, 1, 1), (2, 3, 4), (17, 5, 3), (2, 3, 4, 5, 2), (19, 18, 35)]
            if main:
                shapes += [(1, 70, 9), (9, 70, 1), (6, 1, 7), (4, 4, 4), (67, 19, 66)]
            if not self.quick:
                shapes += [(1, 1009, 1), (3, 33, 17, 20)]
            if main and not self.quick:
                shapes += [(64, 64, 64), (129, 67, 131), (5, 1030, 18), (1009, 3, 5)]
            for *batch, n, k, m in shapes:
                a, b = self._values((*batch, n, k), dtype), self._values((*batch, k, m), dtype)
                yield make(a, b)
                every = main and (n, k, m) in [(2, 3, 4), (4, 5, 2), (67, 19, 66)]
                yield from self._layouts(make(a, b), _CONTIGUOUS, every)
                if batch:  # one matrix for the whole batch, as in a linear layer
                    yield self._lay(make(a, b), [[], [], ["same matrices"]])
            twins = make(self._values((5, 3), dtype), self._values((3, 5), dtype))
            yield replace(self._lay(twins, [[], [], ["transposed"]]), together=True)
            awkward = _edge_values(dtype)
            if "float" in dtype:
                awkward = np.array([0, 1, -2, math.inf, -math.inf, math.nan], dtype)
            ones = np.ones_like(awkward)
            yield make(np.stack([awkward, ones], axis=1), np.stack([awkward, ones]))
            if dtype in _STUCK:
                yield make(np.array([[_STUCK[dtype]] + [1] * 300], dtype), np.ones((301, 1), dtype))

    def indexed(self, name: str) -> Iterator[Case]:
        """Cases for "gather", "scatter set" or "scatter add"."""

        def make(table: Values, index: Values, values: Values) -> Case:
            rows = _LEADING[: index.ndim - 1]
            places = Argument("index", index, rows + "j")
            if name == "gather":
                out = _unwritten(index.shape, table.dtype.name, rows + "j")
                return Case("gather", "", out, (Argument("source", table, rows + "s"), places))
            inputs = places, Argument("values", values, rows + "j")
            out = Argument("out", table, rows + "s")
            return Case("scatter", "", out, inputs, (name == "scatter add",))

        for dtype, main in self._dtypes_to_try(self.dtypes):
            # The leading axes, then how many places there are and how many indices.
            shapes: list[Shape] = [(1, 1), (3, 7), (3, 5, 4), (2, 3, 4, 6), (300, 19), (2, 3, 300)]
            if main and not self.quick:
                shapes += [(1009, 10, 1), (33, 50, 257), (70001, 1009), (17, 20011)]
            for *rows, places, count in shapes:
                index = self.random.integers(0, places, (*rows, count))
                index.flat[0], index.flat[-1] = 0, places - 1
                table = self._values((*rows, places), dtype)
                case = make(table, index, self._values(index.shape, dtype))
                yield case
                yield from self._layouts(case, WRITABLE, main and count in (4, 6))
                if rows:  # the same index in every row, as in an embedding
                    shared: list[list[Trait]] = [
                        ["same rows"] if a.name == "index" else [] for a in case.arguments
                    ]
                    yield self._lay(case, shared)
            awkward = _edge_values(dtype)
            yield make(awkward, np.arange(awkward.size)[::-1], awkward)
            if dtype in _STUCK:
                stuck = np.full(1, _STUCK[dtype], dtype)
                yield make(stuck, np.zeros(300, np.int64), np.ones(300, dtype))

    def fast(self, kernel: str) -> Iterator[Case]:
        """Cases for one of the optional kernels, each without offsets and with them."""
        if kernel in ("relu_grad", "add_scaled"):
            cases = self._fused(kernel)
        else:
            cases = self._pooling() if kernel == "max_pool2d_argmax" else self._convolution(kernel)
        for case in cases:
            yield case
            yield self._lay(case, [["offset"]] * len(case.arguments))
            if case.size < 1000:
                yield self._lay(case, [self._some(_CONTIGUOUS) for _ in case.arguments])

    def _fused(self, kernel: str) -> Iterator[Case]:
        shapes = [(), (3, 5), *((size,) for size in self._sizes(True))]
        pairs = [[self._values(shape, "float32") for _ in range(2)] for shape in shapes]
        pairs.append(
            [x.ravel() for x in np.meshgrid(_edge_values("float32"), _edge_values("float32"))]
        )
        for first, second in pairs:
            axes = _LEADING[: first.ndim]
            out = _unwritten(first.shape, "float32", axes)
            names = ("grad", "x") if kernel == "relu_grad" else ("a", "b")
            case = Case(
                kernel, "", out, (Argument(names[0], first, axes), Argument(names[1], second, axes))
            )
            if kernel == "relu_grad":
                yield case
            else:
                yield replace(case, extra=(-0.1,))
                yield replace(case, extra=(2.5,), in_place=0)

    def _convolution(self, kernel: str) -> Iterator[Case]:
        layers = [  # images, filters, and the window's size, stride, padding and dilation
            ((1, 1, 1, 1), 1, Window((1, 1), (1, 1), (0, 0), (1, 1))),
            ((2, 2, 4, 5), 3, Window((2, 3), (1, 1), (0, 0), (1, 1))),
            ((2, 3, 5, 4), 2, Window((3, 3), (1, 1), (1, 1), (1, 1))),
            ((1, 2, 8, 7), 2, Window((3, 2), (2, 3), (0, 1), (1, 1))),
            ((1, 2, 7, 9), 3, Window((2, 3), (1, 2), (2, 0), (3, 2))),
            ((2, 1, 2, 3), 1, Window((1, 1), (2, 2), (2, 3), (1, 1))),
            ((1, 5, 3, 19), 9, Window((3, 3), (1, 1), (1, 1), (1, 1))),
        ]
        if not self.quick:
            layers.append(((3, 17, 10, 9), 33, Window((3, 3), (1, 1), (1, 1), (1, 1))))
            layers.append(((2, 2, 4, 50), 3, Window((2, 3), (1, 2), (1, 1), (2, 1))))
            layers.append(((5, 1, 28, 28), 16, Window((5, 5), (1, 1), (2, 2), (1, 1))))
        for (n, c, *size), f, window in layers:
            shapes = {
                "images": ((n, c, *size), "nc__"),
                "weight": ((f, c, *window.size), "fc__"),
                "grad": ((n, f, *positions(tuple(size), window)), "nf__"),
            }
            result, *names = {
                "conv2d": ("grad", "images", "weight"),
                "conv2d_input_grad": ("images", "grad", "weight"),
                "conv2d_weight_grad": ("weight", "grad", "images"),
            }[kernel]
            inputs = [
                Argument(k, self._values(shapes[k][0], "float32"), shapes[k][1]) for k in names
            ]
            out = _unwritten(shapes[result][0], "float32", shapes[result][1])
            yield Case(kernel, "", out, tuple(inputs), (window,))

    def _pooling(self) -> Iterator[Case]:
        layers = [
            ((1, 1, 2, 2), Window((2, 2), (2, 2), (0, 0), (1, 1))),
            ((2, 3, 5, 7), Window((2, 2), (2, 2), (0, 0), (1, 1))),
            ((1, 2, 5, 6), Window((3, 2), (1, 2), (1, 1), (1, 1))),
            ((2, 1, 7, 8), Window((2, 3), (2, 1), (1, 0), (3, 2))),
        ]
        if not self.quick:
            layers.append(((3, 5, 28, 37), Window((2, 2), (2, 2), (0, 0), (1, 1))))
        for shape, window in layers:
            out = _unwritten((*shape[:2], *positions(shape[2:], window)), "int64", "nc__")
            for images in (
                self._values(shape, "float32"),
                self.random.choice([-2.0, -1.0], shape),  # ties, all below the zero of a padding
                self.random.choice([-math.inf, -math.inf, 1.0, math.nan], shape),
            ):
                inputs = (Argument("images", images.astype(np.float32), "nc__"),)
                yield Case("max_pool2d_argmax", "", out, inputs, (window,))
