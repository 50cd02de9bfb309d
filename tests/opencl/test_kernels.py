"""Both forms of every kernel against the numpy device."""

import itertools

import numpy as np
import pytest

from edutensor.plugin import DTYPES, ELEMENTWISE_OPS, REDUCE_OPS
from edutensor_opencl import use_kernels
from tests.opencl.views import (
    LAYOUTS,
    Twins,
    assert_same_as_numpy,
    backend,
    extremes,
    need_dtype,
    run,
    samples,
)

pytestmark = pytest.mark.usefixtures("form")

COMPARISONS = ("equal", "not_equal", "less", "less_equal")
ROUNDED = ("exp", "log", "log1p", "sin", "cos", "tanh", "erf", "pow")
UNMERGEABLE = (2, 3, 2, 2, 3, 2, 2, 2)  # with gaps, more axes than a walk has


@pytest.fixture(params=DTYPES)
def dtype(request):
    need_dtype(request.param)
    return request.param


def zeros(dtype, shape, layout="contiguous"):
    return Twins(np.zeros(shape, dtype), layout)


def test_every_op_agrees_on_every_pair_of_extreme_values(dtype):
    a, b = np.meshgrid(extremes(dtype), extremes(dtype))
    for op, (count, dtypes) in ELEMENTWISE_OPS.items():
        if dtype not in dtypes:
            continue
        second = np.maximum(b, 0) if op == "pow" and a.dtype.kind != "f" else b
        inputs = [Twins(a), Twins(second)][:count]
        if op == "where":
            inputs.insert(0, Twins(samples("bool", a.shape)))
        out = zeros("bool" if op in COMPARISONS else dtype, a.shape)
        assert_same_as_numpy("elementwise", op, out, *inputs, roundings=16 * (op in ROUNDED))


@pytest.mark.parametrize("op", ["remainder", "floor_divide"])
def test_a_float64_remainder_is_exact_however_large_the_quotient(op):
    need_dtype("float64")
    a = Twins(-(10.0 ** np.linspace(0, 300, 64)))
    b = Twins(np.resize([-0.5, 3.0, 0.1], 64))
    assert_same_as_numpy("elementwise", op, zeros("float64", 64), a, b)


