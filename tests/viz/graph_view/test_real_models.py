"""The graph of a model of one's own: opening it, its numbers, and its size."""

import pytest

import edutensor as et
from edutensor import nn, viz
from edutensor.viz.player.page import _pages
from tests.viz import models
from tests.viz.graph_view.test_view import sentences, step_that_says
from tests.viz.legibility import assert_legible, labels


def test_a_module_opens_alone_with_its_own_backward():
    graph = viz.graph(models.transformer_step())
    inside = graph.inside("blocks.1")
    assert "blocks.0" not in " ".join(labels(inside))
    assert "Attention (blocks.1.attention)" in inside.text()
    assert "leaves blocks.1.norm1.weight.grad" in sentences(inside)[-1]
    assert_legible(inside)
    with pytest.raises(ValueError, match=r"nearest are 'blocks\.1'"):
        graph.inside("blocks.7")


@pytest.mark.slow
def test_every_op_of_a_thirty_layer_transformer_is_in_a_page_of_under_10_mb():
    view = viz.graph(models.transformer_step(layers=30))
    pages = _pages(view)
    assert sum(words == "softmax" for page in pages for _, words in page["words"]) == 30
    assert sum(len(page["scene"]) for page in pages) < 10e6


def test_four_blocks_are_drawn_to_the_end_at_depth_4():
    assert "step changes" in sentences(viz.graph(models.transformer_step(layers=4), 4))[-1]


def test_the_inputs_of_a_large_stack_are_drawn_as_few():
    rows = [et.ones(3) for _ in range(500)]
    with et.record() as rec:
        et.stack(rows)
    view = viz.graph(rec)
    assert len(view._scene.marks) < 200
    assert_legible(view)


def test_nan_is_marked_where_it_first_appears_forward_and_backward():
    with et.record() as rec:
        x = et.tensor([0.0, 4.0], requires_grad=True)
        (x.sqrt() * 0).sum().backward()
        (-et.ones(100)).log() + 1
    view = viz.graph(rec)
    said = [each for each in sentences(view) if "where NaN first appears" in each]
    assert [each.split(": ")[-1].split()[0] for each in said] == ["sqrt", "log"]
    assert "first NaN" in labels(view)


def test_reading_a_number_and_clearing_gradients_are_steps():
    model = nn.Linear(1, 1)
    with et.record() as rec:
        loss = model(et.ones(1)).sum()
        loss.item()
        loss.backward()
        model.zero_grad()
    view = viz.graph(rec)
    assert step_that_says(view, "item reads loss") < step_that_says(view, "zero_grad clears")


def test_moving_a_module_adds_no_box_for_its_buffers():
    def boxes(moves_inside):
        model, x = nn.Sequential(nn.BatchNorm1d(2)), et.randn(4, 2, device="sim:0")
        if not moves_inside:
            model.to("sim:0")
        with et.record() as rec:
            model.to("sim:0")(x)
        return viz.graph(rec).text().splitlines()[2:]

    assert boxes(True) == boxes(False)


def test_a_sum_awaits_as_many_gradients_as_there_are_arrows_left():
    norm, x = nn.Sequential(nn.LayerNorm(4)), et.randn(2, 4, requires_grad=True)
    with et.record() as rec:
        h = x + 1
        (h + norm(h)).sum().backward()
    view = viz.graph(rec)
    waits = {x for step in range(view.steps) for x in labels(view, step) if "awaits" in x}
    assert [each.rpartition("awaits ")[2] for each in waits] == ["1"]
