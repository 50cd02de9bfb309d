"""Backward through many pieces of one tensor does work in proportion to their number."""

import numpy as np
import pytest

import edutensor as et


def filled(x):
    out = et.zeros_like(x)
    for i in range(len(x)):
        out[i] = x[i] * x[i]
    return out


def recurrence(x):
    out = x.clone()
    for i in range(1, len(x)):
        out[i] += out[i - 1].clone().sin()
    return out


PROGRAMS = {
    "unbind": lambda x: et.stack(x.unbind(0)),
    "split": lambda x: et.cat([part * 2 for part in x.split(1)]),
    "chunk": lambda x: et.cat(x.T.chunk(len(x), 1), 1),
    "iteration": lambda x: et.stack([row * row for row in x]),
    "elements": lambda x: et.stack([x[i][1] * x[i, 0] for i in range(len(x))]),
    "overlapping": lambda x: et.stack([x[i : i + 2].sin() for i in range(len(x) - 1)]),
    "lookups": lambda x: et.stack([x[[i, 0]].sin() for i in range(len(x))]),
    "with the whole": lambda x: et.stack([*x]) * x + x,
    "writes": filled,
    "recurrence": recurrence,
}


def leaf(rows, device="cpu", dtype=et.float64):
    values = np.random.default_rng(0).normal(size=(rows, 3))
    return et.tensor(values, dtype=dtype, device=device, requires_grad=True)


def bytes_written(program, rows, order):
    x = leaf(rows)
    loss = program(x).pow(2).sum()
    if order == 2:
        loss = et.autograd.grad(loss, x, create_graph=True)[0].pow(2).sum()
    with et.record(values=False) as rec:
        loss.backward()
    kernels = [event for event in rec.events if event.kind == "kernel"]
    return sum((e.reads[-1] if e.name == "scatter" else e.writes).nbytes for e in kernels)


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_four_times_the_pieces_write_four_times_the_bytes(program):
    # The second derivative of a tensor that is read and written in turn copies it at each turn.
    for order in [1] if program is recurrence else [1, 2]:
        assert bytes_written(program, 64, order) < 4.4 * bytes_written(program, 16, order)


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_the_gradients_are_right_to_the_second_order(program, device):
    def gradient(x):
        return et.autograd.grad(program(x).pow(2).sum(), x, create_graph=True)

    assert et.autograd.gradcheck(program, [leaf(4)])
    assert et.autograd.gradcheck(gradient, [leaf(4)])
    here, there = (gradient(leaf(4, place, et.float32))[0].tolist() for place in ("cpu", device))
    np.testing.assert_allclose(there, here, 1e-4, 1e-5)


def test_a_gradient_that_somebody_has_seen_is_never_changed(device):
    x, seen = et.ones(2, 2, device=device, requires_grad=True), []
    out = x * 1
    out[0] = x[1] * 3
    out.register_hook(seen.append)
    out[1] = x[0] * 5
    out.retain_grad()
    seed = et.ones(2, 2, device=device)
    et.autograd.backward([out, out[0], x, x[1]], [seed, seed[0], seed, seed[0]])
    assert seed.tolist() == [[1, 1], [1, 1]]
    assert out.grad.tolist() == [[2, 2], [1, 1]]
    assert seen[0].tolist() == [[2, 2], [0, 0]]
    assert x.grad.tolist() == [[6, 6], [8, 8]]
