"""Run in a fresh environment. Prints the held-out accuracy, then the lanes of a step's graph."""

import re
import sys

import edutensor as et
from edutensor import datasets, nn, optim, viz

assert et.__file__.startswith(sys.prefix), "this must be the installed edutensor"

et.manual_seed(0)
images, labels = datasets.digits(train=True)
model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10)).to("abacus:0")
optimizer = optim.Adam(model.parameters(), lr=0.01)


def step(rows):
    optimizer.zero_grad()
    scores = model(images[rows].to("abacus:0"))
    nn.functional.cross_entropy(scores, labels[rows].to("abacus:0")).backward()
    optimizer.step()


for _ in range(20):
    for rows in et.randperm(len(images)).split(64):
        step(rows)

unseen, answers = datasets.digits(train=False, device="abacus:0")
print((model(unseen).argmax(1) == answers).float().mean().item())

with et.record() as recording:
    step(et.arange(8))
view = viz.graph(recording)
view.save("step.svg")
print(*re.findall(r'subgraph \w+ {\s+label="(.*)"', view.to_dot()))
