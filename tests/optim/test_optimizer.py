from collections import OrderedDict, deque, namedtuple

import pytest

import edutensor as et
from edutensor import nn, optim
from edutensor.optim.lr_scheduler import CosineAnnealingLR, StepLR


def leaf(*shape):
    return et.ones(shape, requires_grad=True)


def test_momentum_adds_up_the_gradients(device):
    x = et.zeros(1, device=device, requires_grad=True)
    optimizer = optim.SGD([x], lr=0.5, momentum=0.5)
    for _ in range(3):
        optimizer.zero_grad(set_to_none=False)
        (x * 4).sum().backward()
        optimizer.step()
    assert x.tolist() == [-0.5 * (4 + 6 + 7)]


def test_adams_first_step_is_the_rate_whatever_the_gradient(device):
    x = et.zeros(2, device=device, requires_grad=True)
    (x * et.tensor([1e3, -1e-3], device=device)).sum().backward()
    optim.Adam([x], lr=0.25).step()
    assert x.tolist() == pytest.approx([-0.25, 0.25], rel=1e-4)


def test_a_closure_runs_with_gradients_on_and_its_loss_is_returned():
    x = leaf()

    def closure():
        (loss := x * 3).backward()
        return loss

    with et.no_grad():
        assert optim.SGD([x], lr=1).step(closure).item() == 3
    assert x.item() == -2


def test_a_students_optimizer_gets_groups_and_its_state_follows_a_move():
    class Sign(optim.Optimizer):
        @et.no_grad()
        def step(self):
            for p in self.param_groups[0]["params"]:
                self.state[p]["last"] = p.grad.sign()
                p -= self.param_groups[0]["lr"] * self.state[p]["last"]

    layer = nn.LayerNorm(1)
    optimizer = Sign(layer.parameters(), {"lr": 2})
    layer(et.ones(1)).sum().backward()
    optimizer.step()
    assert layer.to("sim:1").bias.tolist() == [-2]
    assert optimizer.state[layer.bias]["last"].device is et.device("sim:1")
    assert repr(optimizer) == "Sign (\nParameter Group 0\n    lr: 2\n)"


def test_a_non_leaf_is_refused_with_the_op_and_the_line_that_made_it():
    weight = leaf(2).to("sim")
    with pytest.raises(ValueError, match=r"non-leaf.*`to` made it.*weight = leaf\(2\).*detach"):
        optim.SGD([weight])


@pytest.mark.parametrize(
    ("make", "kind", "phrase"),
    [
        (lambda: optim.SGD(leaf(2)), TypeError, r"\[tensor\]"),
        (lambda: optim.SGD(nn.Linear(1, 1)), TypeError, "model.parameters"),
        (lambda: optim.SGD(nn.Linear(1, 1).parameters), TypeError, "model.parameters"),
        (lambda: optim.SGD(nn.ReLU().parameters()), ValueError, "empty parameter list"),
        (lambda: optim.SGD({leaf()}), TypeError, "order"),
        (lambda: optim.SGD([leaf()] * 2), ValueError, "twice"),
        (lambda: optim.SGD([leaf()], lr=-1), ValueError, "lr must be 0 or more"),
        (lambda: optim.SGD([leaf()], nesterov=True), ValueError, "momentum"),
        (lambda: optim.SGD([leaf()], differentiable=True), TypeError, "differentiable"),
        (
            lambda: optim.Adam([{"params": leaf(), "differentiable": True}]),
            TypeError,
            "differentiable",
        ),
        (lambda: optim.Adam([{"params": leaf(), "betas": (0.9, 1)}]), ValueError, "betas"),
        (lambda: StepLR(nn.ReLU(), 1), TypeError, "takes an optimizer"),
        (lambda: CosineAnnealingLR(optim.SGD([leaf()]), 0), ValueError, "T_max"),
        (lambda: StepLR(optim.SGD([leaf()]), 1, last_epoch=3), KeyError, "load the optimizer"),
    ],
)
def test_a_mistake_is_explained(make, kind, phrase):
    with pytest.raises(kind, match=phrase):
        make()


def stepped(kind, *shapes):
    params = [leaf(*shape) for shape in shapes]
    optimizer = kind(params, lr=len(params))
    sum(p.sum() for p in params).backward()
    optimizer.step()
    return optimizer


