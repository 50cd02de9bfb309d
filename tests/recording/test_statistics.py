import numpy as np
import pytest

import edutensor as et
from edutensor.recording.statistics import statistics_of


def test_a_large_tensor_is_summed_up_as_it_was_when_made(device):
    values = np.random.default_rng(0).normal(size=(70, 90)).astype(np.float32)
    x = et.tensor(values, device=device)
    with et.record() as rec:
        y = x.relu()
        y.zero_()
    (relu,) = (event for event in rec.events if event.name == "relu")
    found, expected = rec.log.tensors[relu.outputs[0]].statistics, values.clip(0)
    assert (found.low, found.high, found.zeros) == (0, expected.max(), (expected == 0).sum())
    assert (found.mean, found.norm) == pytest.approx((expected.mean(), np.linalg.norm(expected)))
    assert list(found.histogram) == np.histogram(expected, 16)[0].tolist()
    assert max(found.thumbnail.rows, found.thumbnail.columns) <= 32


def test_what_is_not_finite_is_counted_apart_and_nothing_overflows():
    found = statistics_of(np.array([np.nan, np.inf, -np.inf, 3e300, -4e300]))
    assert (found.nans, found.infinities, found.low) == (1, 2, -4e300)
    assert found.norm == pytest.approx(5e300)
