"""Layers and losses on dtypes that are narrow, mixed or no floats."""

import pytest

import edutensor as et
from edutensor import nn
from edutensor.nn import functional as F


def test_a_float16_linear_layer_rounds_after_its_bias(device):
    x = et.full((1, 2), 200.0, dtype=et.half, device=device)
    out = F.linear(x, x, et.tensor([-60000.0], dtype=et.half, device=device))
    assert (out.dtype, out.tolist()) == (et.half, [[20000]])


def test_a_float16_convolution_rounds_after_its_bias(device):
    x = et.full((1, 2, 1, 1), 200.0, dtype=et.half, device=device)
    out = F.conv2d(x, x, et.tensor([-60000.0], dtype=et.half, device=device))
    assert (out.dtype, out.item()) == (et.half, 20000)


def test_the_squared_error_of_integers_is_refused_rather_than_wrapped():
    a, b = et.tensor([3], dtype=et.uint8), et.tensor([100], dtype=et.uint8)
    with pytest.raises(RuntimeError, match="mse_loss needs floats"):
        F.mse_loss(a, b, reduction="sum")
    assert F.mse_loss(a.float(), b).item() == 97**2


@pytest.mark.parametrize("wide", ["input", "target", "weight", "pos_weight"])
def test_binary_cross_entropy_has_the_dtype_of_its_target(wide):
    given = {name: et.ones(2) for name in ("input", "target", "weight", "pos_weight")}
    given[wide] = given[wide].double()
    assert F.binary_cross_entropy_with_logits(**given).dtype is given["target"].dtype


@pytest.mark.parametrize("bias", [None, 0, False])
def test_a_layer_takes_every_usual_way_to_say_no_bias(bias):
    assert nn.Linear(2, 3, bias=bias).bias is None
    assert nn.Conv2d(2, 3, 1, bias=bias).bias is None
