"""The views in a real JupyterLab: move the controls, and look at what is on the screen."""

import pytest

from tests.browser.screen import catch_step, faults, on_screen, picture, press, sentence, states

pytestmark = pytest.mark.slow

CELLS = {
    "setup": "import edutensor as et\nfrom edutensor import viz\nfrom tests.viz import programs",
    "diamond": """with et.record() as rec:
    x = et.tensor(3.0, requires_grad=True)
    h = x * x
    y = h * h + h
    y.backward()
view = viz.graph(rec)
view.at(0)""",
    "again": "view.at(0)",
    "magic": """%%edutensor
w = et.tensor([1.0, 2.0], requires_grad=True)
loss = (w.to("sim:0") ** 2).sum()
loss.backward()""",
    "tall": "viz.graph(programs.neuron_layer()).at(0)",
    "names": "viz.strides(**{'<script>': et.ones(1), '$x_1$': et.ones(1)})",
    "training": """progress = viz.training()
for epoch in range(30):
    progress.add(1 / (1 + epoch))""",
    "trained": "progress",
    "broken": """from edutensor.viz.player.widget import Player
from unittest import mock
with mock.patch.object(Player, "_stepped", lambda self, change: 1 / 0):
    display(view.at(0))""",
}


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    from tests.browser.lab import jupyter_lab

    with jupyter_lab(browser, tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def show(lab):
    with lab.notebook(*CELLS.values()) as notebook:
        notebook.run(0)
        notebook.run(1)
        yield lambda name: notebook.show(list(CELLS).index(name))


def assert_next_shows_h(output, expect, timeout=None):
    assert "h" not in on_screen(output)
    press(output, "Next")
    expect(sentence(output)).to_contain_text("Step 2 of 12 Line 3: mul", timeout=timeout)
    assert {"h", "9"} <= set(on_screen(output))


def test_the_buttons_step_through_the_graph(show, expect):
    output = show("diamond")
    assert_next_shows_h(output, expect)
    press(output, "Last")
    expect(sentence(output)).to_contain_text("x.grad = 114")
    assert ".grad 114" in on_screen(output)
    press(output, "Back")
    expect(sentence(output)).to_contain_text("Step 11 of")
    assert "grad 114" in on_screen(output)
    press(output, "First")
    expect(sentence(output)).to_contain_text("Step 1 of")
    assert "y" not in on_screen(output)


def test_the_keyboard_moves_the_slider_and_every_step_is_legible(show, expect):
    output = show("diamond")
    output.get_by_role("slider").focus()
    for step in range(2, 13):
        output.page.keyboard.press("ArrowRight")
        expect(sentence(output)).to_contain_text(f"Step {step} of")
        assert faults(output) == []


def test_play_starts_again_from_the_end_and_runs_by_itself(show, expect):
    output = show("diamond")
    press(output, "Last")
    expect(sentence(output)).to_contain_text("Step 12 of")
    output.locator(".widget-play button").first.click()
    catch_step(output, 3)


def test_controls_and_picture_fit_a_projector_uncropped(show, expect):
    output = show("diamond")
    expect(output.get_by_role("button", name="First")).to_be_in_viewport(ratio=0.95)
    expect(output.locator(".sheet")).to_be_in_viewport(ratio=0.99)


def test_a_cell_run_twice_shows_exactly_one_picture(show, expect):
    assert_next_shows_h(show("diamond"), expect)
    output = show("diamond")
    assert_next_shows_h(output, expect)
    expect(picture(output)).to_have_count(1)
    expect(output.locator("img")).to_have_count(0)


def test_two_displays_of_one_view_leave_each_other_alone(show, expect):
    first, second = show("diamond"), show("again")
    before = on_screen(second)
    press(first, "Last")
    expect(sentence(first)).to_contain_text("Step 12 of")
    assert "y" in on_screen(first)
    second.scroll_into_view_if_needed()
    assert "x" in before
    assert on_screen(second) == before


def test_a_broken_callback_is_noticed(show, expect):
    output = show("broken")
    with pytest.raises(AssertionError, match="Step 2 of 12"):
        assert_next_shows_h(output, expect, timeout=2000)


def test_the_magic_gives_tabs_under_one_slider(show, expect):
    output = show("magic")
    expect(output.get_by_role("slider")).to_have_count(1)
    press(output, "First")
    expect(sentence(output)).to_contain_text("Line 2 makes w")
    for name in ("placement", "conversions", "memory", "timeline", "graph"):
        press(output, name)
        expect(picture(output).locator(".sheet")).to_have_attribute("aria-label", name)
    expect(sentence(output)).to_contain_text("Line 2 makes w")


def test_switching_tabs_never_shows_two_pictures_or_an_undrawn_one(show, expect):
    output = show("magic")
    expect(picture(output)).to_have_count(1)
    with states(output) as seen:
        for name in ("timeline", "placement", "timeline", "graph"):
            press(output, name)
            expect(picture(output).get_by_role("img", name=name)).to_be_visible()
    assert set(seen) == {"graph, cued", "placement, cued", "timeline, cued"}


def test_a_tall_graph_follows_the_step(show, expect):
    output = show("tall")
    press(output, "Next")
    expect(sentence(output)).to_contain_text("Step 2 of")
    output.get_by_role("slider").focus()
    for _ in range(38):
        output.page.keyboard.press("ArrowRight")
    expect(sentence(output)).to_contain_text("Step 40 of")
    for part in (".focus", ".sidebar"):
        expect(output.locator(part)).to_be_in_viewport(ratio=0.9)
    assert output.locator(".frame").evaluate("frame => frame.scrollTop") > 500


def test_markup_and_mathematics_in_names_stay_text(show, expect):
    output = show("names")
    assert {"<script>", "$x_1$"} <= set(on_screen(output))
    expect(sentence(output)).to_contain_text("<script> reads storage A; $x_1$ reads")
    expect(output.locator("script, mjx-container")).to_have_count(0)


def test_training_draws_itself_live_and_gives_way_to_the_final_view(show, expect):
    live = show("training")
    expect(sentence(live)).to_contain_text("At point 30")
    expect(sentence(show("trained"))).to_contain_text("Step 30 of 30")
    expect(picture(live)).to_have_count(0)


def test_the_dark_theme_swaps_ink_and_paper(lab, expect):
    with lab.notebook(CELLS["setup"], CELLS["diamond"], theme="dark") as notebook:
        notebook.run(0)
        output = notebook.show(1)
        expect(output.locator(".sheet")).to_have_css("background-color", "rgb(20, 20, 20)")
        ink = output.locator("text", has_text="h = x * x").evaluate("t => getComputedStyle(t).fill")
        assert min(map(int, ink.removeprefix("rgb(").removesuffix(")").split(","))) > 200
