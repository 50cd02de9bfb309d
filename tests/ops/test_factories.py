"""Factories: their values, their options, and random numbers that are alike on every device."""

import math

import numpy as np
import pytest

import edutensor as et
from tests.ops import snippets

RANDOM = [
    "et.rand(50, **k)",
    "et.randn(5, 10, **k)",
    "et.normal(1, 2, (50,), **k)",
    "et.randint(-9, 9, (50,), **k)",
    "et.randperm(50, **k)",
    "et.empty(50).uniform_(-1, to=1, **k)",
    "et.empty(50).normal_(**k)",
    "et.ones(20).multinomial(10, **k)",
]
FACTORIES = [
    *RANDOM[:5],
    *[f"et.{name}(2, 3, **k)" for name in ("zeros", "ones", "empty", "eye", "arange")],
    *[f"et.{name}_like(et.ones(2), **k)" for name in ("zeros", "ones", "empty", "rand", "randn")],
    "et.full((2,), 7, **k)",
    "et.full_like(et.ones(2), 7, **k)",
    "et.linspace(0, 1, 3, **k)",
    "et.tensor([1, 2], **k)",
    "et.ones(1).new_zeros(2, **k)",
]


def made(source, **keywords):
    return snippets.run(source, {"et": et, "k": keywords})


@pytest.mark.parametrize(
    ("source", "dtype", "values"),
    [
        ("et.zeros(1, 2)", et.float32, [[0, 0]]),
        ("et.ones(size=())", et.float32, 1),
        ("et.full([2], 7)", et.int64, [7, 7]),
        ("et.full((1,), True)", et.bool, [True]),
        ("et.full_like(et.arange(2), 2.9)", et.int64, [2, 2]),
        ("et.arange(3).new_full((1,), 5)", et.int64, [5]),
        ("et.arange(5, 0, -2)", et.int64, [5, 3, 1]),
        ("et.arange(2**60, 2**60 + 2)", et.int64, [2**60, 2**60 + 1]),
        ("et.arange(0, 1, 0.25)", et.float32, [0, 0.25, 0.5, 0.75]),
        ("et.arange(0)", et.int64, []),
        ("et.linspace(0, 1, 3)", et.float32, [0, 0.5, 1]),
        ("et.eye(2, 3)", et.float32, [[1, 0, 0], [0, 1, 0]]),
    ],
)
def test_a_factory_makes_its_values_on_the_default_device(source, dtype, values, device):
    with device:
        x = made(source)
    assert (x.device, x.dtype, x.tolist()) == (device, dtype, values)


@pytest.mark.parametrize("source", FACTORIES)
def test_every_factory_takes_options_and_a_keyword_wins_over_them(source):
    options = et.TensorOptions(device="sim:1", dtype="float16", requires_grad=True)
    x = made(source, options=options, dtype=et.float64)
    assert (str(x.device), x.dtype, x.requires_grad, x.is_leaf) == ("sim:1", et.float64, True, True)
    with pytest.raises(TypeError, match="names= is not supported"):
        made(source, names=None)


def test_a_tensor_like_another_has_its_dtype_and_device_but_no_gradient(accelerator):
    x = et.ones(2, 3, dtype=et.float16, device=accelerator, requires_grad=True).T
    for y in (et.zeros_like(x), et.rand_like(x), x.new_ones(3, 2)):
        assert (y.shape, y.options(), y.requires_grad) == ((3, 2), x.options(), False)
        assert y.is_contiguous()


@pytest.mark.parametrize("source", RANDOM)
def test_one_seed_gives_the_same_numbers_on_every_device(source, accelerator):
    et.manual_seed(3)
    first, second = made(source).tolist(), made(source).tolist()
    et.manual_seed(3)
    with accelerator:
        assert made(source, generator=et.Generator().manual_seed(3)).tolist() == first
        assert made(source).tolist() == first != second


@pytest.mark.parametrize(
    ("source", "mean", "std"),
    [
        ("et.rand(20_000)", 0.5, 1 / math.sqrt(12)),
        ("et.randn(20_000)", 0, 1),
        ("et.normal(3, 0.5, (20_000,))", 3, 0.5),
        ("et.empty(20_000).normal_(3, 0.5)", 3, 0.5),
        ("et.empty(20_000).uniform_(-1, 3)", 1, 4 / math.sqrt(12)),
        ("et.randint(2, 4, (20_000,))", 2.5, 0.5),
        ("et.tensor([1.0, 0.0, 4.0]).multinomial(20_000, True)", 1.6, 0.8),
    ],
)
def test_random_numbers_follow_their_distribution(source, mean, std):
    values = made(source).numpy()
    np.testing.assert_allclose([values.mean(), values.std()], [mean, std], atol=0.03)


def test_rand_never_rounds_up_to_one():
    assert et.rand(50_000, dtype=et.float16).max() < 1


def test_a_draw_without_replacement_has_each_index_once():
    assert et.randperm(30).sort().values.tolist() == list(range(30))
    assert et.ones(2, 5).multinomial(5).sort().values.tolist() == [list(range(5))] * 2


@pytest.mark.parametrize("name", ["zeros", "ones", "empty", "rand", "randn", "eye"])
def test_a_size_that_no_device_can_hold_is_refused_at_once(name, device):
    with pytest.raises(et.OutOfMemoryError, match="4,000,000,000,000 bytes"):
        getattr(et, name)(10**6, 10**6, device=device)


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("et.zeros(2, -1)", RuntimeError, "cannot be negative"),
        ("et.zeros(2.0, 3)", TypeError, "whole numbers"),
        ("et.zeros()", TypeError, "Give the size once"),
        ("et.full((2,), 300, dtype='uint8')", RuntimeError, "300 does not fit uint8"),
        ("et.full((2,), [1])", TypeError, "A number is needed"),
        ("et.arange(0, 5, -1)", RuntimeError, "do not lead from 0 to 5"),
        ("et.arange(0, 2, 0.5, dtype='int64')", RuntimeError, "needs whole numbers"),
        ("et.linspace(-1, 300, 3, dtype='uint8')", RuntimeError, "does not fit uint8"),
        ("et.rand(2, dtype='int64')", RuntimeError, "Use randint"),
        ("et.randint(0, 5)", TypeError, "size a tuple"),
        ("et.randint(-2, 5, (1,), dtype='uint8')", RuntimeError, "uint8 cannot hold -2 to 4"),
        ("et.randint(3, (1,), dtype='bool')", RuntimeError, "bool cannot hold 0 to 2"),
        ("et.normal(0, -1, (1,))", RuntimeError, "must not be negative"),
        ("et.ones(1, dtype='int64', requires_grad=True)", RuntimeError, "Use floats"),
        ("et.rand(1, generator=3)", TypeError, "Generator"),
    ],
)
def test_a_bad_argument_is_named(source, kind, message):
    with pytest.raises(kind, match=message):
        made(source)


def test_the_initial_seed_replays_a_generator():
    first = et.Generator()
    assert first.seed() == first.initial_seed()
    drawn = et.rand(3, generator=first).tolist()
    again = et.Generator().manual_seed(first.initial_seed())
    assert et.rand(3, generator=again).tolist() == drawn


def test_a_seed_gives_the_numbers_that_pytorch_prints(device):
    et.manual_seed(123)
    assert et.rand(3, device=device).tolist() == pytest.approx([0.2961, 0.5166, 0.2517], abs=5e-5)
    et.manual_seed(42)
    assert et.randn(3, device=device).tolist() == pytest.approx([0.3367, 0.1288, 0.2345], abs=5e-5)