@pytest.mark.parametrize("op", ["sin", "cos"])
def test_a_huge_angle_does_not_disturb_its_neighbours(op):
    angles = Twins(np.array([1e30, 1e-6, 0.01, np.inf] * 8, "float32"))
    assert_same_as_numpy("elementwise", op, zeros("float32", 32), angles, roundings=4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_are_exact_where_a_student_knows_the_answer(dtype):
    need_dtype(dtype)
    for op, *inputs, expected in [
        ("tanh", [0, 20, -1e6, np.inf], [0, 1, -1, 1]),
        ("erf", [0, 20, -1e6, np.inf], [0, 1, -1, 1]),
        ("exp", [0, -np.inf, -1e4], [1, 0, 0]),
        ("log", [1, 0], [0, -np.inf]),
        ("cos", [0], [1]),
        ("sqrt", [4, 9, 10_000], [2, 3, 100]),
        (
            "pow",
            [2, 3, -3, 10, 9, 7, 4],
            [10, 2, 3, 3, 0.5, 1, -1],
            [1024, 9, -27, 1e3, 3, 7, 0.25],
        ),
    ]:
        out, views = zeros(dtype, len(expected)), [Twins(np.array(x, dtype)) for x in inputs]
        run(backend().kernels, "device", "elementwise", [op, out, *views])
        assert out.device_values().tolist() == expected, op


def test_a_number_may_stand_on_either_side(dtype):
    x, mask = Twins(samples(dtype, 37)), Twins(samples("bool", 37))
    number = np.float32(0.25) if dtype == "float16" else np.dtype(dtype).type(3)
    assert_same_as_numpy("elementwise", "copy", zeros(dtype, 37), number)
    for pair in ((x, number), (number, x)):
        op = "maximum" if dtype == "bool" else "subtract"
        assert_same_as_numpy("elementwise", op, zeros(dtype, 37), *pair)
        assert_same_as_numpy("elementwise", "less", zeros("bool", 37), *pair)
        assert_same_as_numpy("elementwise", "where", zeros(dtype, 37), mask, *pair)


def test_every_dtype_casts_to_this_one(dtype):
    for origin in backend().description.dtypes:
        values = extremes(origin)
        assert_same_as_numpy("elementwise", "copy", zeros(dtype, values.shape), Twins(values))


@pytest.mark.parametrize("dtype", ["float16"])
def test_float64_is_rounded_to_float16_once(dtype):
    need_dtype("float64")
    just_above_a_tie = np.array([1 + 2.0**-11 + 2.0**-40, 2.0**-25 + 2.0**-60, 65520 - 2.0**-30])
    values = Twins(np.concatenate([just_above_a_tie, -just_above_a_tie]))
    assert_same_as_numpy("elementwise", "copy", zeros(dtype, 6), values)


@pytest.mark.parametrize("shape", [(), (1009,), (3, 4099), (40, 3), (5, 1, 17), UNMERGEABLE])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_elementwise_follows_any_strides(shape, dtype):
    for out_layout, layout in zip(LAYOUTS * 2, LAYOUTS + LAYOUTS[::-1], strict=True):
        a = Twins(samples(dtype, shape), layout)
        b = Twins(samples(dtype, (*shape[:-1], 1)[: len(shape)], 1), shape=shape)
        assert_same_as_numpy("elementwise", "subtract", zeros(dtype, shape, out_layout), a, b)
        assert_same_as_numpy("elementwise", "multiply", a, a, b)


def assert_reduces(op, values, kept, layout="contiguous"):
    out = zeros("int64" if op.startswith("arg") else values.dtype, values.shape[:kept])
    loosely = {"roundings": 8, "scale": (values.size / np.prod(out.host.shape)) ** 0.5}
    assert_same_as_numpy("reduce", op, out, Twins(values, layout), **loosely if op == "sum" else {})


def test_every_reduction_agrees_in_every_dtype(dtype):
    for op in (op for op, dtypes in REDUCE_OPS.items() if dtype in dtypes):
        for layout in ("contiguous", "transposed"):
            assert_reduces(op, samples(dtype, (33, 35)), 1, layout)
        pairs = np.stack(np.meshgrid(extremes(dtype), extremes(dtype)), -1)[::3, ::2]
        assert_reduces(op, pairs, 2)
        if op != "sum":
            assert_reduces(op, np.repeat(extremes(dtype), 9), 0)


@pytest.mark.parametrize(
    ("shape", "kept"),
    [
        *[((1,), 0), ((1009,), 0), ((70_001,), 0), ((33, 2100), 1), ((300, 3), 1)],
        *[((3, 5, 7, 33), 2), (UNMERGEABLE, 1), (UNMERGEABLE, 7)],
    ],
)
def test_reductions_follow_any_strides(shape, kept):
    for layout in LAYOUTS:
        assert_reduces("sum", samples("float32", shape), kept, layout)
        assert_reduces("max", samples("float32", shape) - 9, kept, layout)
        if kept == len(shape) - 1 and len(shape) < 8:
            assert_reduces("argmin", samples("float32", shape).round(), kept, layout)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("shape", "layout"), [((300_000,), "gapped"), ((32, 9000), "transposed")])
def test_a_long_sum_keeps_its_digits(shape, layout, dtype):
    assert_reduces("sum", np.full(shape, 0.1, dtype), len(shape) - 1, layout)


def assert_multiplies(dtype, batch, n, k, m, layouts=("contiguous", "contiguous")):
    a = Twins(samples(dtype, (*batch, n, k)), layouts[0])
    b = Twins(samples(dtype, (k, m), 1), layouts[1], shape=(*batch, k, m))
    out = zeros(dtype, (*batch, n, m))
    assert_same_as_numpy(
        "matmul", out, a, b, roundings=16, scale=0 if dtype == "float16" else k**0.5
    )


