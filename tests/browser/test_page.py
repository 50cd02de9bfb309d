"""The saved HTML file in Chromium and Firefox, with no kernel and no network."""

import pytest

import edutensor as et
from edutensor import viz
from tests.browser.screen import faults, on_screen, press, sentence, target
from tests.viz import models, programs
from tests.viz.legibility import labels

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "make",
    [
        lambda: viz.graph(programs.two_devices()),
        lambda: viz.graph(programs.cuts()),
        lambda: viz.graph(programs.failure()),
        programs.aliases,
        programs.outer_sum,
    ],
    ids=["two devices", "cuts", "failure", "strides", "broadcast"],
)
def test_each_step_shows_just_its_own_labels_and_all_can_be_read(visit, expect, make):
    view = make()
    page = visit(view.at(0))
    expect(page.locator("#frame")).to_be_in_viewport(ratio=0.99)
    for step in range(view.steps):
        expect(sentence(page)).to_contain_text(f"Step {step + 1} of {view.steps}")
        assert sorted(on_screen(page)) == sorted(labels(view, step))
        assert faults(page) == []
        page.keyboard.press("ArrowRight")


def test_buttons_and_keys_step_and_any_step_stops_play(visit, expect):
    page = visit(viz.graph(programs.diamond()))
    for name, step in [("Back", 11), ("First", 1), ("Back", 1), ("Last", 12), ("Next", 12)]:
        press(page, name)
        expect(sentence(page)).to_contain_text(f"Step {step} of")
    keys = {"Home": 1, "PageDown": 2, "ArrowRight": 3, "PageUp": 2, "End": 12, "ArrowLeft": 11}
    for control in (page.get_by_role("button", name="Next"), page.get_by_role("slider")):
        control.focus()
        for key, step in keys.items():
            page.keyboard.press(key)
            expect(sentence(page)).to_contain_text(f"Step {step} of")
    press(page, "Next")
    page.keyboard.press("Space")  # plays from the start, and does not press Next again
    page.wait_for_function("() => document.body.innerText.includes('Step 2 of')")
    expect(page.locator("#play")).to_have_text("Pause")
    page.get_by_role("slider").fill("6")
    expect(page.locator("#play")).to_have_text("Play")
    assert "grad 1, awaits 2" in on_screen(page)


def test_a_module_opens_alone_and_there_is_a_way_back(visit, expect):
    page = visit(viz.graph(models.transformer_step()))
    target(page, "Block (blocks.1)").click()
    target(page, "Attention (blocks.1.attention)").click()
    expect(target(page, "scaled_dot_product_attention")).to_be_attached()
    assert not [label for label in on_screen(page) if "blocks.0" in label]
    page.keyboard.press("Escape")
    expect(page.locator("#trail b")).to_have_text("Block (blocks.1)")
    press(page, "↑ graph")
    expect(target(page, "Block (blocks.1)")).to_have_class("chosen")


def test_search_finds_an_op_deep_in_a_layer(visit, expect):
    page = visit(viz.graph(models.transformer_step()))
    page.get_by_role("searchbox").fill("no such thing")
    expect(page.locator("#found")).to_have_text("Nothing has that name.")
    page.get_by_role("searchbox").fill("blocks.1.attention softmax")
    page.keyboard.press("Enter")
    expect(page.locator("#trail")).to_contain_text("Attention (blocks.1.attention)")
    expect(sentence(page)).to_contain_text("softmax")


