import pytest

import edutensor as et
from tests.models.networks import cnn, examples, losses, mlp, transformer
from tests.nn.pytorch import torch, twin_modules, values


@pytest.mark.parametrize("network", [mlp, cnn, transformer])
def test_a_whole_model_follows_pytorchs_loss_for_20_steps(device, network):
    ours, theirs = twin_modules(device, network)
    expected = losses(torch, network, theirs, 20)
    assert expected[-1] < 0.8 * expected[0]
    assert losses(et, network, ours, 20, device) == pytest.approx(expected, rel=1e-3)
    x = examples(network)[0]
    predicted = values(ours.eval()(et.tensor(x, device=device)))
    assert predicted == pytest.approx(values(theirs.eval()(torch.tensor(x))), abs=5e-3)
