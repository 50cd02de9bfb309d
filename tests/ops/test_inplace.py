"""A write in place gives the right gradient or a refusal, whatever else shares the memory."""

import numpy as np
import pytest

import edutensor as et


@pytest.fixture
def x(device):
    return et.tensor([1.0, 2.0, 3.0], device=device, requires_grad=True)


@pytest.mark.parametrize(
    "part", [lambda h: h, lambda h: h[1:], lambda h: h.detach(), lambda h: h.data[::-1]]
)
def test_changing_a_saved_tensor_is_an_error_that_names_both_lines(x, part):
    h = x + 1
    loss = (h * h).sum()
    part(h).zero_()
    with pytest.raises(RuntimeError, match="modified by an in-place") as caught:
        loss.backward()
    assert "`loss = (h * h).sum()`" in str(caught.value)
    assert "`part(h).zero_()`" in str(caught.value)
    assert x.grad is None


def test_changing_a_saved_index_is_an_error(x):
    index = et.tensor([0, 1], device=x.device)
    loss = x[index].sum()
    index += 1
    with pytest.raises(RuntimeError, match="modified by an in-place"):
        loss.backward()


@pytest.mark.parametrize("share", [et.from_numpy, et.from_dlpack, et.as_tensor])
def test_a_write_by_numpy_after_forward_does_not_reach_the_gradient(share, device):
    a, w = np.array([4.0], "f4"), et.ones(1, device=device, requires_grad=True)
    y = (w * share(a).to(device)).sum()
    a[0] = 9
    y.backward()
    assert w.grad.tolist() == [4]


def test_a_grad_owns_its_memory(x):
    other, seed = x.detach().clone().requires_grad_(), et.ones_like(x)
    (x + other).backward(seed)
    x.grad.mul_(5)
    assert (x.grad.tolist(), other.grad.tolist(), seed.tolist()) == ([5] * 3, [1] * 3, [1] * 3)


def test_a_residual_can_be_added_in_place(x):
    out = x * x
    out += x
    out.relu_().sum().backward()
    assert x.grad.tolist() == [3, 5, 7]


def test_a_leaf_and_its_views_change_only_under_no_grad(x):
    for target in (x, x[0]):
        with pytest.raises(RuntimeError, match=r"leaf tensor.*no_grad"):
            target -= 1
    with et.no_grad():
        x -= 1
        x[0] = 7
    assert (x.tolist(), x.is_leaf, x.requires_grad) == ([7, 1, 2], True, True)


def test_an_older_view_sees_the_history_of_a_later_write(x):
    base = et.zeros_like(x)
    tail, stretched = base[1:], base.expand(2, 3)
    base[:] = x * x
    (tail.sum() + stretched.sum()).backward()
    assert x.grad.tolist() == [4, 12, 18]


def test_a_view_that_autograd_cannot_follow_is_refused_but_can_be_read(x):
    base = x * 1
    with et.no_grad():
        unseen = base[1:]
    windows = base.unfold(0, 2, 1)
    base *= 2
    for view, reason in ((unseen, "made under no_grad"), (windows, "overlaps itself")):
        with pytest.raises(RuntimeError, match=reason):
            view.sum()
        assert "grad_fn=<Invalid>" in repr(view)
    with et.no_grad():
        assert unseen.sum().item() == 10


def test_a_write_that_overlaps_what_it_reads_uses_the_old_values(device):
    a = et.arange(1.0, 5, device=device)
    a[1:] += a[:-1]
    assert a.tolist() == [1, 3, 5, 7]
    a.copy_(a[::-1])
    assert a.tolist() == [7, 5, 3, 1]
    square = a.view(2, 2)
    square.sub_(square.T, alpha=2)
    assert square.tolist() == [[-7, -1], [-7, -1]]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda a: a.expand(2, 3).add_(1), "share one place"),
        (lambda a: a.unfold(0, 2, 1).zero_(), "share one place"),
        (lambda a: a.add_(a.new_ones(2, 3)), r"\(2, 3\) cannot be written into shape \(3,\)"),
        (lambda a: a.div_(2), "float32, which cannot be written into int64"),
        (lambda a: a.fill_(1e30), "does not fit int64"),
        (lambda a: a.__setitem__([0, 3], 1), "Index 3"),
    ],
)
def test_a_refused_write_changes_nothing(write, message, device):
    a = et.arange(3, device=device)
    with pytest.raises(RuntimeError, match=message):
        write(a)
    assert (a.tolist(), a.storage().version) == ([0, 1, 2], 0)


@pytest.mark.parametrize(("name", "expected"), [("add_", [7, 14]), ("sub_", [-5, -10])])
@pytest.mark.parametrize("alpha", [3, 3.0, np.float32(3)])
def test_an_update_is_scaled_by_alpha(name, expected, alpha, device):
    a, b = et.tensor([1.0, 2.0], device=device), et.tensor([2.0, 4.0], device=device)
    assert getattr(a, name)(b, alpha=alpha).tolist() == expected
