import gc
import weakref

import pytest

import edutensor as et
from edutensor import nn, viz
from edutensor.viz.analyses.findings import findings
from edutensor.viz.analyses.non_finite import origins
from edutensor.viz.player.page import _pages
from tests.recording.programs import wasting
from tests.viz import mistakes, models, programs
from tests.viz.legibility import assert_legible, labels

HEALTHY = {
    "an MLP": models.mlp_step,
    "a CNN": lambda: models.cnn_step("sim:0"),
    "a transformer": lambda: models.transformer_step("sim:0"),
    "a GAN": mistakes.gan,
    "a causal mask": mistakes.attending,
    "bfloat16": lambda: mistakes.mixed(et.bfloat16),
    "float16": lambda: mistakes.mixed(et.float16),
    "a scaler that overflows": lambda: mistakes.mixed(et.float16, 2.0**26),
    "epochs": mistakes.epochs,
    "a captured step": mistakes.captured,
    "a list of detached losses": lambda: mistakes.keeping(et.Tensor.detach),
    "a hook that clips": lambda: mistakes.hooked("clip"),
    "an RNN's states": mistakes.recurrent,
    "an LSTM": mistakes.lstm,
    "a model in float16": mistakes.halved,
    "NaN that is replaced": mistakes.masked_away,
    "accumulation": lambda: mistakes.clearing(nn.Module.zero_grad, every=2, clip=True),
    "gradients that are zeroed in place": lambda: mistakes.clearing(lambda m: m.zero_grad(False)),
    "gradients that decay by hand": lambda: mistakes.clearing(
        lambda model: [p.grad.data.mul_(0.9) for p in model.parameters()]
    ),
    "LBFGS": mistakes.lbfgs,
    "a deep model": lambda: mistakes.deep(nn.ReLU, 2**0.5),
    "a last layer that starts near 0": lambda: mistakes.deep(nn.Tanh, 1, last_gain=1e-8),
}
MISTAKES = [
    (mistakes.log_of_zero, "NaN", "F.one_hot", "The cause is infinity from log, at line"),
    (mistakes.diverging, "NaN", "mse_loss", "lower the learning rate"),
    (mistakes.nan_weight, "NaN", "self.mlp(", "NaN in blocks.1.mlp.2.weight"),
    (mistakes.missing_value, "NaN", "model(x)", "NaN in x before"),
    (mistakes.root_of_zero, "NaN", "sqrt", "infinity from the gradient of sqrt"),
    (lambda: mistakes.attending(0), "NaN", "softmax", "leaves each row a value"),
    (mistakes.dead_relu, "Dead layer", "model(x)", "exactly 0 in Linear (0)"),
    (lambda: mistakes.clearing(id), "Missing zero_grad", "backward()", "old gradient again"),
    (lambda: mistakes.clearing(id, 2, True), "Missing zero_grad", "backward()", ".grad of 0.w"),
    (lambda: mistakes.deep(nn.Sigmoid, 0.5), "Vanishing gradient", "model(x)", "in Linear (0) it"),
    (lambda: mistakes.deep(nn.Tanh, 15), "Exploding gradient", "model(x)", "larger than in"),
    (mistakes.evaluating_with_a_graph, "Leak", "total +=", "a sum over a loop with the graph"),
    (lambda: mistakes.keeping(lambda x: x), "Leak", "losses.append", "4 results, and with that"),
    (mistakes.summing_losses, "Leak", "total += loss", "a sum over a loop, and with that"),
    (lambda: mistakes.hooked("forward"), "Leak", "kept.append(out)", "Remove a hook"),
    (lambda: mistakes.hooked("backward"), "Leak", "kept.append(out[0])", "16 KiB on sim:0"),
    (lambda: mistakes.hooked("clone"), "Leak", "grad.clone()", "4 results, which hold 32 KiB"),
    (mistakes.counting_one_by_one, "Stall", "correct +=", "wait for sim:0 32 times"),
    (lambda: models.mlp_step(steps=3), "Repeated upload", "x.to(device)", "2 more times"),
    (mistakes.numpy_doubles, "Hidden float64", "x - et.from_numpy", "on 2 later lines"),
]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_program_has_no_findings(name):
    assert findings(HEALTHY[name]().log) == []


@pytest.mark.parametrize(("program", "title", "code", "words"), MISTAKES)
def test_a_mistake_is_one_finding_at_its_line(program, title, code, words):
    rec = program()
    assert [(x.title, code in x.source.text) for x in findings(rec.log)] == [(title, True)]
    assert words in viz.findings(rec).text()


def test_the_list_is_ordered_and_is_in_the_tabs_text_and_still():
    rec = mistakes.everything()
    titles = ["NaN", "Dead layer", "Leak", "Stall", *["Repeated upload"] * 2, "Hidden float64"]
    assert [x.title for x in findings(rec.log)] == titles
    view, alone = viz.tabs(rec), viz.findings(rec)
    assert view.text() == f"{alone.text()}\n\n{viz.graph(rec).text()}"
    assert set(labels(alone)) < {getattr(x, "text", "") for x in view._still(0).marks}
    assert_legible(alone)


def test_with_nothing_to_report_the_tabs_are_the_graph():
    rec = programs.diamond()
    assert viz.tabs(rec).text() == viz.graph(rec).text()
    assert viz.findings(rec).text().startswith("No NaN")
    with et.record(values=False) as blind:
        et.zeros(2).log()
    assert "only where values were recorded" in viz.findings(blind).text()


def test_the_harmless_programs_do_have_values_that_are_not_finite():
    for name in ("a causal mask", "a scaler that overflows", "NaN that is replaced"):
        assert origins(HEALTHY[name]().log)


def test_a_round_trip_is_not_also_a_stall():
    found = [(x.title, x.source.text) for x in findings(wasting().log)]
    assert [title for title, code in found if ".cpu()" in code] == ["Round trip"]


def test_findings_do_not_hide_the_error_that_ended_the_block():
    with pytest.raises(RuntimeError), et.record() as rec:
        et.zeros(2).log()
        et.ones(2, 3) @ et.ones(2, 3)
    assert [x.title for x in findings(rec.log)] == ["Error", "Infinity"]
    assert _pages(viz.tabs(rec))[0]["links"][0]["step"] == viz.graph(rec).steps - 1


def test_the_analyses_do_not_keep_a_log_alive():
    log = mistakes.root_of_zero().log
    assert findings(log)
    reference = weakref.ref(log)
    del log
    gc.collect()
    assert reference() is None
