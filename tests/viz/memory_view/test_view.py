from contextlib import ExitStack, suppress

import pytest

import edutensor as et
from edutensor import viz
from edutensor.utils.checkpoint import checkpoint
from edutensor.viz.analyses.leaks import leaks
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
        "capture's workspace": 0,
        "data": 0,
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
        "big",
        "8 KiB",
        "x",
        "1 KiB",
    ]
    assert "big: 8,192 bytes at address 1,024" in hovers(view)
    assert "big: 8,192 bytes at address 1,024" not in hovers(view, -2)


def test_what_a_checkpoint_recomputes_is_saved_and_named():
    with programs.small_device(2**16) as tiny, et.record() as rec:
        x = et.ones(256, device=tiny, requires_grad=True)
        checkpoint(lambda t: t.exp().tanh().sigmoid(), x + 1).sum().backward()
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


def hooked(model, kept):
    @et.no_grad()
    def keep(module, inputs, output):
        shape = output.shape
        kept.append((shape, output))

    model[0].register_forward_hook(lambda module, inputs, output: output)
    model[1].register_forward_hook(keep)
    return model


def hooked_on_its_input(model, kept):
    model[1].register_forward_pre_hook(lambda module, inputs: kept.append(inputs))
    return model


def hooked_detached(model, kept):
    model[1].register_forward_hook(lambda module, inputs, output: kept.append(output.detach()))
    return model


def keeping_in_forward(model, kept):
    class Keeping(et.nn.Module):
        def forward(self, x):
            hidden = model(x)
            kept.append(hidden)
            return hidden

    return Keeping()


@pytest.mark.parametrize(
    "keeper", [hooked, hooked_on_its_input, hooked_detached, keeping_in_forward]
)
def test_a_leak_inside_a_model_names_its_own_line(keeper, tmp_path):
    model = keeper(et.nn.Sequential(et.nn.Linear(8, 8), et.nn.ReLU()), [])
    with et.record() as rec:
        for _ in range(4):
            model(et.ones(8)).sum().backward()
    rec.save(tmp_path / "leak.json")
    (leak,) = leaks(rec.log)
    assert ("kept.append(" in leak.source.text, leak.nbytes) == (True, 4 * 32)
    assert viz.memory(et.load_recording(tmp_path / "leak.json")).text() == viz.memory(rec).text()


@pytest.mark.parametrize("capacity", [2**16, 4096])
def test_a_leak_is_named_beside_larger_work_and_when_it_fills_the_device(capacity):
    with programs.small_device(capacity) as tiny, suppress(RuntimeError), et.record() as rec:
        history = []
        for _ in range(5):
            et.ones(100_000)
            history.append(et.ones(256, device=tiny))
    assert "is held by line" in viz.memory(rec).text()
    assert [leak.device for leak in leaks(rec.log)] == ["tiny:0"]


@pytest.mark.parametrize("span", ["step", "all", "backward"])
def test_a_data_set_and_weights_of_ones_own_are_no_saved_activations(span):
    with programs.small_device(2**20) as tiny, ExitStack() as recording:
        rec = recording.enter_context(et.record()) if span == "all" else None
        data = [et.ones(1024, 16, device=tiny)]
        w = et.ones(16, 16, device=tiny, requires_grad=True)
        rec = recording.enter_context(et.record()) if span == "step" else rec
        loss = ((data[0][8:16] @ w).tanh() @ w).sum()
        rec = rec or recording.enter_context(et.record())
        loss.backward()
    most = dict(zip(SHARES, footprint(rec).shares.max(axis=1), strict=True))
    assert (most["data"], most["saved activations"]) == (4 * 1024 * 16, 4 * 8 * 16)


def test_by_module_has_only_modules_in_the_models_order():
    model = et.nn.Sequential(et.nn.Linear(8, 8), et.nn.Tanh(), et.nn.Linear(8, 64))
    scale = et.ones(64, requires_grad=True)
    (model(et.ones(4, 8)) * scale).sum().backward()
    with et.record() as rec:
        model(et.ones(4, 8)) * scale
    rows = [row[0].strip() for row in viz.memory(rec)._table(viz.memory(rec).steps - 1)[2:]]
    assert rows == ["Linear (0)", "Tanh (1)", "Linear (2)", "outside any layer"]
