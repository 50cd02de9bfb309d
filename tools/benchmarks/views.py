"""How long the views keep a student waiting, measured in a real JupyterLab in Chromium.

Run it from the repository's root, on a quiet machine: `python -m tools.benchmarks.views`. The
peer is the usual way to step through a picture: redraw a matplotlib figure at every step.
"""

import compileall
import statistics
import tempfile
from pathlib import Path

from tests.browser.lab import ROOT, jupyter_lab, launch

REPEATS = 5
STEPS = 30

SETUP = """
import edutensor as et
from edutensor import viz
from tests.viz import models, programs

sixty = programs.neuron_layer()
"""
LARGER = """
transformer = models.transformer_step(layers=30)
rows = [et.ones(3) for _ in range(500)]
with et.record() as stacked:
    et.stack(rows)
x = et.tensor(1.0, requires_grad=True)
with et.record() as huge:
    for _ in range(17_000):
        x = x * 1.0
    x.backward()
assert len(huge.events) >= 100_000
"""
PEER = """
import base64, io, ipywidgets
view = viz.graph(sixty)
slider, image = ipywidgets.IntSlider(0, 0, view.steps - 1), ipywidgets.HTML()

def redraw(change):
    file = io.BytesIO()
    view.figure(slider.value).savefig(file, format="png", dpi=72)
    data = base64.b64encode(file.getvalue()).decode()
    image.value = (
        f'<div id="sentence">{slider.value}</div>'
        f'<img src="data:image/png;base64,{data}">'
    )

slider.observe(redraw, "value")
redraw(None)
ipywidgets.VBox([slider, image])
"""
CELLS = [
    *(SETUP, "viz.graph(sixty).at(0)", PEER, LARGER),
    *("viz.graph(transformer)", "viz.graph(stacked)", "huge"),
    "viz.tabs(transformer).save('transformer.html')",
]

# Each script ends when the browser has painted a frame with the new content.
PAINTED = """
    const cell = jupyterapp.shell.currentWidget.content.widgets[index].node;
    const inside = () => cell.querySelector("iframe")?.contentDocument;
    const painted = async (isNew) => {
        while (!isNew()) await new Promise(requestAnimationFrame);
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        return performance.now();
    };
"""
DISPLAY = f"""async (index) => {{ {PAINTED}
    const now = () => inside()?.querySelector("#frame svg");
    const old = now(), start = performance.now();
    jupyterapp.shell.currentWidget.content.activeCellIndex = index;
    jupyterapp.commands.execute("notebook:run-cell");
    return await painted(() => now() && now() !== old) - start;
}}"""
AWAIT_KEY = f"""(index) => {{ {PAINTED}
    const now = () => (inside() ?? cell).querySelector("#sentence").textContent, old = now();
    const page = inside() ?? document;
    const delay = page.defaultView.performance.timeOrigin - performance.timeOrigin;
    window.latency = new Promise((done) => page.addEventListener(
        "keydown",
        async (key) => done(await painted(() => now() !== old) - key.timeStamp - delay),
        {{once: true, capture: true}},
    ));
}}"""


def key_time(notebook, index, key):
    notebook.page.wait_for_timeout(400)
    notebook.page.evaluate(AWAIT_KEY, index)
    notebook.page.keyboard.press(key)
    return notebook.page.evaluate("window.latency")


def step_times(notebook, index, area):
    area.get_by_role("slider").focus()
    return [key_time(notebook, index, "ArrowRight") for _ in range(STEPS)]


def opening_times(notebook, index):
    player, times = notebook.player(index), []
    for block in range(REPEATS):
        player.get_by_role("button", name=f"Block (blocks.{block})").first.focus()
        times.append(key_time(notebook, index, "Enter"))
        key_time(notebook, index, "Escape")
    return times


def display_times(notebook, index, repeats=REPEATS):
    notebook.page.evaluate("i => jupyterapp.shell.currentWidget.content.scrollToItem(i)", index)
    times = []
    for _ in range(repeats):
        notebook.page.wait_for_timeout(500)
        times.append(notebook.page.evaluate(DISPLAY, index))
    return times


def first_display_time(lab):
    with lab.notebook(*CELLS[:2]) as notebook:
        notebook.run(0)
        notebook.page.wait_for_timeout(3000)  # until JupyterLab has finished starting
        return display_times(notebook, 1, 1)[0]


def main():
    compileall.compile_dir(ROOT / "edutensor", quiet=1)  # as pip does when it installs a package
    with (
        launch() as browser,
        tempfile.TemporaryDirectory() as folder,
        jupyter_lab(browser, folder) as lab,
    ):
        cold = [first_display_time(lab) for _ in range(REPEATS)]
        with lab.notebook(*CELLS) as notebook:
            notebook.run(0)
            _, *warm = display_times(notebook, 1)
            ours = step_times(notebook, 1, notebook.player(1))
            peer = step_times(notebook, 2, notebook.run(2))
            notebook.run(3)
            transformer, opening = display_times(notebook, 4), opening_times(notebook, 4)
            stacked, huge = display_times(notebook, 5), display_times(notebook, 6)
            notebook.run(7)
            size = Path(folder, "transformer.html").stat().st_size

    rows = [
        ("60 boxes: a kernel's first view, with its imports", cold, "600"),
        ("60 boxes: a later view", warm, "600"),
        ("60 boxes: one step, from key to screen", ours, "20"),
        ("the same step, by redrawing a figure", peer, ""),
        ("a 30-layer transformer's training step: the first picture", transformer, "5,000"),
        ("opening one of its blocks", opening, "200"),
        ("`stack` of 500 tensors", stacked, "1,000"),
        ("100,000 events, as tabs", huge, ""),
    ]
    print("| What | Median, ms | Slowest, ms | Goal, ms |\n|---|--:|--:|--:|")
    for name, times, goal in rows:
        print(f"| {name} | {statistics.median(times):,.0f} | {max(times):,.0f} | {goal} |")
    ratio = statistics.median(peer) / statistics.median(ours)
    print(f"\nA step is {ratio:.0f} times as fast as redrawing.")
    print(f"The transformer's page, with all tabs, is {size / 1e6:.1f} MB (goal: 10).")


if __name__ == "__main__":
    main()
