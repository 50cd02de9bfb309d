import gc
import subprocess
import sys
import weakref

import pytest

import edutensor as et


@pytest.fixture
def G(device):
    return lambda values: et.tensor(values, requires_grad=True, device=device)


def test_a_shared_node_waits_for_all_its_gradients(G):
    x = G(3.0)
    h = x * x
    (h * h + h).backward()
    assert x.grad.item() == 114


def test_a_tower_of_diamonds_visits_each_node_once(G):
    y = x = G(1.0)
    for _ in range(60):  # there are 2**60 paths
        y = y * 0.5 + y * 0.5
    y.backward()
    assert x.grad.item() == 1


def test_a_retained_graph_accumulates(G):
    x = G(2.0)
    y = (3 * x) ** 2
    y.backward(retain_graph=True)
    assert x.grad.item() == 36
    y.backward(retain_graph=True)
    assert x.grad.item() == 72


def test_a_second_backward_raises_and_leaves_the_gradient(G):
    x = G(2.0)
    y = (3 * x) ** 2
    y.backward()
    with pytest.raises(RuntimeError, match="second backward"):
        y.backward()
    assert x.grad.item() == 36


def test_a_graph_that_saved_nothing_can_run_twice(G):
    x = G([1.0, 2.0])
    y = (x + 1).sum()
    y.backward()
    y.backward()
    assert x.grad.tolist() == [2, 2]