def test_a_click_shows_a_tensors_numbers_and_offers_its_steps(visit, expect):
    with et.record() as rec:
        small = et.tensor([1.5, -2.0], requires_grad=True)
        large = et.arange(400.0).reshape(20, 20) * (small * small).sum()
        large.sum().backward()
    page = visit(viz.graph(rec))
    details = page.get_by_role("complementary", name="Details")
    page.locator("#frame").get_by_role("button", name="large").click()
    expect(details).to_contain_text("max2494")  # 399 * 6.25
    expect(sentence(page)).to_contain_text("Step {0} of {0}".format(viz.graph(rec).steps))
    details.get_by_role("button", name="Step").first.click()
    expect(sentence(page)).to_contain_text("large")
    expect(details.get_by_role("img", name="Thumbnail")).to_have_count(2)
    page.locator("#frame").get_by_role("button", name="small").click()
    expect(details.locator("pre")).to_have_text(["[1.5, -2]", "[2.394e+05, -3.192e+05]"])
    for words in ("sum takes large", "ackward"):
        page.locator("#sidebar").get_by_role("button", name="backward").click()
        expect(sentence(page)).to_contain_text(words)


def test_zoom_and_fit(visit, expect):
    page = visit(viz.graph(programs.neuron_layer()).at(0))
    picture, frame = page.locator("#frame svg"), page.locator("#frame")
    before = picture.bounding_box()
    assert before["height"] > frame.bounding_box()["height"]
    press(page, "Zoom in")
    assert picture.bounding_box()["width"] == pytest.approx(1.25 * before["width"], rel=0.01)
    press(page, "Fit")
    expect(picture).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#overview")).to_be_in_viewport()
    assert faults(page) == []  # the labels would be tiny, so there are none
    picture.click(position={"x": 20, "y": picture.bounding_box()["height"] - 20})
    assert picture.bounding_box()["width"] == pytest.approx(before["width"], rel=0.01)
    assert frame.evaluate("frame => frame.scrollTop") > 1000


def test_on_a_phone_the_code_lies_under_the_graph(visit, expect):
    page = visit(viz.graph(programs.diamond()))
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("html")).to_contain_class("narrow")
    graph, code = (page.locator(pane).bounding_box() for pane in ("#frame", "#sidebar"))
    assert code["y"] >= graph["y"] + graph["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_tabs_open_at_the_same_moment(visit, expect):
    rec = programs.two_devices()
    page = visit(viz.tabs(rec).at(2))
    page.get_by_role("tab", name="placement").click()
    placement, moment = viz.placement(rec), viz.graph(rec)._moments[2]
    passed = sum(each <= moment for each in placement._moments)
    assert 1 < passed < placement.steps
    expect(sentence(page)).to_contain_text(f"Step {passed} of {placement.steps}")


def test_space_presses_a_tab_and_the_picture_has_no_outline_until_tab_reaches_it(visit, expect):
    page = visit(viz.tabs(programs.two_devices()))
    page.keyboard.press("ArrowLeft")
    for part in ("#main", "#frame"):
        expect(page.locator(part)).to_have_css("outline-style", "none")
    page.get_by_role("tab", name="memory").focus()
    page.keyboard.press("Space")
    expect(page.locator("#frame")).to_have_attribute("aria-label", "memory")
    expect(page.locator("#play")).to_have_text("Play")
    page.get_by_role("button", name="Fit").focus()
    page.keyboard.press("Tab")
    expect(page.locator("#main")).to_have_css("outline-style", "solid")


def test_a_name_that_is_a_script_is_not_run(visit, expect):
    name = "</script><img src=x onerror=alert(1)>"
    model = et.nn.Sequential()
    model.add_module(name, et.nn.Linear(1, 1))
    with et.record() as rec:
        model(et.ones(1))
    page = visit(viz.graph(rec))
    page.get_by_role("searchbox").fill("onerror")
    page.keyboard.press("Enter")
    expect(page.locator("#trail")).to_contain_text(name)
    expect(page.locator("img")).to_have_count(0)
    expect(sentence(visit(viz.strides(**{name: et.ones(1)})))).to_contain_text(name)
    assert name in on_screen(page)
    assert f"{name}: host" in on_screen(visit(viz.compare(rec, rec, (name, "other"))))


def test_the_page_follows_the_readers_dark_theme(browser, visit, expect):
    if browser.browser_type.name != "chromium":
        pytest.skip("Playwright cannot set the theme of a stock Firefox")
    page = visit(viz.graph(programs.diamond()))
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 20, 20)")
