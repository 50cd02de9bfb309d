"""A lazy layer becomes the usual one, at its first call or when a state is loaded."""

import copy

import pytest

import edutensor as et
from edutensor import nn
from tests.nn.pytorch import assert_same, compare_modules, floats, torch, values


def network(nn):
    return nn.Sequential(
        *(nn.LazyConv2d(4, 3, groups=2), nn.LazyBatchNorm2d(), nn.LazyConvTranspose2d(2, 2)),
        *(nn.Flatten(2), nn.LazyConv1d(3, 2, bias=False), nn.LazyBatchNorm1d(affine=False)),
        *(nn.Flatten(), nn.LazyLinear(out_features=2)),
    )


def test_sizes_come_from_a_loaded_state(device):
    ours, theirs, images = network(nn).to(device), network(torch.nn), floats(3, 6, 5, 5)
    theirs(torch.tensor(images))
    ours.load_state_dict({key: et.tensor(values(x)) for key, x in theirs.state_dict().items()})
    assert [type(x).__name__ for x in ours] == [type(x).__name__ for x in theirs]
    compare_modules(device, ours, theirs, images)


def test_an_optimizer_that_was_made_before_the_first_call_trains_the_layers(device):
    model = copy.deepcopy(network(nn)).to(device)
    optimizer, images = et.optim.SGD(model.parameters(), 0.01), et.randn(3, 6, 5, 5, device=device)
    losses = []
    for _ in range(5):
        optimizer.zero_grad()
        losses.append(model(images).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 2
    assert {type(p) for p in model.parameters()} == {nn.Parameter}
    assert_same(repr(model[-1]), "Linear(in_features=45, out_features=2, bias=True)")


def test_a_parameter_without_a_shape_is_neither_counted_nor_filled():
    layer = nn.LazyLinear(3)
    for use in (lambda p: p.numel(), nn.init.normal_, nn.init.zeros_):
        with pytest.raises(ValueError, match="Call the model on a batch first"):
            use(layer.weight)
