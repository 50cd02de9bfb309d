"""Draws the gallery and the README's pictures: `python tools/scripts/gallery.py` from the root.

The examples below are both run and printed, so the page shows the code that made each picture.
"""

import linecache
from pathlib import Path
from typing import Any, NamedTuple

DOCS = Path(__file__).parents[2] / "docs"

INTRODUCTION = """# Gallery

One step of each view, with the code that made it. In a notebook each shows in a player.
[Views](views.md) says how to use them. `python tools/scripts/gallery.py` makes this page.
"""

SETUP = """
import edutensor as et
from edutensor import nn, optim, viz
from edutensor.nn import functional as F

et.manual_seed(0)
"""


class Example(NamedTuple):
    name: str
    title: str
    code: str
    """Its last line is the view."""
    at: str = ""
    """Words from the sentence of the step to show. Without them, it is the last step."""


EXAMPLES = [
    Example(
        "graph",
        "A gradient on its way back",
        """
x = et.tensor(3.0, requires_grad=True)
with et.record() as rec:
    h = (x * x).to("sim:0")
    y = h * h + h
    y.backward()
viz.graph(rec)
""",
        at="is 10 so far",
    ),
    Example(
        "graph-model",
        "A training step, with its layers folded",
        """
model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
with et.record() as moving:
    model.to("sim:0")
optimizer = optim.Adam(model.parameters(), lr=0.01)
x, y = et.rand(64, 64), et.randint(10, (64,))
with et.record() as step:
    logits = model(x.to("sim:0"))
    loss = F.cross_entropy(logits, y.to("sim:0"))
    loss.backward()
    optimizer.step()
viz.graph(step)
""",
        at="Linear (2) passes",
    ),
    Example(
        "gradients",
        "Gradients that vanish",
        """
deep = nn.Sequential(*(layer for _ in range(8) for layer in (nn.Linear(16, 16), nn.Sigmoid())))
with et.record() as rec:
    deep(et.randn(32, 16)).sum().backward()
viz.gradients(rec)
""",
    ),
    Example(
        "findings",
        "What went wrong, the most serious first",
        """
net, kept = nn.Linear(64, 10).to("sim:0"), []
with et.record() as rec:
    for _ in range(3):
        kept.append(net(x.to("sim:0")))
    kept[0].log().sum()
viz.findings(rec)
""",
    ),
    Example(
        "graph-error",
        "What is left after an error",
        """
x, w = et.ones(8, 3), et.ones(4, 2, requires_grad=True)
try:
    with et.record() as rec:
        out = x.tanh() @ w
except RuntimeError:
    pass
viz.graph(rec)
""",
    ),
    Example("placement", "A model moves to a device", "viz.placement(moving)", at="2.weight"),
    Example(
        "conversions",
        "Copies and casts, and which were wasted",
        """
data = et.tensor([0.1, 1e-9, 70000.0, 2.0])
with et.record() as wasteful:
    for _ in range(4):
        total = data.to("sim:0").half().sum().item()
viz.conversions(wasteful)
""",
    ),
    Example("cast", "What a cast did to the numbers", "viz.conversions(wasteful)", at="float16"),
    Example(
        "underflow",
        "Gradients that underflow in float16",
        """
x, y = et.rand(64, 64, device="sim:0"), y.to("sim:0")
with et.record() as mixed:
    with et.autocast("sim", dtype=et.float16):
        scores = model(x)
        loss = F.cross_entropy(scores, y)
    (loss / 100_000).backward()
viz.conversions(mixed)
""",
    ),
    Example("memory", "Who holds the memory", "viz.memory(step)"),
    Example("timeline", "The host and the device's queue", "viz.timeline(step)"),
    Example(
        "compare",
        "Before and after a fix",
        """
with et.record() as thrifty:
    there = data.to("sim:0").half()
    total = sum(there.sum() for _ in range(4)).item()
viz.compare(wasteful, thrifty)
""",
    ),
    Example(
        "program",
        "What a compiler fuses",
        """
@et.capture
def layer(x, w):
    h = x @ w
    return (0.5 * h * (1 + (0.8 * h).tanh())).sum()


layer(et.ones(256, 64, device="sim:0"), et.ones(64, 64, device="sim:0"))
viz.program(layer)
""",
        at="become one launch",
    ),
    Example(
        "kernel",
        "A kernel, from barrier to barrier",
        '''
SUM = """
__kernel void total(__global float *out, __global const float *x) {
    __local float part[8];
    int i = get_local_id(0);
    part[i] = x[i];
    for (int gap = 4; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < gap) part[i] += part[i + gap];
    }
    if (i == 0) out[0] = part[0];
}"""
viz.kernel(SUM, 8, 8, et.zeros(1), et.arange(8.0))
''',
        at="8 local reads",
    ),
    Example(
        "strides",
        "Three ways to read one storage",
        """
x = et.arange(12).reshape(3, 4)
viz.strides(x, x.T, x[::-1, 1::2])
""",
        at="x.T[1, 2] is at",
    ),
    Example(
        "broadcast",
        "Broadcasting, and the sum in its gradient",
        """
column = et.tensor([[10.0], [20.0], [30.0]])
row = et.tensor([1.0, 2.0, 3.0, 4.0])
viz.broadcast(column, row)
""",
    ),
    Example(
        "training-boundary",
        "Training on points in a plane",
        """
def fit(model, x, y, x_test, y_test, epochs):
    optimizer = optim.Adam(model.parameters(), lr=0.02)
    progress = viz.training(model, x_test, y_test)
    for _ in range(epochs):
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        progress.add(loss)
    return progress


x, y = et.datasets.moons()
fit(nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 2)), x, y, x, y, epochs=80)
""",
    ),
    Example(
        "training-digits",
        "Training on handwritten digits",
        """
train, test = et.datasets.digits(train=True), et.datasets.digits(train=False)
model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
fit(model, *train, *test, epochs=60)
""",
    ),
    Example(
        "training-runs",
        "Three runs on a logarithmic axis",
        """
progress = viz.training(log=True)
for lr in (0.001, 0.01, 0.1):
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    optimizer = optim.Adam(model.parameters(), lr=lr)
    progress.start(f"lr {lr}")
    for epoch in range(100):
        loss = nn.functional.cross_entropy(model(train.inputs), train.labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        progress.add(loss)
progress
""",
    ),
    Example("devices", "The devices of one machine", "viz.devices()"),
]


