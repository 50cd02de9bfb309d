import numpy as np
import pytest

import edutensor as et


def test_the_digits_are_split_without_loss_or_overlap():
    (x, y), train, test = (et.datasets.digits(part) for part in (None, True, False))
    assert (x.shape, x.dtype, y.dtype) == ((1797, 64), et.float32, et.int64)
    assert (x.min().item(), x.max().item()) == (0, 1)
    assert np.bincount(y).tolist() == [178, 182, 177, 183, 181, 182, 181, 179, 174, 180]
    assert (len(train.labels), len(test.labels)) == (1437, 360)
    assert sorted(train.inputs.tolist() + test.inputs.tolist()) == sorted(x.tolist())


@pytest.mark.parametrize("name", ["digits", "moons", "spirals"])
def test_data_is_the_same_on_the_default_device_or_a_given_one(device, name):
    def made(**options):
        et.manual_seed(2)
        return [(part.device, part.tolist()) for part in getattr(et.datasets, name)(**options)]

    expected = [(device, values) for _, values in made()]
    assert made(device=device) == expected
    with et.device(device):
        assert made() == expected


def test_moons_lie_on_two_half_circles():
    x, y = (part.numpy() for part in et.datasets.moons(101, noise=0))
    offsets = x - y[:, None] * [1, 0.5]
    np.testing.assert_allclose(np.hypot(*offsets.T), 1, 1e-6)
    assert (offsets[:, 1] * (1 - 2 * y) >= -1e-6).all()
    assert np.bincount(y).tolist() == [51, 50]


def test_the_arms_of_the_spirals_do_not_touch():
    x, y = (part.numpy() for part in et.datasets.spirals(400, noise=0, classes=4))
    distances = np.linalg.norm(x[:, None] - x, axis=2)
    assert distances[y[:, None] != y].min() > 0.1
    assert np.bincount(y).tolist() == [100] * 4


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="train is True"):
        et.datasets.digits("test")
    with pytest.raises(ValueError, match="noise"):
        et.datasets.moons(noise=-1)