@pytest.mark.parametrize(
    ("state", "phrase"),
    [
        (lambda: stepped(optim.Adam, (2,)).state_dict(), r"groups of \[1\].*\[2\]"),
        (lambda: stepped(optim.Adam, (2,), (4,)).state_dict(), r"parameter 1 has shape \(4,\)"),
        (lambda: stepped(optim.SGD, (2,), (3,)).state_dict(), "betas"),
        (lambda: nn.Linear(1, 1).state_dict(), "param_groups"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(state, phrase):
    optimizer = stepped(optim.Adam, (2,), (3,))
    before = repr(optimizer.state_dict())
    with pytest.raises(ValueError, match=phrase):
        optimizer.load_state_dict(state())
    assert repr(optimizer.state_dict()) == before


def test_a_loaded_state_is_a_copy():
    first, second = (stepped(optim.Adam, (2,)) for _ in range(2))
    before = repr(first.state_dict())
    second.load_state_dict(first.state_dict())
    second.step()
    assert repr(first.state_dict()) == before != repr(second.state_dict())


def test_a_schedule_refuses_the_state_of_another_kind():
    optimizer = optim.SGD([leaf()])
    with pytest.raises(ValueError, match="T_max"):
        CosineAnnealingLR(optimizer, 5).load_state_dict(StepLR(optimizer, 5).state_dict())


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"step": 0.5},
        lambda: {"step": 3},
        lambda: {"step": et.tensor(0.5)},
        lambda: {"step": et.full((2, 3), 0.5)},
        lambda: {"rows": et.ones(2, 1), "history": [et.ones(1)]},
    ],
)
def test_a_students_optimizer_gets_back_whatever_state_it_kept(make, tmp_path):
    weight = leaf(2, 3)
    first, second = (optim.Optimizer([weight], {}) for _ in range(2))
    first.state[weight], first.state["calls"] = make(), 7
    et.save(first.state_dict(), tmp_path / "state")
    second.load_state_dict(et.load(tmp_path / "state"))
    assert repr(second.state) == repr(first.state)


def test_an_optimizer_without_a_rule_says_so():
    with pytest.raises(NotImplementedError, match="has no step"):
        stepped(lambda params, lr: optim.Optimizer(params, {"lr": lr}), (2,))


class Remembers(optim.Optimizer):
    """Keeps its tensors inside containers, as one that looks at earlier gradients does."""

    def __init__(self, parameter):
        super().__init__([parameter], {})
        self.parameter = parameter

    def step(self):
        a, b, c = (self.parameter.detach() + n for n in (1, 2, 3))
        self.state[self.parameter] = {"history": [a, (b, 0.5)], "best": {"point": c}}

    def kept(self):
        (a, (b, rate)), best = self.state[self.parameter].values()
        return rate, [(x.device, x.dtype, x.item()) for x in (a, b, best["point"])]


def test_state_inside_lists_and_dicts_follows_a_move_and_a_load(accelerator):
    first, second = (nn.ParameterList([et.zeros(1, device="cpu")]) for _ in range(2))
    moved, loaded = Remembers(first[0]), Remembers(second[0])
    moved.step()
    second.to(accelerator, et.float16)
    loaded.load_state_dict(moved.state_dict())
    first.to(accelerator, et.float16)
    expected = 0.5, [(accelerator, et.float16, n) for n in (1, 2, 3)]
    assert moved.kept() == loaded.kept() == expected


Pair = namedtuple("Pair", "first second")


def in_a_cycle(x):
    state = {"past": [x]}
    state["past"].append(state["past"])
    return state


@pytest.mark.parametrize(
    ("keep", "find", "name"),
    [
        (lambda x: x, lambda state: state, "0.state"),
        (lambda x: [1, x], lambda state: state[1], "0.1"),
        (lambda x: {"past": deque([Pair(1, x)], 3)}, lambda s: s["past"][0].second, "0.past.0.1"),
        (lambda x: {"a": OrderedDict(b=[[x]])}, lambda state: state["a"]["b"][0][0], "0.a.b.0.0"),
        (in_a_cycle, lambda state: state["past"][1][1][0], "0.past.0"),
    ],
)
def test_moving_loading_and_recording_find_the_same_state(keep, find, name):
    model, other = (nn.ParameterList([et.zeros(2, device=d)]) for d in ("cpu", "sim:1"))
    optimizer, loaded = (optim.Optimizer(m.parameters(), {}) for m in (model, other))
    with et.record() as rec:
        optimizer.state[model[0]] = keep(et.ones(2))
    assert [x.name for x in rec.log.tensors if x.role == "optimizer state"] == [f"model.{name}"]
    loaded.load_state_dict(optimizer.state_dict())
    model.to("sim:1")
    moved, copied = find(optimizer.state[model[0]]), find(loaded.state[other[0]])
    assert moved.device is copied.device is et.device("sim:1")
    assert moved.tolist() == copied.tolist() == [1, 1]
    assert not moved.shares_storage(copied)
