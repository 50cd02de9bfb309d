"""The core is the engine, and needs nothing of ours but the contract, the registry and a device."""

import json
import subprocess
import sys

import pytest

TRAINING = """
import json, sys
import numpy as np
from edutensor.core import Tensor

device, random = sys.argv[1], np.random.default_rng(0)
points = random.normal(size=(64, 2))
labels = np.eye(2)[(points[:, 0] * points[:, 1] > 0).astype(int)]
x, y = Tensor(points, device=device), Tensor(labels, device=device)
shapes = (2, 16), (16,), (16, 2), (2,)
weights = [Tensor(random.normal(size=n), device=device, requires_grad=True) for n in shapes]

losses = []
for _ in range(150):
    w1, b1, w2, b2 = weights
    scores = (x @ w1 + b1).tanh() @ w2 + b2
    loss = -(y * (scores - scores.exp().sum(1, keepdim=True).log())).sum() / 64
    loss.backward()
    weights = [(w - 0.5 * w.grad).detach() for w in weights]
    for w in weights:
        w.requires_grad = True
    losses.append(loss.item())

a = Tensor([2.0], device=device, requires_grad=True)
(a * a * a).sum().backward(create_graph=True)
slope, a.grad = a.grad, None
slope.sum().backward()
print(json.dumps([losses, a.grad.item(), [m for m in sys.modules if m.startswith("edutensor")]]))
"""


@pytest.mark.parametrize("place", ["cpu", "sim"])
def test_it_trains_a_network_and_takes_a_second_derivative(place):
    done = subprocess.run([sys.executable, "-c", TRAINING, place], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    losses, curvature, loaded = json.loads(done.stdout)
    assert losses[0] > 0.6 and losses[-1] < 0.15
    assert curvature == 12
    packages = {name.removeprefix("edutensor.").partition(".")[0] for name in loaded}
    assert packages <= {"edutensor", "core", "plugin", "registry", "edutensor_cpu", "edutensor_sim"}
