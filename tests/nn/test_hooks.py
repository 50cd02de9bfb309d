"""Hooks are called when PyTorch calls them, with the same arguments and the same effect."""

import pytest

from tests.nn.pytorch import assert_same, floats, on_both_sides, twin_modules

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook")


def network(library):
    nn = library.nn
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))


def watch(layer, seen):
    def noting(name, change):
        return lambda _, *args: seen.append([name, *args]) or change(*args)

    return [
        layer.register_forward_pre_hook(noting("pre", lambda args: args[0] + 1)),
        layer.register_forward_pre_hook(
            noting("first", lambda *_: None), prepend=True, with_kwargs=True
        ),
        layer.register_forward_hook(noting("forward", lambda _, out: out * 2)),
        layer.register_full_backward_pre_hook(noting("before", lambda grads: (grads[0] * 3,))),
        layer.register_full_backward_hook(
            noting("backward", lambda grads, _: None if grads[0] is None else (-grads[0],))
        ),
    ]


@pytest.mark.parametrize("tracked", [True, False])
def test_hooks_see_and_change_what_pytorchs_do(device, tracked):
    results = []
    for model, x in zip(
        twin_modules(device, network), on_both_sides(floats(2, 3), device, tracked), strict=True
    ):
        seen = []
        handles = [handle for layer in model for handle in watch(layer, seen)]
        model(x).sum().backward()
        for handle in handles:
            handle.remove()
        results.append([seen, model(x), x.grad, [p.grad for p in model.parameters()]])
    assert_same(*results)
