import gc

import numpy as np
import pytest

import edutensor as et
from edutensor.utils.checkpoint import checkpoint


def gradients(device, wrap):
    et.manual_seed(1)
    w = et.randn(4, 4, requires_grad=True, device=device)
    x = et.randn(3, 4, requires_grad=True, device=device)

    def block(h, scale):
        keep = et.rand(h.shape, device=device) < 0.7
        return wrap(lambda h: (h @ w).tanh(), h * keep).exp() * scale

    wrap(block, wrap(block, x, scale=2), scale=3).sum().backward()
    return w.grad.tolist(), x.grad.tolist(), et.rand(1).item()


def test_gradients_and_the_random_stream_are_as_without_it_even_when_nested(device):
    assert gradients(device, checkpoint) == gradients(device, lambda f, *a, **k: f(*a, **k))


def chain(h):
    for _ in range(10):
        h = h.tanh()
    return h.sum()


def test_it_keeps_no_intermediate(device):
    x = et.ones(1000, requires_grad=True, device=device)
    held = []
    for run in (chain, lambda x: checkpoint(chain, x, use_reentrant=False)):
        start = et.memory_stats(device).allocated
        loss = run(x)
        held.append(et.memory_stats(device).allocated - start)
        del loss
    assert held == [10 * 4000 + 4, 4]


def test_it_has_higher_orders():
    x = et.tensor([0.3, -0.2], dtype=et.float64, requires_grad=True)
    assert et.autograd.gradcheck(
        lambda x: et.autograd.grad(checkpoint(chain, x), x, create_graph=True), x
    )


@pytest.mark.parametrize("changed", ["argument", "parameter"])
def test_a_change_before_backward_is_refused(changed):
    w, x = et.ones(2, requires_grad=True), et.ones(2, requires_grad=True)
    loss = checkpoint(lambda h: ((h + 1) * w).sum(), x)
    with et.no_grad():
        (x if changed == "argument" else w).add_(1)
    with pytest.raises(RuntimeError, match=r"modified.*add_\(1\)"):
        loss.backward()


def test_a_foreign_write_to_an_argument_changes_nothing():
    w, data = et.ones(1, requires_grad=True), np.array([4.0], np.float32)
    loss = checkpoint(lambda x: (w * x).sum(), et.from_numpy(data))
    data[0] = 9
    loss.backward()
    assert w.grad.item() == 4


def test_a_function_that_runs_differently_is_refused():
    sizes = iter([2, 1])
    loss = checkpoint(lambda x: x[: next(sizes)].exp().sum(), et.ones(2, requires_grad=True))
    with pytest.raises(RuntimeError, match="other tensors the second time"):
        loss.backward()


@pytest.mark.parametrize("how", ["through numpy", "in place", "after an export"])
def test_a_change_to_what_the_function_uses_but_never_saves_is_refused(how):
    x, values = et.ones(1, requires_grad=True), np.zeros(1, np.float32)
    bias = et.from_numpy(values) if how == "through numpy" else et.zeros(1)
    loss = checkpoint(lambda x: (x + bias).tanh(), x)
    if how == "in place":
        bias += 9
    else:
        (values if how == "through numpy" else bias.numpy())[0] = 9
    with pytest.raises(RuntimeError, match="a tensor that it uses was modified"):
        loss.backward()


def test_running_statistics_are_no_such_change():
    norm, x = et.nn.BatchNorm1d(2), et.randn(4, 2, requires_grad=True)
    plain = et.autograd.grad((norm(x) * norm(x * 2).exp()).sum(), x)[0]
    loss = (checkpoint(norm, x) * checkpoint(norm, x * 2).exp()).sum()
    assert et.allclose(et.autograd.grad(loss, x)[0], plain)


def test_gradients_inside_the_function_are_refused_with_that_reason():
    with pytest.raises(RuntimeError, match="asks for gradients itself"):
        checkpoint(lambda x: et.autograd.grad(x.exp(), x), et.ones(1, requires_grad=True))


def stored_on_the_argument(x):
    x.result = checkpoint(et.exp, x)


def added_to_the_argument(x):
    h = x * 1
    h += checkpoint(et.exp, input=h)


def kept_for_higher_orders(x):
    checkpoint(et.exp, x).sum().backward(create_graph=True)


def stored_on_the_module_until_backward(x):
    layer = et.nn.Tanh()
    layer.result = checkpoint(layer, x)
    layer.result.sum().backward()


@pytest.mark.parametrize(
    "use",
    [
        stored_on_the_argument,
        added_to_the_argument,
        kept_for_higher_orders,
        stored_on_the_module_until_backward,
    ],
)
def test_memory_returns_without_the_collector(use):
    gc.collect()
    gc.disable()
    try:
        start = et.memory_stats("sim:1").allocated
        use(et.ones(9, device="sim:1", requires_grad=True))
        assert et.memory_stats("sim:1").allocated == start
    finally:
        gc.enable()


def test_the_second_run_sees_the_arguments_as_the_first_did():
    x = et.zeros(1, requires_grad=True)
    x.scale = 3
    loss = checkpoint(lambda a, b: (a * a.scale).exp() if a is b else a, x, b=x)
    x.data = et.ones(1)
    loss.backward()
    assert x.grad.item() == 3


@pytest.mark.parametrize("layout", [et.sparse_coo, et.sparse_csr])
def test_an_argument_may_be_sparse(device, layout):
    links = et.tensor([[0.0, 2], [3, 0]], layout=layout, device=device)
    x = et.zeros(2, requires_grad=True, device=device)
    checkpoint(lambda links, x: (links @ x).sin(), links, x).sum().backward()
    assert x.grad.tolist() == [3, 2]
