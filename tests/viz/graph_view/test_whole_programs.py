"""Programs as people write them: with a loader, a long loop, a replay, or a bad weight."""

import math

import pytest

import edutensor as et
from edutensor import nn, viz
from edutensor.utils.data import DataLoader, Dataset, IterableDataset
from edutensor.viz.analyses.non_finite import origins
from edutensor.viz.graph_view.repeats import find_repeats
from edutensor.viz.scene import colors, wrap
from tests.viz import models
from tests.viz.graph_view.test_view import sentences
from tests.viz.legibility import assert_legible, labels


def made_by(view):
    return [row[1] for row in view._table(view.steps - 1)[1:] if row[1]]


def opened(view, label):
    return next(x for x in view._scene.targets if x.opens and x.label.startswith(label)).opens()


class Scaled(Dataset):
    def __init__(self):
        self.x = et.rand(128, 4)

    def __len__(self):
        return 128

    def __getitem__(self, i):
        return (self.x[i] - 0.5) / 2


class Streamed(Scaled, IterableDataset):
    def __iter__(self):
        return (self[i] for i in range(128))


@pytest.mark.parametrize("kind", [Scaled, Streamed])
def test_the_fetch_of_a_batch_is_one_box_that_opens(kind):
    model, loader = nn.Sequential(nn.Linear(4, 2)), DataLoader(kind(), batch_size=128)
    with et.record() as rec:
        for batch in loader:
            model(batch).sum().backward()
    view = viz.graph(rec)
    assert made_by(view) == ["DataLoader", "Linear (0)", "sum"]
    inside = opened(view, "DataLoader")
    assert [name.split()[0] for name in made_by(inside)] == ["128", "default_collate"]
    assert made_by(opened(inside, "128"))[1:3] == ["sub(·, 0.5)", "div(·, 2)"]
    assert_legible(view), assert_legible(inside)


def recurrent(poisoned=None):
    cell, x, outputs = nn.Linear(4, 4), et.rand(30, 2, 4), []
    with et.record() as rec:
        h = et.zeros(2, 4)
        for t in range(30):
            h = (cell(h) + x[t] * (math.nan if t == poisoned else 1)).tanh()
            outputs.append(h)
        et.stack(outputs).sum().backward()
    return viz.graph(rec)


def test_the_steps_of_a_recurrent_network_are_one_box_that_opens():
    view = recurrent()
    assert [name.split(",")[0] for name in made_by(view)] == ["30 × linear", "stack", "sum"]
    assert len(view._diagram.links) <= 4 and view.steps < 12
    assert not any("awaits" in text for text in labels(view))
    rounds = opened(view, "30 ×")
    assert made_by(rounds).count("tanh") == 3 and "rounds 3 to 29" in made_by(rounds)
    assert "rounds 5 to 28" in made_by(between := opened(rounds, "rounds"))
    assert sentences(between)[-1] == sentences(rounds)[-1]
    assert "leaves weight.grad and bias.grad" in sentences(rounds)[-1]
    assert_legible(view), assert_legible(rounds)


def test_the_op_that_makes_nan_is_left_out_of_a_folded_loop():
    (said,) = (each for each in sentences(recurrent(poisoned=20)) if "first appears" in each)
    assert ": mul takes" in said


@pytest.mark.parametrize(
    ("steps", "repeats"),
    [
        ("xababab", [(1, 2, 3)]),
        ("aaabaaabaaabc", [(0, 4, 3)]),
        ("abacabacabac", [(0, 4, 3)]),
        ("abab", []),
    ],
)
def test_the_outermost_loop_is_found(steps, repeats):
    assert list(find_repeats(steps)) == repeats


def test_a_replay_is_drawn_as_its_kernels_with_their_own_lines():
    def step(x, w):
        h = x @ w
        return (h.exp() + 1).sum(0), h.T @ x

    captured, x, w = et.capture(step), *(et.ones(8, 8, device="sim:0") for _ in range(2))
    captured(x, w), captured(x, w)
    with et.record() as rec:
        captured(x, w)
    view = viz.graph(rec)
    assert made_by(view) == [e.name for e in rec.events if e.kind == "kernel"] != []
    assert rec.events[[e.kind for e in rec.events].index("kernel")].source.text == "h = x @ w"
    last = view._diagram.boxes[-1]
    sources = [link.source for link in view._diagram.links if link.target is last]
    assert [box.op or view._diagram.tensor(box).name for box in sources] == [made_by(view)[0], "x"]
    assert "matmul" in made_by(view)[0]
    assert_legible(view)


