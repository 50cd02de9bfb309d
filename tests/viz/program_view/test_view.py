import pytest

import edutensor as et
from edutensor import viz
from tests.capturing.test_memory import prepared
from tests.viz.legibility import assert_legible, labels


def texts(view):
    return "\n".join(map(view.text, range(view.steps)))


def test_it_shows_each_pass_with_the_line_the_source_and_what_stays_out(accelerator):
    @et.capture
    def f(x):
        x.max()
        return ((x @ x * 2 + 1) @ x).softmax(1).sum(0)

    f(et.ones(4, 4, device=accelerator))
    view = viz.program(f)
    assert "b1 = max(b0)" in view.text(1)
    on_sim = accelerator.type == "sim"
    with_product = [
        "return ((x @ x * 2 + 1) @ x).softmax(1).sum(0)",
        "t1 = multiply(t0, x2)" if on_sim else "lanes t1 = t0 * x2;",
        "192 B in place of 448 B",
        "it can only start a run",
    ]
    by_rows = [
        "t3 = sum(t2)" if on_sim else "TAKE(OP_SUM, r3, t2);",
        "a product is made in tiles",
        "sum does not go along rows",
    ]
    for step, wanted in ((2, with_product), (3, by_rows)):
        assert [words for words in wanted if words not in view.text(step)] == []
    assert "4 launches in place of 11" in view.text(-1)


def test_a_long_kernel_is_drawn_whole_and_leaves_no_gap_in_other_stills(accelerator):
    @et.capture
    def f(x):
        for _ in range(20):
            x = (x + 1).tanh()
        return x

    f(et.ones(4, device=accelerator))
    view = viz.program(f)
    step = next(n for n in range(view.steps) if "become one launch" in view.text(n))
    lines = [line.strip() for line in view.text(step).splitlines()]
    source = lines[1 + next(n for n, line in enumerate(lines) if str(accelerator) in line) :]
    drawn = "".join("".join(labels(view, step)).split())
    assert len(source) > 30 and "".join("".join(source).split()) in drawn
    assert view._still(view.steps - 1).height < view._still(step).height - 100
    assert view._still(0, is_frame=True).height == view._still(step, is_frame=True).height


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
