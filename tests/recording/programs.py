"""Programs that move, convert and hold memory, for the tests of recordings and their views."""

from contextlib import contextmanager, suppress
from functools import cache

import numpy as np

import edutensor as et
from edutensor import nn
from edutensor.plugin import OutOfMemoryError
from edutensor.registry import discovery, handle
from edutensor_sim import make_backend


def mlp(device="cpu"):
    return nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10)).to(device)


def batch(rows=16):
    return et.randn(rows, 64), et.randint(0, 10, (rows,))


def train_step(model, optimizer, images, labels, device):
    optimizer.zero_grad()
    logits = model(images.to(device))
    loss = nn.functional.cross_entropy(logits, labels.to(device))
    loss.backward()
    optimizer.step()
    return loss.item()


def training(device="sim:0", steps=1, values=True):
    model, (images, labels) = mlp(device), batch()
    optimizer = et.optim.Adam(model.parameters())
    train_step(model, optimizer, images, labels, device)
    with et.record(values) as rec:
        for _ in range(steps):
            train_step(model, optimizer, images, labels, device)
    return rec


def moving():
    model = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 2))
    model.register_buffer("count", et.tensor(0))
    model(et.randn(5, 4)).sum().backward()
    with et.record() as rec:
        model.to("sim:0")
    return rec


def crossing():
    w = et.tensor([0.5, -1.0, 2.0], requires_grad=True)
    with et.record() as rec:
        near = w.to("sim:0")
        first = near[:2]
        far = (first * first).to("sim:1")
        far.sum().backward()
    return rec


def converting():
    data = np.array([[0.1, 70000.0, 1e-9], [1.0, 0.0, 0.0]], np.float32)
    with et.record() as rec:
        x = et.from_numpy(data)
        half = x.half()
        rows = x.T.contiguous()
        there = rows.to("sim:0")
        sparse = x.to_sparse_csr()
        half.numpy()
    del there, sparse
    return rec


def wasting():
    weights, x = et.randn(64, 64), et.randn(8, 64, device="sim:0")
    with et.record() as rec:
        for _ in range(4):
            x = x @ weights.to("sim:0")
            x = x.cpu().tanh().to("sim:0")
            x.sum().item()
    return rec


@contextmanager
def small_device(capacity):
    """A simulated device of its own, so that no other test's tensors lie in its address map."""
    try:
        yield et.register_device("tiny", make_backend(capacity))
    finally:
        del discovery.registered["tiny"]
        for spelling in ("tiny", "tiny:0"):
            handle._known.pop(spelling, None)


def fragmenting():
    with small_device(4096) as tiny, suppress(OutOfMemoryError), et.record() as rec:
        a = et.zeros(256, device=tiny)
        b = et.zeros(256, device=tiny)
        c = et.zeros(256, device=tiny)
        del b
        et.zeros(384, device=tiny)
    del a, c
    return rec


def convolving(device="sim:0"):
    layers = [nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(8, 16, 3), nn.ReLU(), nn.Flatten(), nn.Dropout(), nn.Linear(144, 10)]
    model, images = nn.Sequential(*layers), et.randn(16, 1, 12, 12)
    optimizer = et.optim.Adam(model.parameters())
    with et.record() as rec:
        model.to(device)
        for _ in range(2):
            train_step(model, optimizer, images, et.randint(0, 10, (16,)), device)
    return rec


def hostile():
    names = {"et": et}
    source = "y = x.to('sim:0').half().sum().item()  # <script>$x_1$</script> & 重み"
    model = nn.ModuleDict({"<script>$x_1$": nn.Linear(2, 2)})
    names["x"] = et.ones(3)
    with et.record() as rec:
        model.to("sim:0")
        exec(compile(source, "<b>$x$", "exec"), names)
    return rec


def nothing():
    with et.record() as rec:
        pass
    return rec


def looping():
    return training(steps=4)


ALL = [
    *("moving", "crossing", "converting", "wasting", "fragmenting"),
    *("training", "looping", "convolving", "hostile", "nothing"),
]


@cache
def recorded(name):
    """A program's recording, made once for all the tests that only read it."""
    return globals()[name]()
