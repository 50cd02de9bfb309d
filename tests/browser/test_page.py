"""The saved HTML file in Chromium, with no kernel and no network."""

import pytest

import edutensor as et
from edutensor import viz
from tests.browser.screen import catch_step, faults, on_screen, picture, press, sentence
from tests.viz import programs
from tests.viz.legibility import labels

pytestmark = pytest.mark.slow


@pytest.fixture
def visit(browser, tmp_path):
    page = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True)
    troubles = []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.url.startswith("http") and troubles.append(sent.url))

    def visit(view):
        view.save(tmp_path / "view.html")
        page.goto((tmp_path / "view.html").as_uri())
        return page

    yield visit
    page.close()
    assert troubles == []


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
    expect(page.locator(".sheet")).to_be_in_viewport(ratio=0.99)
    for step in range(view.steps):
        expect(sentence(page)).to_contain_text(f"Step {step + 1} of {view.steps}")
        assert sorted(on_screen(page)) == sorted(labels(view, step))
        assert faults(page) == []
        page.keyboard.press("ArrowRight")


def test_the_controls_work(visit, expect):
    page = visit(viz.graph(programs.diamond()))
    for name, step in [("Back", 11), ("First", 1), ("Back", 1), ("Next", 2), ("Last", 12)]:
        press(page, name)
        expect(sentence(page)).to_contain_text(f"Step {step} of")
    press(page, "Play")
    catch_step(page.locator("body"), 2)
    press(page, "Pause")
    page.get_by_role("slider").fill("6")
    assert "grad 1, awaits 2" in on_screen(page)


def test_pointing_at_a_box_gives_its_details(visit):
    page = visit(viz.graph(programs.two_devices()))
    page.get_by_text("w", exact=True).hover(force=True)
    assert page.locator("g:hover > title").text_content().startswith("w: (3,) float32 on cpu")


def test_tabs_open_at_the_same_moment(visit, expect):
    rec = programs.two_devices()
    page = visit(viz.tabs(rec).at(2))
    page.get_by_role("tab", name="placement").click()
    expect(picture(page).locator(".sheet")).to_have_attribute("aria-label", "placement")
    placement = viz.placement(rec)
    step = placement._step_at(viz.graph(rec)._moments[2])
    assert 0 < step < placement.steps - 1
    expect(sentence(page)).to_contain_text(f"Step {step + 1} of {placement.steps}")


def test_a_name_that_is_a_script_is_not_run(visit, expect):
    name = "</script><script>alert(1)</script>"
    page = visit(viz.strides(**{name: et.ones(1)}))
    expect(sentence(page)).to_contain_text(name)


def test_the_page_follows_the_readers_dark_theme(visit, expect):
    page = visit(viz.graph(programs.diamond()))
    page.emulate_media(color_scheme="dark")
    expect(page.locator(".sheet")).to_have_css("background-color", "rgb(20, 20, 20)")
