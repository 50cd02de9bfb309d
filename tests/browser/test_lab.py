"""The views in a real JupyterLab: move the controls, and look at what is on the screen."""

import nbformat
import pytest

from tests.browser.screen import faults, on_screen, press, sentence, target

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
    "names": """viz.strides(**{"<script>'&amp;": et.ones(1), '$x_1$': et.ones(1)})""",
    "imports": "import sys; 'matplotlib' in sys.modules",
    "widget": "import ipywidgets\nipywidgets.VBox([view.at(0).widget()])",
    "what if": """def square(x):
    with et.record() as rec:
        y = et.tensor(x) ** 2
    print("printed", y.item())
    print("warned", x, file=__import__("sys").stderr)
    return rec
viz.what_if(square, x=[3.0, 5.0])""",
    "progress": "progress = viz.training()",
    "loop": "for epoch in range(30):\n    progress.add(1 / (1 + epoch))",
    "interrupted": "for epoch in range(7):\n    progress.add(1.0)\nraise KeyboardInterrupt",
    "trained": "progress",
}


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    from tests.browser.lab import jupyter_lab

    with jupyter_lab(browser, tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def notebook(lab):
    with lab.notebook(*CELLS.values()) as notebook:
        notebook.run(0)
        notebook.run(1)
        yield notebook


def cell(name):
    return list(CELLS).index(name)


def assert_next_shows_h(player, expect):
    assert "h" not in on_screen(player)
    press(player, "Next")
    expect(sentence(player)).to_contain_text("Step 2 of 12 Line 3: mul")
    assert {"h", "9"} <= set(on_screen(player))


def test_keys_go_on_from_a_click_and_every_step_is_legible(notebook, expect):
    player = notebook.show(cell("diamond"))
    assert_next_shows_h(player, expect)
    for step in range(3, 13):
        notebook.page.keyboard.press(["ArrowRight", "PageDown"][step % 2])
        expect(sentence(player)).to_contain_text(f"Step {step} of")
        assert faults(player) == []
    assert ".grad 114" in on_screen(player)
    output = notebook.output(cell("diamond"))
    expect(output.locator("img")).to_be_hidden()
    assert output.bounding_box()["height"] < 600
    expect(notebook.run(cell("imports"))).to_contain_text("False")


def test_two_displays_of_one_view_leave_each_other_alone(notebook, expect):
    first, second = notebook.show(cell("diamond")), notebook.show(cell("again"))
    press(second, "Last")
    expect(sentence(second)).to_contain_text("Step 12 of")
    expect(sentence(first)).to_contain_text("Step 1 of")


def test_the_magic_gives_tabs_under_one_slider(notebook, expect):
    player = notebook.show(cell("magic"))
    press(player, "First")
    for name in ("placement", "conversions", "memory", "timeline", "graph"):
        player.get_by_role("tab", name=name).click()
        expect(player.locator("#frame")).to_have_attribute("aria-label", name)
    expect(sentence(player)).to_contain_text("Line 2 makes w")


def test_each_tab_fits_beside_the_file_browser_and_leaves_the_notebook_still(lab, expect):
    last = "from tests.viz import models\nmodels.cnn_step('sim:0')"
    with lab.notebook(CELLS["setup"] + "\n#" * 40, last) as notebook:
        notebook.run(0)
        player = notebook.show(1)
        expect(notebook.page.locator("#filebrowser")).to_be_visible()
        for name in ("timeline", "conversions", "memory", "gradients", "placement", "graph"):
            tab = player.get_by_role("tab", name=name)
            before = tab.bounding_box()["y"]
            tab.click()
            expect(player.locator("#frame")).to_have_attribute("aria-label", name)
            notebook.page.wait_for_timeout(400)
            assert tab.bounding_box()["y"] == pytest.approx(before, abs=1), name
            assert faults(player) == []
            notebook.output(1).evaluate("output => output.scrollIntoView()")


def test_a_tall_graph_follows_the_step(notebook, expect):
    player = notebook.show(cell("tall"))
    player.get_by_role("slider").fill("39")
    expect(sentence(player)).to_contain_text("Step 40 of")
    assert player.locator("#frame").evaluate("frame => frame.scrollTop") > 500


def test_markup_and_mathematics_in_names_stay_text(notebook, expect):
    player = notebook.show(cell("names"))
    expect(sentence(player)).to_contain_text("<script>'&amp; reads storage A; $x_1$ reads")
    expect(notebook.output(cell("names")).locator("script, mjx-container")).to_have_count(0)


def test_a_view_steps_inside_a_layout_of_widgets(notebook, expect):
    assert_next_shows_h(notebook.show(cell("widget")), expect)


def test_what_if_runs_the_code_again_and_keeps_the_tab(notebook, expect):
    player = notebook.show(cell("what if"))
    output = notebook.output(cell("what if"))
    expect(sentence(player)).to_contain_text("= 9")
    expect(output).to_contain_text("With x = 3.0: printed 9.0")
    player.get_by_role("tab", name="memory").click()
    expect(player.locator("#frame")).to_have_attribute("aria-label", "memory")
    player.locator("body").evaluate("body => body.id = 'first'")
    press(output, "5.0")
    expect(output).to_contain_text("With x = 5.0: printed 25.0")
    expect(output).to_contain_text("warned 5.0")
    for earlier in ("printed 9.0", "warned 3.0"):
        expect(output).not_to_contain_text(earlier)
    expect(player.locator("body:not(#first) #frame")).to_have_attribute("aria-label", "memory")
    player.get_by_role("tab", name="graph").click()
    expect(sentence(player)).to_contain_text("= 25")


def test_training_draws_every_run_of_a_loop_to_its_last_point(notebook, expect):
    notebook.run(cell("progress"))
    for name, points in [("loop", 30), ("loop", 60), ("interrupted", 67)]:
        expect(sentence(notebook.show(cell(name)))).to_contain_text(f"At point {points}")
    expect(sentence(notebook.show(cell("trained")))).to_contain_text("Step 40 of 40 At point 67")


def test_the_dark_theme_swaps_ink_and_paper(notebook, expect):
    player = notebook.show(cell("diamond"))
    notebook.page.evaluate(
        "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
    )
    expect(player.locator("body")).to_have_css("background-color", "rgb(20, 20, 20)")
    ink = player.locator("text", has_text="h = x * x").evaluate("t => getComputedStyle(t).fill")
    assert min(map(int, ink.removeprefix("rgb(").removesuffix(")").split(","))) > 200


def test_a_reopened_notebook_steps_and_an_untrusted_one_shows_the_still(lab, expect):
    with lab.notebook(CELLS["setup"], CELLS["diamond"], CELLS["what if"]) as notebook:
        notebook.run(0)
        notebook.show(1)
        expect(notebook.output(1).get_by_text("Trust Notebook")).to_be_hidden()
        notebook.show(2)
        press(notebook.output(2), "5.0")
        expect(notebook.output(2)).to_contain_text("With x = 5.0")
        notebook.command("docmanager:save")
    with lab.open(notebook.name) as reopened:
        player = reopened.player(1)
        assert_next_shows_h(player, expect)
        target(player, "h = x * x").click()
        expect(sentence(player)).to_contain_text("back to x")
        choice = reopened.output(2)
        expect(choice).to_contain_text("With x = 5.0: printed 25.0")
        expect(choice.get_by_text("model not found")).to_have_css("font-size", "0px")

    edited = nbformat.read(lab.folder / f"{notebook.name}.ipynb", 4)
    edited.cells[0].source += "  # from someone else"
    nbformat.write(edited, lab.folder / "untrusted.ipynb")
    with lab.open("untrusted") as untrusted:
        still = untrusted.output(1).get_by_role("img", name="Step 1 of 12")
        expect(still).to_be_visible()
        expect(untrusted.output(1).get_by_text("Trust Notebook")).to_be_visible()
        assert still.evaluate("image => image.decode().then(() => image.naturalWidth)") > 400
