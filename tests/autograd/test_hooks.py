import pytest

import edutensor as et


def test_a_hook_sees_the_whole_sum_once_and_can_replace_it(device):
    x = et.tensor(2.0, requires_grad=True, device=device)
    h, seen = x * 1, []
    h.register_hook(lambda grad: seen.append(grad.item()))
    h.register_hook(lambda grad: grad * 10)
    (h * 3 + h * 4).backward()
    assert (seen, x.grad.item()) == ([7], 70)


def test_a_hook_on_a_leaf_runs_until_it_is_removed(device):
    x = et.tensor(2.0, requires_grad=True, device=device)
    handle = x.register_hook(lambda grad: -grad)
    (x * 3).backward()
    handle.remove()
    (x * 1).backward()
    assert x.grad.item() == -2


def test_what_a_hook_kept_is_not_changed_by_later_passes():
    x, kept = et.tensor([1.0], requires_grad=True), []
    x.register_hook(kept.append)
    for _ in range(2):
        (x * 3).sum().backward()
    assert [grad.tolist() for grad in kept] == [[3], [3]]


def test_a_hook_must_keep_shape_and_dtype():
    x = et.ones(2, requires_grad=True)
    x.register_hook(lambda grad: grad.sum())
    with pytest.raises(RuntimeError, match=r"hook .* shape \(2,\) .* shape \(\)"):
        x.sum().backward()


def test_only_a_retained_intermediate_keeps_its_gradient(device):
    x = et.tensor(2.0, requires_grad=True, device=device)
    kept, dropped = x * 3, x * 4
    kept.retain_grad()
    (kept * dropped).backward()
    with pytest.warns(UserWarning, match=r"made by mul .*x \* 4.*retain_grad"):
        assert (kept.grad.item(), dropped.grad) == (8, None)


def test_a_hook_needs_a_tracked_tensor():
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        et.ones(1).register_hook(print)


def test_a_leafs_hook_runs_once_and_before_the_layers_below_it():
    w, x, seen = et.tensor(2.0, requires_grad=True), et.tensor(3.0, requires_grad=True), []
    h = x * 1
    for name, each in (("w", w), ("h", h), ("x", x)):
        each.register_hook(lambda grad, name=name: seen.append((name, grad.item())))
    (h * w + w * w).backward()
    assert (seen, w.grad.item()) == ([("w", 7), ("h", 2), ("x", 2)], 7)