def test_matmul_agrees_in_every_dtype(dtype):
    if dtype != "bool":
        assert_multiplies(dtype, (2,), 17, 5, 3)
        assert_multiplies(dtype, (), 7, 300, 19, ("transposed", "transposed"))
        assert_multiplies(dtype, (), 67, 301, 1)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integer_matmul_wraps(dtype):
    a = Twins(np.full((2, 3), np.iinfo(dtype).max // 2, dtype))
    assert_same_as_numpy("matmul", zeros(dtype, (2, 2)), a, Twins(np.full((3, 2), 7, dtype)))


def test_a_long_dot_product_keeps_its_digits():
    a = Twins(np.full((2, 1, 2**18), 0.1, "float32"), "gapped")
    b, out = Twins(np.full((2, 2**18, 1), 2, "float32"), "reversed"), zeros("float32", (2, 1, 1))
    backend().kernels.matmul(out.device, a.device, b.device)
    np.testing.assert_allclose(out.device_values(), 0.1 * 2**19, 1e-6)


def test_a_batch_of_dot_products_never_stores_the_products(monkeypatch):
    rows = Twins(samples("float32", (8, 1, 1, 5000)), shape=(8, 8, 1, 5000))
    columns = Twins(samples("float32", (8, 5000, 1), 1), shape=(8, 8, 5000, 1))
    out, allocate, borrowed = zeros("float32", (8, 8, 1, 1)), backend().allocator.allocate, []
    monkeypatch.setattr(
        backend().allocator, "allocate", lambda nbytes: borrowed.append(nbytes) or allocate(nbytes)
    )
    assert_same_as_numpy("matmul", out, rows, columns, roundings=16, scale=70)
    assert sum(borrowed) < rows.block.nbytes


@pytest.mark.parametrize(
    "shape", [(301, 67), (6001, 3), (3, 70_001), (2, 3, 33, 101), (*(2,) * 7, 11, 13)]
)
def test_a_matrix_times_a_vector_follows_any_strides(shape):
    *batch, n, k = shape
    layouts = LAYOUTS[:2] if batch else LAYOUTS  # gaps along many axes take too much memory
    # Whole numbers, so that no order of adding rounds.
    matrix, vector = samples("float32", shape).round(), samples("float32", (*batch, k), 1).round()
    for layout, other in zip(layouts, layouts[::-1], strict=True):
        a, b = Twins(matrix, layout), Twins(vector[..., None], other)
        assert_same_as_numpy("matmul", zeros("float32", (*batch, n, 1)), a, b)
        a, b = Twins(vector[..., None, :], other), Twins(matrix.mT, layout)
        assert_same_as_numpy("matmul", zeros("float32", (*batch, 1, n)), a, b)


@pytest.mark.parametrize("matmul", ["naive", "tiled", "tuned"])
def test_matmul_follows_any_strides(matmul):
    with use_kernels(matmul=matmul):
        for layouts in itertools.product(LAYOUTS, repeat=2):
            assert_multiplies("float32", (), 19, 21, 35, layouts)
        assert_multiplies("float32", (), 1, 1, 1)
        assert_multiplies("float32", (2,) * 7, 1, 2, 1, ("gapped", "gapped"))


@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_matmul_of_many_tiles_is_right_at_their_edges(layout):
    assert_multiplies("float32", (), 515, 11, 517, (layout, layout))


def assert_indexes(dtype, rows, places, length, layout="contiguous", same_index=False):
    positions = np.random.default_rng(0).integers(
        0, places, length if same_index else (*rows, length)
    )
    index = Twins(positions, layout, shape=(*rows, length))
    indexed = Twins(samples(dtype, (*rows, places)), layout)
    assert_same_as_numpy("gather", zeros(dtype, (*rows, length), layout), indexed, index)
    values = Twins(samples(dtype, (*rows, length), 1), layout)
    assert_same_as_numpy("scatter", indexed, index, values, False)
    scale = 0 if dtype == "float16" else length
    assert_same_as_numpy("scatter", indexed, index, values, True, roundings=4, scale=scale)


def test_gather_and_scatter_agree_in_every_dtype(dtype):
    assert_indexes(dtype, (3,), 7, 40)


def test_scatter_add_loses_nothing_when_all_values_aim_at_a_few_places():
    out, values = zeros("float32", 3), Twins(np.ones(300_000, "float32"))
    assert_same_as_numpy("scatter", out, Twins(np.arange(300_000) % 3), values, True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gather_and_scatter_follow_any_strides(layout):
    assert_indexes("float32", (), 5, 1009, layout)
    assert_indexes("float32", (70,), 9, 11, layout, same_index=True)
    assert_indexes("float32", UNMERGEABLE[:-1], 3, 2, layout)