def test_a_replay_reads_what_the_one_before_left():
    w = et.ones(8, device="sim:0")
    captured = et.capture(lambda: w.mul_(2))
    captured(), captured()
    with et.record() as rec:
        captured(), captured()
        w.data.zero_()
        captured()
    first, second, third = (e for e in rec.events if e.cause == "replay")
    assert second.inputs == first.outputs
    assert [rec.log.tensors[e.inputs[0]].values[0] for e in (first, second, third)] == [4, 8, 0]


@pytest.mark.parametrize("depth", [0, 1, 3])
def test_a_weight_with_nan_is_marked_and_nothing_after_it(depth):
    model = nn.Sequential(*(nn.Sequential(nn.Linear(8, 8), nn.Tanh()) for _ in range(3)))
    model[1][0].weight.data[0, 0] = math.nan
    with et.record() as rec:
        model(et.ones(2, 8)).pow(2).mean().backward()
    (origin,) = origins(rec.log)
    assert (origin.place, rec.log.tensors[origin.tensor].name) == ("given", "1.0.weight")
    view = viz.graph(rec, depth)
    ((box, text),) = (x for step in view._sequence.steps for x in step.alarms.items())
    assert box.result == origin.tensor if depth == 3 else text == "NaN in 1.0.weight"
    assert text in labels(view)


def test_nan_that_an_optimizer_makes_is_not_blamed_on_the_next_forward():
    model = nn.Linear(8, 8)
    optimizer = et.optim.Adam(model.parameters(), eps=0)
    with et.record() as rec:
        for _ in range(2):
            model(et.zeros(8)).sum().backward()
            optimizer.step()
    assert {rec.events[origin.event].function for origin in origins(rec.log)} == {"step"}
    (said,) = (each for each in sentences(viz.graph(rec)) if "first appears" in each)
    assert "step changes" in said


def test_long_labels_keep_their_ends_and_the_last_step_rings_no_crowd():
    class TransformerEncoderLayerOfOnesOwnWithRotaryEmbeddings(nn.Linear):
        pass

    layers = (TransformerEncoderLayerOfOnesOwnWithRotaryEmbeddings(64, 64) for _ in range(4))
    model = nn.Sequential(nn.Sequential(*layers))
    view = viz.graph(models.training_step(model, et.ones(2, 64), et.tensor([0, 1]), "cpu"))
    cut = [text for text in labels(view) if "…" in text and "Transf" in text]
    assert [text.rpartition(" ")[2] for text in cut] == [f"(0.{n})" for n in range(4)]
    shown = [mark for mark in view._scene.marks if mark.shown.at(view.steps - 1)]
    assert not [
        x
        for x in shown
        if (getattr(x, "fill", 0), getattr(x, "edge", 0)) == (colors.MARKER, colors.INK)
    ]


def test_a_name_breaks_after_a_dot_and_not_within_a_word():
    assert wrap("blocks.0.attention.weight", 130, mono=True) == [
        "blocks.0.",
        "attention.",
        "weight",
    ]


def test_a_loss_module_is_one_box_and_clipping_has_none():
    model, criterion = nn.Sequential(nn.Linear(2, 1), nn.Sigmoid()), nn.BCELoss()
    x, y = et.ones(3, 2), et.ones(3, 1)
    with et.record() as rec:
        loss = criterion(model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    view = viz.graph(rec)
    rows = [row[:2] for row in view._table(view.steps - 1)[1:]]
    assert rows == [
        ["x", ""],
        ["", "Linear (0)"],
        ["", "Sigmoid (1)"],
        ["y", ""],
        ["loss", "BCELoss"],
    ]
    assert "clip_grad_norm_ changes 0.weight.grad and 0.bias.grad in place" in view.text()