def test_a_very_deep_graph_needs_no_recursion():
    program = """
import edutensor as et
y = x = et.tensor(0.0, requires_grad=True)
for _ in range(100_000):
    y = y + 1
y.backward()
print(y.item(), x.grad.item())
del y
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "100000.0 1.0\n", "")


def test_a_failed_walk_changes_no_gradient(G):
    early, late = G([1.0]), G([2.0])
    late.grad = et.ones_like(late)
    hidden = early.exp()
    loss = (hidden + late * 3).sum()
    with et.no_grad():
        hidden += 1
    with pytest.raises(RuntimeError, match="in-place"):
        loss.backward()
    assert early.grad is None
    assert late.grad.tolist() == [1]


def test_every_grad_owns_its_memory(G, device):
    a, b, c = G([1.0, 2.0]), G([3.0, 4.0]), G([5.0, 6.0])
    seed = et.tensor([1.0, 1.0], device=device)
    ((a + b) * 2 + c).backward(seed)
    grads = [a.grad, b.grad, c.grad, seed]
    assert len({id(grad.storage()) for grad in grads}) == 4
    a.grad.zero_()
    assert [grad.tolist() for grad in grads] == [[0, 0], [2, 2], [1, 1], [1, 1]]


def test_the_gradient_of_a_sum_is_stored_whole(G):
    x = G([[1.0, 2.0], [3.0, 4.0]])
    x.T.sum().backward()
    assert x.grad.stride() == (2, 1)
    assert x.grad.storage().nbytes() == 16


def test_accumulating_keeps_the_grad_object(G):
    x = G([1.0])
    (x * 2).sum().backward()
    first = x.grad
    (x * 3).sum().backward()
    assert x.grad is first
    assert first.tolist() == [5]


def test_a_sum_keeps_neither_input_alive(G):
    a, b = G([1.0]), G([2.0]) * 2
    storages = [weakref.ref(a.storage()), weakref.ref(b.storage())]
    total = a + b
    del a, b
    assert [storage() for storage in storages] == [None, None]
    total.sum().backward()


def test_a_product_saves_only_the_other_factor(G, device):
    tracked, constant = G([1.0]) + 1, et.tensor([2.0], device=device)
    storages = [weakref.ref(tracked.storage()), weakref.ref(constant.storage())]
    product = tracked * constant
    del tracked, constant
    assert [storage() is None for storage in storages] == [True, False]
    product.sum().backward()
    assert storages[1]() is None


@pytest.mark.filterwarnings("error")
def test_memory_returns_without_the_collector_even_after_higher_orders(G, device):
    gc.collect()
    gc.disable()
    try:
        start = et.memory_stats(device).allocated
        x = G([1.0, 2.0])
        y = x.exp().tanh()
        y[0:1] * 2
        (y * x).sum().backward(create_graph=True)
        assert x.grad.requires_grad
        del x, y
        assert et.memory_stats(device).allocated == start
    finally:
        gc.enable()


def test_third_derivatives(G):
    x = G(2.0)
    derivative, values = x**4, []
    for _ in range(3):
        (derivative,) = et.autograd.grad(derivative, x, create_graph=True)
        values.append(derivative.item())
    assert values == [32, 48, 48]
    assert x.grad is None


def test_create_graph_holds_under_no_grad_too(G):
    x = G(2.0)
    y = x**3
    with et.no_grad():
        y.backward(create_graph=True)
    assert et.autograd.grad(x.grad, x)[0].item() == 12


def test_grad_skips_what_leads_to_no_input(G):
    x, w = G(2.0), G(3.0)
    side = w.exp()
    assert et.autograd.grad(x * side, x)[0].item() == pytest.approx(20.0855, rel=1e-5)
    side.backward()  # its saved value is still there
    assert w.grad.item() == pytest.approx(20.0855, rel=1e-5)


def test_grad_reaches_intermediates_and_sums_over_outputs(G):
    x = G(2.0)
    h = x * 3
    by_h, by_x = et.autograd.grad([h * h, h], [h, x])
    assert (by_h.item(), by_x.item()) == (13, 39)


def test_an_unused_input_raises_unless_allowed(G):
    x, unused = G(2.0), G(1.0)
    with pytest.raises(RuntimeError, match=r"Input 1 .* allow_unused"):
        et.autograd.grad(x * 2, [x, unused])
    assert et.autograd.grad(x * 2, [x, unused], allow_unused=True)[1] is None


def test_backward_to_some_inputs_fills_the_retained_gradients_on_the_way():
    x, w = et.tensor(2.0, requires_grad=True), et.tensor(3.0, requires_grad=True)
    on_the_way, aside = x * x, w * w
    on_the_way.retain_grad()
    aside.retain_grad()
    (on_the_way * aside).backward(inputs=[x])
    assert (x.grad.item(), on_the_way.grad.item()) == (36, 9)
    assert w.grad is None
    assert aside.grad is None


def test_backward_can_be_limited_to_some_inputs(G):
    a, b = G(2.0), G(3.0)
    (a * b).backward(inputs=[a])
    assert (a.grad.item(), b.grad) == (3, None)


def test_backward_of_a_leaf_is_one(G):
    x = G(5.0)
    x.backward()
    assert x.grad.item() == 1


def test_a_leaf_that_is_frozen_after_the_forward_gets_nothing(G):
    a, b = G(2.0), G(3.0)
    product = a * b
    a.requires_grad = False
    product.backward()
    assert (a.grad, b.grad.item()) == (None, 2)


def test_grad_fn_names_the_op_and_links_to_its_inputs(G):
    x = G(2.0)
    y = x.exp() * x
    (exp, _), (leaf, _) = y.grad_fn.next_functions
    assert (y.grad_fn.name(), exp.name()) == ("MulBackward", "ExpBackward")
    assert leaf.variable is x and leaf is exp.next_functions[0][0]
    assert (x.is_leaf, y.is_leaf) == (True, False)


def test_freezing_and_thawing_a_leaf_keeps_its_graphs_and_hooks(G):
    w = G([2.0])
    w.register_hook(lambda grad: grad * 10)
    early = (w * 3).sum()
    w.requires_grad_(False).requires_grad_(True)
    (early + w.sum()).backward()
    assert w.grad.tolist() == [40]


def test_the_third_derivative_of_a_square_is_zero(G):
    derivative = (x := G(3.0)) ** 2
    for _ in range(3):
        (derivative,) = et.autograd.grad(derivative, x, create_graph=True, only_inputs=True)
    assert derivative.item() == 0
