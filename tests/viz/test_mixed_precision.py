"""What the graph, conversions and memory views show of a step under `autocast`."""

import numpy as np
import pytest

import edutensor as et
from edutensor import nn, viz
from edutensor.nn import functional as F
from edutensor.viz.analyses.waste import waste_in
from edutensor.viz.conversions_view.totals import conversions_of
from edutensor.viz.memory_view.footprint import SAVED, Footprint
from tests.viz.legibility import assert_legible, hovers, labels


def step(dtype, factor=1.0, model=None, shape=(64, 16)):
    et.manual_seed(0)
    model = (model or nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))).to("sim")
    x, y = et.rand(shape), et.randint(4, shape[:1])
    with et.record() as rec:
        with et.autocast("sim", dtype, enabled=dtype is not None):
            scores = model(x.to("sim"))
            loss = F.cross_entropy(scores, y.to("sim"))
        (loss * factor).backward()
    return rec


def test_the_graph_marks_where_the_dtype_changes_and_keeps_each_function_whole():
    view = viz.graph(step(et.float16))
    marks = [text for text in hovers(view) if text.startswith("The dtype changes")]
    assert marks == [f"The dtype changes here, from {name}." for name in ("float32", "float16")]
    assert " = cross_entropy" in labels(view)
    assert "Autocast casts 3 tensors to float16 for it" in view.text(2)
    assert "dtype changes" not in labels(viz.graph(step(None)))


def test_autocasts_are_told_from_accidents():
    w = et.ones(2, 2, requires_grad=True)
    with et.record() as rec:
        with et.autocast("cpu"):
            y = (w @ w) * np.ones(2)
            w @ w + w
        y.sum().backward()
    casts = [(x.kind, x.event.name) for x in conversions_of(rec.log) if x.event.kind == "cast"]
    assert casts == [
        ("autocast", "float32 to bfloat16"),
        ("cast", "bfloat16 to float64"),
        ("cast", "bfloat16 to float32"),
        ("cast", "float64 to bfloat16"),
        ("autocast", "bfloat16 to float32"),
    ]
    assert [(x.title, "quadruples" in x.finding) for x in waste_in(rec.log)] == [
        ("Hidden float64", True)
    ]


def test_gradients_that_underflow_are_named_unless_the_loss_is_scaled():
    view = viz.conversions(step(et.float16, 1e-7))
    shown = " ".join(labels(view))
    assert "turns 256 of 256 values in the gradient of scores into 0" in shown
    assert "2.weight (100%)" in shown and "Gradients underflow at line" in view.text(-1)
    large = " ".join(labels(viz.conversions(step(et.float16, 1e-7, shape=(1000, 16)))))
    assert "1,024 of the first 1,024 values" in large
    for harmless in step(et.float16, 1e-7 * 2**16), step(et.bfloat16, 1e-7), step(et.float16, 0):
        assert waste_in(harmless.log) == []


@pytest.mark.parametrize("kind", ["linear", "convolution"])
def test_saved_activations_shrink(kind):
    def most_saved(dtype):
        if kind == "linear":
            log = step(dtype).log
        else:
            layers = nn.Conv2d(4, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 6), nn.Flatten()
            log = step(dtype, model=nn.Sequential(*layers), shape=(16, 4, 8, 8)).log
        device = next(each for each in log.devices if each.name == "sim:0")
        return Footprint(log, device).shares[SAVED].max()

    assert most_saved(et.bfloat16) < 0.6 * most_saved(None)


def test_the_memory_view_says_what_16_bits_have_saved():
    view = viz.memory(step(et.bfloat16))
    assert "6.25 KiB, not 12 KiB" in labels(view)  # x, the hidden layer and the second weight
    assert "In float32 they would take 13.5 KiB" in view.text(-1)  # that weight needs no copy
    assert "In float32" not in viz.memory(step(None)).text(-1)


def test_every_view_of_a_saved_recording_in_bfloat16_is_legible(tmp_path):
    step(et.bfloat16).save(tmp_path / "step.json")
    rec = et.load_recording(tmp_path / "step.json")
    for view in (viz.graph, viz.conversions, viz.memory, viz.gradients, viz.timeline):
        assert_legible(view(rec))
    assert_legible(viz.graph(rec, primitives=True))
