"""The plugin's own exp, log and so on over all of float32, where the kit tries few values."""

import math

import numpy as np
import pytest

import edutensor as et

EPS, TINY = np.finfo(np.float32).eps, np.finfo(np.float32).tiny


def numbers(seed, count=20_000):
    """Of every size, near 1, near multiples of pi / 2, and ordinary."""
    random = np.random.default_rng(seed)
    sizes = [
        2 ** random.uniform(-125, 127.9, count),
        1 + random.normal(size=count) * 2 ** random.uniform(-24, -1, count),
        random.integers(1, 10**5, count) * math.pi / 2,
        random.integers(0, 40, count),
        random.uniform(0, 5, count),
        random.uniform(0, 100, count),
    ]
    signed = np.concatenate(sizes) * random.choice([-1, 1], len(sizes) * count)
    return random.permutation(signed).astype(np.float32)


def assert_near(actual, exact, roundings):
    actual, rounded = actual.cpu().numpy(), exact.astype(np.float32)
    is_near = abs(actual - exact) <= roundings * EPS * abs(exact) + TINY
    wrong = ~(is_near | (actual == rounded) | (np.isnan(actual) & np.isnan(exact)))
    assert not wrong.any(), (np.flatnonzero(wrong)[:5], actual[wrong][:5], exact[wrong][:5])


@pytest.mark.parametrize("op", ["exp", "log", "log1p", "sqrt", "sin", "cos", "tanh", "erf"])
@np.errstate(all="ignore")
def test_a_function_is_within_the_contracts_tolerance(op, webgpu):
    x, function = numbers(0), np.vectorize(math.erf) if op == "erf" else getattr(np, op)
    assert_near(getattr(et.tensor(x, device=webgpu), op)(), function(x.astype(float)), 8)


@pytest.mark.parametrize(
    ("op", "roundings"), [("pow", 20), ("divide", 4), ("remainder", 4), ("floor_divide", 4)]
)
@np.errstate(all="ignore")
def test_a_function_of_two_is_within_the_contracts_tolerance(op, roundings, webgpu):
    x, y = numbers(1), numbers(2)
    actual = getattr(et, op)(et.tensor(x, device=webgpu), et.tensor(y, device=webgpu))
    assert_near(actual, getattr(np, op)(x.astype(float), y.astype(float)), roundings)


@pytest.mark.parametrize("op", ["pow", "floor_divide", "log1p"])
def test_zeros_and_infinities_have_the_signs_that_they_have_on_the_cpu(op, webgpu):
    values = et.tensor([0.0, 0.5, 1.0, 3.0, math.inf])
    values = et.cat([values, -values])
    pair = values.repeat(10), values.repeat_interleave(10)
    inputs = pair[:1] if op == "log1p" else pair
    expected = getattr(et, op)(*inputs).numpy()
    actual = getattr(et, op)(*(x.to(webgpu) for x in inputs)).cpu().numpy()
    np.testing.assert_allclose(actual, expected, 1e-6)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


def test_small_whole_powers_and_quotients_are_exact(webgpu):
    x = et.arange(1.0, 200.0, device=webgpu)
    assert (x**3).tolist() == [n**3 for n in range(1, 200)]
    assert (x * 7 / x).tolist() == [7] * 199
    assert (2 ** x[:100]).tolist() == [2.0**n for n in range(1, 101)]


@np.errstate(all="ignore")
def test_casts_round_as_numpy_does(webgpu):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    wide = halves.astype(np.float32)
    ties = np.concatenate([(wide[1:] + wide[:-1]) / 2, numbers(3)])
    random = np.random.default_rng(4)
    longs = random.integers(-(2**63), 2**63, 20_000) >> random.integers(0, 64, 20_000)
    for values, dtype in [(halves, "float32"), (ties, "float16"), (longs, "float32")]:
        actual = et.tensor(values, device=webgpu).to(getattr(et, dtype)).cpu().numpy()
        np.testing.assert_array_equal(actual, values.astype(dtype))


def test_long_integers_divide_as_in_python(webgpu):
    random = np.random.default_rng(5)
    a, b = random.integers(-(2**63), 2**63, (2, 5000)) >> random.integers(0, 62, (2, 5000))
    x, y = et.tensor(a, device=webgpu), et.tensor(b | 1, device=webgpu)
    assert [(x // y).tolist(), (x % y).tolist()] == [
        (a // (b | 1)).tolist(),
        (a % (b | 1)).tolist(),
    ]
