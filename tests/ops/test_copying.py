import copy
import pickle

import pytest

import edutensor as et


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_the_values_and_the_place(device, duplicate):
    x = et.tensor([[1.0, 2.0]], dtype=et.float16, device=device).T.requires_grad_()
    (x * 3).sum().backward()
    x.note = ["mine"]
    y = duplicate(x)
    assert (y.options(), y.tolist(), y.note) == (x.options(), [[1], [2]], ["mine"])
    (y * 1).sum().backward()
    with et.no_grad():
        y.zero_()
    assert (x.grad.tolist(), x.tolist()) == ([[3], [3]], [[1], [2]])
    # As in PyTorch, a deep copy starts with the gradient, and a pickle without.
    assert y.grad.tolist() == [[4 if duplicate is copy.deepcopy else 1]] * 2


def test_a_copied_model_starts_without_gradients():
    model = et.nn.Linear(2, 1)
    model(et.ones(2)).backward()
    twin = copy.deepcopy(model)
    twin(et.ones(2)).backward()
    assert twin.weight.grad.tolist() == [[1, 1]]


def test_a_shallow_copy_shares():
    x = et.ones(2)
    assert copy.copy(x).shares_storage(x)


def test_views_that_are_copied_together_still_share(device):
    base = et.arange(4, device=device)
    new_base, new_view = copy.deepcopy([base, base[::-2]])
    new_view.zero_()
    assert (new_base.tolist(), base.tolist()) == ([0, 0, 2, 0], [0, 1, 2, 3])


def test_a_graph_is_not_deep_copied():
    with pytest.raises(RuntimeError, match=r"made by exp.*detach"):
        copy.deepcopy(et.ones(1, requires_grad=True).exp())
