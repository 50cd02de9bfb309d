from contextlib import suppress

import pytest

import edutensor as et
from edutensor import viz
from edutensor.utils.checkpoint import checkpoint
from edutensor.viz.memory_view.footprint import SHARES, Footprint
from edutensor.viz.scene import colors
from edutensor.viz.scene.marks import Shape
from tests.recording import programs
from tests.viz.legibility import assert_legible, hovers, labels


def footprint(rec, name="tiny:0"):
    return Footprint(rec.log, next(device for device in rec.log.devices if device.name == name))


def shares(each, moment):
    return dict(zip(SHARES, each.shares[:, moment].tolist(), strict=True))


def test_a_training_step_is_split_by_purpose():
    with programs.small_device(2**20) as tiny:
        rec = programs.training(tiny)
    each, weights = footprint(rec), 4 * (64 * 32 + 32 + 32 * 10 + 10)
    assert shares(each, -1) == {
        "parameters": weights,
        "optimizer state": 2 * weights,
        "gradients": weights,
        "saved activations": 0,
        "the rest": 0,
    }
    before_backward = shares(each, rec.log.passes[0].start - 2)
    assert before_backward["gradients"] == 0
    assert before_backward["saved activations"] >= 4 * 16 * (64 + 32)
    assert (each.shares.sum(axis=0) == each.allocated).all()


def test_the_peak_and_its_largest_blocks_are_named():
    with programs.small_device(2**16) as tiny, et.record() as rec:
        x = et.ones(256, device=tiny, requires_grad=True)
        big = x.expand(8, 256).exp()
        del big
    view = viz.memory(rec)
    assert "tiny:0 peaks at 9 KiB" in view.text() and "ends with 1 KiB" in view.text()
    assert "The largest share is saved activations, with 8 KiB" in view.text()
    shown = labels(view)
    assert shown[shown.index("Largest blocks at the peak") + 1 :][:4] == [
        "8 KiB",
        "big",
        "1 KiB",
        "x",
    ]
    assert "big: 8,192 bytes at address 1,024" in hovers(view)
    assert "big: 8,192 bytes at address 1,024" not in hovers(view, -2)


def test_what_a_checkpoint_recomputes_is_saved_and_named():
    with programs.small_device(2**16) as tiny, et.record() as rec:
        x = et.ones(256, device=tiny, requires_grad=True)
        checkpoint(lambda t: t.exp().tanh().sigmoid(), x).sum().backward()
    each = footprint(rec)
    assert shares(each, rec.log.passes[0].start)["saved activations"] == 1024
    assert shares(each, each.peak)["saved activations"] == 4 * 1024
    assert "3 × recomputed value" in labels(viz.memory(rec))


def test_reserved_memory_stays_after_a_free(opencl):
    with et.record() as rec:
        et.ones(4096, device=opencl)
    each = footprint(rec, str(opencl))
    assert each.allocated[-1] == each.allocated[0]
    assert each.reserved[-1] == et.memory_stats(opencl).reserved >= each.allocated[0] + 4 * 4096


def test_a_refused_request_is_drawn_to_scale_beside_the_holes():
    view = viz.memory(programs.fragmenting())
    assert (
        "2 KiB free, but in 2 holes, and the largest has 1 KiB: memory is fragmented" in view.text()
    )
    assert labels(view).count("1 KiB free") == 2
    boxes = [m for m in view._scene.marks if isinstance(m, Shape) and m.shown.at(view.steps - 1)]
    (request,) = (box.bounds() for box in boxes if box.edge == colors.ERROR)
    hole = next(box.bounds() for box in boxes if box.shown.hover == "1 KiB free")
    assert (request[2] - request[0]) / (hole[2] - hole[0]) == pytest.approx(1.5, rel=0.02)


@pytest.mark.parametrize(
    ("size", "words"), [(900, "exhausted"), (10**9, "more than all of its 4 KiB")]
)
def test_other_refusals_say_why(size, words):
    with programs.small_device(4096) as tiny, suppress(RuntimeError), et.record() as rec:
        first = et.ones(256, device=tiny)
        et.ones(size, device=first.device)
    assert words in viz.memory(rec).text()
    assert_legible(viz.memory(rec))


def test_a_large_unchanging_base_does_not_flatten_the_chart():
    with programs.small_device(2**22) as tiny:
        data = et.ones(2**18, device=tiny)
        with et.record() as rec:
            data[:16].exp()
    assert any("the axis starts at 1 MiB" in text for text in labels(viz.memory(rec)))


def test_a_long_recording_is_thinned_and_keeps_its_peak():
    view = viz.memory(programs.recorded("looping"))
    assert view.steps == 122
    assert "The steps show 120 of" in view.text()
    assert any("its peak" in view.text(step) for step in range(view.steps - 1))


@pytest.mark.parametrize("program", programs.ALL)
def test_every_step_is_legible(program):
    assert_legible(viz.memory(programs.recorded(program)))


def test_a_full_device_is_shown_with_the_capacity_that_it_had():
    with programs.small_device(1024) as tiny:
        with suppress(RuntimeError), et.record() as rec:
            et.ones(256, device=tiny).exp()
        et.set_capacity(tiny, 2**20)
    view = viz.memory(rec)
    assert "Nothing is free: memory is exhausted." in view.text()
    assert "Addresses 0 to 1 KiB of tiny:0" in labels(view)


def test_a_step_tells_of_every_device_that_it_changes():
    with programs.small_device(2**16) as tiny:
        x = et.ones(2, 2, device=tiny)
        with et.record() as rec:
            et.ones(64), et.ones(64, device=tiny)  # so that no peak divides the step
            x.T.cpu()
    view = viz.memory(rec)
    (told,) = (view.text(step) for step in range(view.steps) if "Tensor.to" in view.text(step))
    assert "tiny:0 now holds 16 B." in told and "cpu now holds" in told


def test_namesakes_in_a_sentence_are_counted():
    x = et.ones(4, requires_grad=True)
    with et.record() as rec:
        (x * x).sum().backward()
    view = viz.memory(rec)
    assert any("frees 32 B of 2 × gradient of x." in view.text(n) for n in range(view.steps))


def test_a_leak_names_the_line_that_holds_on():
    model, history = et.nn.Linear(64, 64), []
    with et.record() as rec:
        for _ in range(5):
            loss = model(et.randn(32, 64)).tanh().sum()
            history.append(loss)
    assert "(history.append(loss)), which keeps 5 results" in viz.memory(rec).text()
