"""Small programs whose recordings the views are tested on."""

from contextlib import suppress

import edutensor as et
from edutensor import viz


def diamond():
    with et.record() as rec:
        x = et.tensor(3.0, requires_grad=True)
        h = x * x
        y = h * h + h
        y.backward()
    return rec


def two_devices():
    x = et.tensor([1.0, 2.0, 3.0])
    w = et.tensor([0.5, -1.0, 2.0], requires_grad=True)
    with et.record() as rec:
        h = (x * w).to("sim:0")
        loss = (h.relu() * h).sum()
        loss.backward()
    return rec


def cuts():
    w = et.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    with et.record() as rec:
        h = w @ w
        target = h.detach()
        loss = (h * target).sum()
        loss.backward()
        with et.no_grad():
            w -= 0.01 * w.grad
    return rec


def failure():
    x = et.ones(8, 3)
    w = et.ones(4, 2, requires_grad=True)
    with suppress(RuntimeError), et.record() as rec:
        h = x.tanh()
        h @ w
    return rec


def neuron_layer(inputs=19):
    """A scalar graph in micrograd's manner. With 19 inputs it has 60 boxes."""
    weights = [et.tensor(i / 1000, requires_grad=True) for i in range(inputs)]
    with et.record() as rec:
        total = et.tensor(0.5, requires_grad=True)
        for i, weight in enumerate(weights):
            total = total + weight * (i - 9)
        loss = total.tanh() ** 2
        loss.backward()
    return rec


def aliases():
    x = et.arange(12).reshape(3, 4)
    return viz.strides(x, x.T, x[::-1, 1::2])


def outer_sum():
    column, row = et.tensor([[10.0], [20.0], [30.0]]), et.tensor([1.0, 2.0, 3.0, 4.0])
    return viz.broadcast(column, row)
