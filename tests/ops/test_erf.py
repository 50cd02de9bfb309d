"""erf on the host comes from a table, which must not show in the digits."""

import math

import numpy as np
import pytest

import edutensor as et


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_erf_is_as_good_as_rounded_from_the_true_value(dtype):
    random = np.random.default_rng(0)
    sizes = np.concatenate([random.uniform(0, 5, 50_000), 10 ** random.uniform(-45, 0, 10_000)])
    x = (sizes * random.choice([-1, 1], len(sizes))).astype(dtype)
    true = np.array([math.erf(value) for value in x.tolist()])
    found = et.tensor(x, device="cpu").erf().numpy()
    last_places = np.abs(found - true) / np.spacing(np.abs(true).astype(dtype))
    assert last_places.max() <= 0.6


def test_erf_keeps_signs_and_nan_and_levels_off():
    x = et.tensor([-0.0, 0.0, math.nan, 4, -1e30, math.inf], device="cpu")
    assert str(x.erf().tolist()) == "[-0.0, 0.0, nan, 1.0, -1.0, 1.0]"
    assert x[-1].erf().item() == 1