def run(code: str, name: str, variables: dict[str, Any]) -> None:
    """Run code as a notebook runs a cell, whose text a recording can then read."""
    file = f"<{name}>"
    linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
    exec(compile(code, file, "exec"), variables)


def main() -> None:
    folder = DOCS / "images" / "gallery"
    folder.mkdir(parents=True, exist_ok=True)
    variables: dict[str, Any] = {}
    run(SETUP, "setup", variables)
    page = [INTRODUCTION, f"```python{SETUP}```\n"]
    for name, title, code, words in EXAMPLES:
        *lines, last = code.strip().splitlines()
        # The first example's tensors are not kept, or they would show up in `placement`.
        scope = variables.copy() if name == "graph" else variables
        run("\n".join([*lines, f"view = {last}\n"]), name, scope)
        view = scope["view"]
        sentences = [view.text(step).splitlines()[0] for step in range(view.steps)]
        step = next(n for n, sentence in enumerate(sentences) if words in sentence) if words else -1
        view.save(folder / f"{name}.png", step)
        if name == "graph":
            view.save(DOCS / "images" / "stepper.gif")
        picture = f"![{title}](images/gallery/{name}.png)\n"
        page += [f"## {title}\n", f"```python\n{code.strip()}\n```\n", picture]
    (DOCS / "gallery.md").write_text("\n".join(page), encoding="utf-8")


if __name__ == "__main__":
    main()
