import pytest

import edutensor as et
from edutensor import viz
from tests.capturing.test_memory import prepared
from tests.viz.legibility import assert_legible


def texts(view):
    return "\n".join(map(view.text, range(view.steps)))


def test_it_shows_each_pass_with_the_line_the_source_and_what_stays_out(accelerator):
    @et.capture
    def f(x):
        x.max()
        return (x @ x * 2 + 1).sum()

    f(et.ones(4, 4, device=accelerator))
    view = viz.program(f)
    assert "b1 = max(b0)" in view.text(1)
    wanted = ["return (x @ x * 2 + 1).sum()", "matmul is not elementwise", "sum is not elementwise"]
    source = "t0 = multiply(x0, x1)" if accelerator.type == "sim" else "lanes t0 = x0 * x1;"
    assert [
        words for words in [*wanted, source, "128 B in place of 256 B"] if words not in view.text(2)
    ] == []
    assert "3 launches in place of 5" in view.text(-1)


@pytest.mark.parametrize("name", ["cnn", pytest.param("transformer", marks=pytest.mark.slow)])
def test_a_training_step_is_legible_and_its_replay_shows_in_the_other_views(device, name):
    step, batch = prepared(name, device)
    captured, recordings = et.capture(step), []
    for _ in range(4):
        with et.record() as rec:
            captured(*batch)
        recordings.append(rec)
    assert_legible(viz.program(captured))
    assert ("no fused kernel" in texts(viz.program(captured))) == (device.type == "cpu")
    assert captured.replays == 1
    assert ("matmul" in texts(viz.timeline(rec))) and str(device) in viz.memory(rec).text()
    assert "ops from" in viz.compare(*recordings[-2:]).text()
    assert "<iframe" in viz.tabs(rec).widget().value


def test_an_empty_program_and_mistakes():
    f = et.capture(lambda x: x)
    with pytest.raises(ValueError, match="Call it first"):
        viz.program(f)
    with pytest.raises(TypeError, match="capture"):
        viz.program(print)
    f(et.ones(1))
    assert_legible(viz.program(f))
