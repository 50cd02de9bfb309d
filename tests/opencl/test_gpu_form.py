"""Results on the paths that the GPU form takes only on a card with many compute units."""

from unittest import mock

import numpy as np
import pytest

from edutensor.plugin import DTYPES
from edutensor_opencl import matmul_gpu, reduce, use_kernels, walks
from edutensor_opencl.sources import ProgramSource
from tests.opencl.reports import reports
from tests.opencl.test_kernels import assert_multiplies, assert_reduces, zeros
from tests.opencl.views import Twins, assert_same_as_numpy, backend, need_dtype, samples

pytestmark = pytest.mark.parametrize("form", ["gpu"], indirect=True)


@pytest.fixture(autouse=True)
def _a_large_card(form, monkeypatch):
    monkeypatch.setattr(backend().kernels._launchers["gpu"], "cores", 132)


def assert_multiplies_in_blocks(block, dtype, parts):
    """Two tiles and a bit, with a shared axis whose last part is no whole number of slabs."""
    need_dtype(dtype)
    span, k = 16 * block, 32 * parts - 13
    with mock.patch.object(matmul_gpu, "_plan", lambda *_: (block, 32)), reports() as works:
        assert_multiplies(dtype, (), span + 3, k, 7, ("contiguous", "reversed"))
        assert_multiplies(dtype, (2,), 5, k, span + 1, ("transposed", "transposed"))
    runs = [work.name for work in works if work.kind == "run" and "matmul" in work.name]
    assert runs == ["matmul_blocked", "matmul_add_parts"][: min(parts, 2)] * 2


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize(
    ("block", "dtype"),
    [
        *[(block, "float32") for block in (8, 4, 2)],
        *[(8, "float16"), (8, "uint8"), (4, "float64"), (2, "int64")],
    ],
)
def test_every_size_of_block_multiplies_whole_or_in_parts(block, dtype, parts):
    assert_multiplies_in_blocks(block, dtype, parts)


def test_a_split_product_may_have_more_batch_axes_than_a_walk():
    a = Twins(samples("float32", (*(2,) * 7, 2, 520)).round(), "transposed")
    b = Twins(samples("float32", (*(2,) * 7, 520, 2), 1).round())
    with reports() as works:
        assert_same_as_numpy("matmul", zeros("float32", (*(2,) * 7, 2, 2)), a, b)
    assert [work.name for work in works].count("matmul_add_parts") == 2


def test_an_infinity_at_the_edge_of_a_tile_stays_in_its_own_row_and_column():
    a, b = np.ones((5, 7), "float32"), np.ones((7, 3), "float32")
    a[-1, [0, -1]] = b[[0, -1], -1] = np.inf
    assert_same_as_numpy("matmul", zeros("float32", (5, 3)), Twins(a), Twins(b))


def test_a_long_product_keeps_as_many_digits_as_the_tiled_one_and_repeats_exactly():
    a, b = (Twins(abs(samples("float32", shape))) for shape in [(10, 60_000), (60_000, 16)])
    exact, results = a.device_values().astype("f8") @ b.device_values(), []
    for method in ("tiled", "tuned", "tuned"):
        out = zeros("float32", (10, 16))
        with use_kernels(matmul=method):
            backend().kernels.matmul(out.device, a.device, b.device)
        results.append(out.device_values())
    tiled, tuned, again = results
    assert abs(tuned - exact).max() <= abs(tiled - exact).max()
    np.testing.assert_array_equal(tuned, again)


@pytest.mark.parametrize("dtype", DTYPES)
def test_aligned_neighbours_move_four_at_a_time(dtype):
    need_dtype(dtype)

    def aligned(dtype, shape, seed=0):
        return Twins(samples(dtype, shape, seed), "aligned")

    for shape, other in [((1027,), (1027,)), ((5, 10), (10,))]:
        a, b = aligned(dtype, shape), Twins(samples(dtype, other, 1), "aligned", shape)
        mask, out = aligned("bool", shape), aligned(dtype, shape, 2)
        assert_same_as_numpy("elementwise", "maximum", out, a, b)
        assert_same_as_numpy("elementwise", "less", mask, a, b)
        assert_same_as_numpy("elementwise", "where", out, mask, a, b)
        assert_same_as_numpy("elementwise", "copy", out, aligned("uint8", shape))


REDUCTIONS = [
    ((1101, 10), 1, "aligned", 1, 1),  # teams of one, and a last group that is not full
    ((67, 10), 1, "aligned", 132, 1),
    ((9, 100), 1, "reversed", 132, 1),  # several teams in a group
    ((2, 17_001), 1, "aligned", 132, 2),  # whole groups, and several parts
    ((41, 300), 1, "transposed", 132, 1),  # teams, although the terms are far apart
    ((41, 300), 1, "transposed", 1, 2),  # across the results, in parts
    ((3, 300, 6), 1, "gapped", 132, 1),  # a team that takes several runs at once
]


@pytest.mark.parametrize(("shape", "kept", "layout", "units", "passes"), REDUCTIONS)
def test_every_way_to_share_a_reduction_is_right(shape, kept, layout, units, passes):
    values = samples("float32", shape).round()  # so there are ties, and no order of adding rounds
    launcher = backend().kernels._launchers["gpu"]
    with mock.patch.object(launcher, "cores", units), reports() as works:
        assert_reduces("sum", values, kept, layout)
        if kept == len(shape) - 1:
            values[0, shape[-1] // 2 :: 5] = np.nan
            assert_reduces("argmax", values, kept, layout)
    assert sum(work.name.endswith(": sum") for work in works) >= passes


def test_the_winners_of_parts_may_be_cut_into_parts_again(monkeypatch):
    monkeypatch.setattr(reduce, "_LOADS", 1)
    monkeypatch.setattr(reduce, "_plan", reduce._plan.__wrapped__)
    values = samples("float32", 1024**2 + 1).round()
    with reports() as works:
        assert_reduces("argmin", values, 0)
    assert [work.name for work in works].count("find_extreme: argmin") == 3


def test_places_are_found_exactly_far_beyond_32_bits():
    kernel = """
    __kernel void find(Walk walk, long count, __global long *x, long offset) {
        FOR_EACH_ITEM(i, count) x[offset + i] = find_run(&walk, x[offset + i], (long4)(0)).at.s0;
    }"""
    launcher, rng = backend().kernels._launchers["gpu"], np.random.default_rng(0)
    for shape in [(3, 2**31 + 1), (2**32, 2**30), (2**31 - 1, 7, 641), (3**19, 3**20), (2**61, 3)]:
        size = int(np.prod(shape))
        ends = [n for end in (shape[-1], 2**31, 2**32, size - 1) for n in (end - 1, end)]
        indices = np.array([*ends, *rng.integers(0, size, 100)])
        transposed = walks.contiguous_strides(shape[::-1])[::-1]
        axes = [walks.Axis(n, (step, 0, 0, 0)) for n, step in zip(shape, transposed, strict=True)]
        x, source = Twins(indices), ProgramSource(("product.cl",), generated=kernel)
        walk = walks.make_walk(axes[::-1], 1).struct
        arguments = walk, len(indices), x.device.buffer, x.device.offset
        launcher.launch(source, "find", np.dtype("float32"), len(indices), *arguments)
        expected = np.ravel_multi_index(np.unravel_index(indices, shape), shape, order="F")
        np.testing.assert_array_equal(x.device_values(), expected)
