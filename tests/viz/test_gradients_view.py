import pytest

import edutensor as et
from edutensor import nn, viz
from edutensor.viz.analyses.layer_gradients import dead_layers
from tests.viz import mistakes, models
from tests.viz.legibility import assert_legible, labels


@pytest.mark.parametrize(
    ("gain", "verdict"),
    [
        (0.1, "vanishes: in Linear (0) it is about 1e7"),
        (10, "explodes"),
        (1, "neither"),
        (1e30, "infinite"),
    ],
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


def test_gradients_that_are_huge_in_every_layer_are_not_called_healthy():
    assert "huge in all of them" in viz.gradients(mistakes.deep(nn.ReLU, 3)).text()


def test_a_bar_is_the_norm_of_all_of_a_layers_gradients():
    model = nn.Sequential(nn.Linear(99, 1))
    with et.record() as rec:
        model(et.ones(99)).sum().backward()
    assert "10" in labels(viz.gradients(rec))


def test_blocks_that_are_alike_are_grouped_alike():
    rows = viz.gradients(models.transformer_step(layers=12)).text().splitlines()[2:]
    blocks = [row.split("  ")[0] for row in rows if "blocks" in row]
    assert blocks == [f"Block (blocks.{index})" for index in range(12)]


def test_a_dead_layer_is_not_hidden_by_its_namesake_or_by_its_row():
    encoder, decoder = (
        nn.Sequential(
            *(nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2)) for _ in range(13))
        )
        for _ in range(2)
    )
    nn.init.constant_(encoder[0][0].bias, 1e4)
    with et.record() as rec:
        decoder(encoder(et.ones(2))).sum().backward()
    assert (
        "52 layers. The gradient is exactly 0 in Linear (encoder.0.0), which"
        in viz.gradients(rec).text()
    )
    (dead,) = dead_layers(rec.log)
    assert rec.log.modules[dead.module].path == "encoder.0.0"
    assert dead.source.text.startswith("decoder(encoder(")


def test_each_pass_runs_from_its_own_input():
    maker, judge = nn.Linear(2, 2), nn.Linear(2, 1)
    with et.record() as rec:
        judge(et.ones(2)).backward()
        judge(maker(et.ones(2))).backward()
    assert "From judge back to maker" in viz.gradients(rec).text()


def test_two_leaves_of_one_name_are_two_layers():
    def term(factor):
        w = et.ones(1, requires_grad=True)
        leaves.append(w)
        return w * factor

    leaves = []
    with et.record() as rec:
        (term(1) + term(0)).backward()
    assert "2 layers. The gradient is exactly 0 in w#2" in viz.gradients(rec).text()
