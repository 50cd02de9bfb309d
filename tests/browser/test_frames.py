"""Views fit their frames, from a phone to a projector."""

import numpy as np
import pytest

import edutensor as et
from edutensor import nn, viz
from edutensor.diagnosis import Diagnosis
from edutensor.viz.device_table import _DeviceTable
from tests.browser.screen import faults, on_screen, press, sentence, target
from tests.recording.programs import fragmenting, recorded
from tests.viz import models, programs
from tests.viz.test_device_table import PLUGINS
from tests.workitems import kernels

pytestmark = pytest.mark.slow
NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def two_runs():
    progress = viz.training(lambda x: x, *et.datasets.moons(20), log=True)
    for name in ("stochastic gradient descent", "Adam"):
        progress.start(name)
        for loss in np.geomspace(len(name), 1e-4, 5):
            progress.add(loss)
    return progress


def stepper():
    arguments = kernels.N, kernels.GROUP, *kernels.arguments(0), kernels.N
    return viz.kernel(kernels.source(0, None), *arguments)


LONG = "a_block_whose_name_goes_on_and_on_for_much_longer_than_a_phone_is_wide"


def long_names():
    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = nn.Sequential()
    for name, layer in ((f"{LONG}_first", encoder), (f"{LONG}_last", nn.Linear(8, 8))):
        model.add_module(name, layer)
    model.add_module("flat", nn.Flatten())
    return models.training_step(model, et.rand(4, 2, 8), et.randint(16, (4,)), "sim:0")


def fused():
    @et.capture
    def f(x):
        return ((x @ x * 2 + 1) @ x).softmax(1).sum(0)

    f(et.ones(4, 4, device="sim:0"))
    return viz.program(f)


WRAPPING = {
    "memory": lambda: viz.memory(long_names()),
    "refusal": lambda: viz.memory(fragmenting()),
    "placement": lambda: viz.placement(long_names()),
    "gradients": lambda: viz.gradients(long_names()),
    "compare": lambda: viz.compare(recorded("wasting"), recorded("training"), (LONG, "after")),
    "program": fused,
    "timeline": lambda: viz.timeline(models.cnn_step("sim:0")),
    "conversions": lambda: viz.conversions(recorded("converting")),
    "waste": lambda: viz.conversions(recorded("wasting")),
    "hostile": lambda: viz.conversions(recorded("hostile")),
    "training": two_runs,
    "kernel": stepper,
    "strides": programs.aliases,
    "broadcast": programs.outer_sum,
    "devices": lambda: _DeviceTable(Diagnosis("1", "3", "2", "", "", PLUGINS)),
}


@pytest.mark.parametrize("name", WRAPPING)
def test_all_of_a_view_shows_at_any_width(visit, expect, name):
    page = visit(WRAPPING[name](), 390)
    for width in (390, 820, 1280):
        page.set_viewport_size({"width": width, "height": 720})
        page.evaluate(NEXT_FRAME)
        for key in ("End", "Home", "ArrowRight"):
            page.keyboard.press(key)
            assert faults(page) == [], (width, key)
        expect(page.locator(".more")).to_have_count(0)


def test_a_drawing_that_is_too_wide_stays_legible_and_says_where_there_is_more(visit, expect):
    page = visit(viz.strides(et.ones(12) / 3), 390)
    more, back = (page.get_by_role("button", name=f"Scroll {side}") for side in ("right", "left"))
    assert faults(page) == []
    expect(back).to_have_count(0)
    more.click()
    expect(back).to_be_visible()
    page.set_viewport_size({"width": 1280, "height": 720})
    expect(page.locator(".more")).to_have_count(0)


def test_a_models_graph_fits_any_width_and_keeps_its_step_and_its_lanes_names(visit, expect):
    page = visit(viz.graph(models.transformer_step("sim:0")), 1280)
    press(page, "Back")
    step, frame = sentence(page).inner_text(), page.locator("#frame")
    shown = sorted(on_screen(page))
    for width in (390, 760, 1280):
        page.set_viewport_size({"width": width, "height": 600})
        page.evaluate(NEXT_FRAME)
        assert frame.evaluate("pane => pane.scrollWidth - pane.clientWidth") <= 1
        assert (sentence(page).inner_text(), sorted(on_screen(page))) == (step, shown)
        frame.evaluate("pane => pane.scrollTop = pane.scrollHeight")
        expect(page.get_by_role("button", name="Scroll up").last).to_be_visible()
        page.evaluate(NEXT_FRAME)
        name = frame.get_by_text("sim:0", exact=True).bounding_box()
        assert 0 < name["y"] - frame.bounding_box()["y"] < 30
        assert faults(page) == []
    page.set_viewport_size({"width": 390, "height": 600})
    page.evaluate(NEXT_FRAME)
    target(page, "Block (blocks.1)").click()
    expect(page.locator("#trail")).to_contain_text("blocks.1")


def test_a_table_wraps_its_rows_only_where_it_must(visit, expect):
    page = visit(viz.conversions(recorded("converting")), 390)
    assert "1 (72 B)" in on_screen(page)
    expect(page.locator("table").last).to_contain_class("stacked")
    page.set_viewport_size({"width": 820, "height": 720})
    expect(page.get_by_role("columnheader", name="layout changes")).to_be_visible()


def test_text_that_is_enlarged_wraps_again(visit):
    page = visit(viz.conversions(recorded("wasting")))
    title = page.get_by_text("Round trip")
    before = title.bounding_box()["width"]
    press(page, "Zoom in")
    assert title.bounding_box()["width"] == pytest.approx(1.25 * before, rel=0.05)
    assert faults(page) == []


def test_a_long_name_is_cut_in_the_middle_and_is_whole_on_hover(visit):
    page = visit(viz.gradients(long_names()), 390)
    name = page.get_by_title(f"{LONG}_last").inner_text()
    assert name.startswith("a_block") and "…" in name and name.endswith("wide_last")


@pytest.mark.parametrize("width", [390, 1280])
def test_the_arrow_of_a_copy_joins_its_rows_wherever_they_are(visit, width):
    page = visit(viz.placement(recorded("crossing")), width)
    ends = """path => [0, path.getTotalLength()].map(at =>
        DOMPoint.fromPoint(path.getPointAtLength(at)).matrixTransform(path.getScreenCTM()).toJSON())"""
    arrow = page.locator(".arrow path")
    assert arrow.get_attribute("d") is None
    while "crosses back" not in sentence(page).inner_text():
        press(page, "Back")
    for point, row in zip(arrow.evaluate(ends), (".leaves", ".arrives"), strict=True):
        box = page.locator(row).bounding_box()
        assert box["y"] <= point["y"] <= box["y"] + box["height"]
        assert min(abs(point["x"] - x) for x in (box["x"], box["x"] + box["width"])) < 8
    assert "w.grad" in page.locator(".arrives").inner_text()


def test_a_click_on_a_stage_of_a_program_goes_there(visit, expect):
    page = visit(fused(), 390)
    for stage, words in (("Fusion", "become one launch"), ("Buffers", "A buffer lives")):
        press(page, stage)
        expect(sentence(page)).to_contain_text(words)
        expect(page.locator("button.marked")).to_have_text(stage)
        assert faults(page) == []
