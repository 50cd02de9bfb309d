import copy
import pickle

import pytest

import edutensor as et


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_the_values_the_place_and_the_gradient(device, duplicate):
    x = et.tensor([[1.0, 2.0]], dtype=et.float16, device=device).T.requires_grad_()
    (x * 3).sum().backward()
    x.note = ["mine"]
    y = duplicate(x)
    assert (y.options(), y.tolist(), y.note) == (x.options(), [[1], [2]], ["mine"])
    (y * 1).sum().backward()
    with et.no_grad():
        y.zero_()
    assert (y.grad.tolist(), x.grad.tolist(), x.tolist()) == ([[4], [4]], [[3], [3]], [[1], [2]])


def test_views_that_are_copied_together_still_share(device):
    base = et.arange(4, device=device)
    new_base, new_view = copy.deepcopy([base, base[::-2]])
    new_view.zero_()
    assert (new_base.tolist(), base.tolist()) == ([0, 0, 2, 0], [0, 1, 2, 3])


def test_a_graph_is_not_deep_copied():
    with pytest.raises(RuntimeError, match=r"made by exp.*detach"):
        copy.deepcopy(et.ones(1, requires_grad=True).exp())
