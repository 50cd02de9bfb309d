import pytest

import edutensor as et
from edutensor import nn, viz
from tests.viz import models
from tests.viz.legibility import assert_legible, labels


@pytest.mark.parametrize(
    ("gain", "verdict"),
    [(0.1, "vanishes: in 0 it is about 1e7"), (10, "explodes"), (1, "neither"), (1e30, "infinite")],
)
def test_the_sentence_says_what_becomes_of_the_gradient(gain, verdict):
    model = nn.Sequential(*(nn.Linear(1, 1) for _ in range(8)))
    for layer in model:
        nn.init.constant_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    with et.record() as rec:
        model(et.zeros(1)).sum().backward()
    view = viz.gradients(rec)
    assert verdict in view.text()
    assert_legible(view)


def test_a_bar_is_the_norm_of_all_of_a_layers_gradients():
    model = nn.Sequential(nn.Linear(99, 1))
    with et.record() as rec:
        model(et.ones(99)).sum().backward()
    assert "10" in labels(viz.gradients(rec))


def test_blocks_that_are_alike_are_grouped_alike():
    rows = viz.gradients(models.transformer_step(layers=12)).text().splitlines()[2:]
    blocks = [row.split()[0] for row in rows if row.startswith("blocks")]
    assert blocks == [f"blocks.{index}" for index in range(12)]
