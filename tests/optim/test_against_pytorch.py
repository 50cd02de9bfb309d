"""Optimizers and schedules take PyTorch's steps, and keep PyTorch's state."""

import pytest

import edutensor as et
from tests.nn.pytorch import assert_same, floats, torch, twin_modules

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.3, "betas": (0.5, 0.4), "amsgrad": True, "eps": 0.01}),
    ("Adam", {"lr": 0.1, "weight_decay": 0.2, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.7, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.2, "weight_decay": 0.1}),
    ("Adadelta", {}),
    ("Adadelta", {"rho": 0.5, "eps": 0.01, "weight_decay": 0.1, "maximize": True}),
    ("AdamW", {"lr": 0.1}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.5, "amsgrad": True}),
]


def network(library):
    nn = library.nn
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))


def in_groups(library, model, name, options):
    groups = [{"params": model[0].parameters()}, {"params": model[2].parameters(), "lr": 0.02}]
    return getattr(library.optim, name)(groups, **options)


def train(library, model, optimizer, steps):
    for step in steps:
        optimizer.zero_grad(set_to_none=step % 2 == 0)
        x = library.tensor(floats(5, 3, seed=step), device=model[0].weight.device)
        (model(x) ** 2).mean().backward()
        if step == 1:
            model[0].bias.grad = None
        optimizer.step()


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_steps_and_state_are_pytorchs(device, name, options):
    results = []
    for library, model in zip((et, torch), twin_modules(device, network), strict=True):
        optimizer = in_groups(library, model, name, options)
        train(library, model, optimizer, range(6))
        results.append((dict(model.state_dict()), optimizer.state_dict()))
    (weights, ours), (expected, theirs) = results
    assert_same(weights, expected)
    assert_same(ours["state"], dict(sorted(theirs["state"].items())))
    for group, other in zip(ours["param_groups"], theirs["param_groups"], strict=True):
        assert group.items() <= other.items()


def converted(state, library):
    if isinstance(state, dict):
        return {key: converted(value, library) for key, value in state.items()}
    return library.tensor(state.tolist()) if hasattr(state, "tolist") else state


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS[1::2])
def test_the_two_libraries_can_swap_optimizer_state_midway(name, options):
    runs = []
    for library, model in zip((et, torch), twin_modules("cpu", network), strict=True):
        runs.append((library, model, in_groups(library, model, name, options)))
        train(*runs[-1], range(3))
    states = [optimizer.state_dict() for *_, optimizer in reversed(runs)]
    for (library, model, _), state in zip(runs, states, strict=True):
        optimizer = in_groups(library, model, name, {})
        optimizer.load_state_dict(converted(state, library))
        train(library, model, optimizer, range(3, 6))
    assert_same(*(dict(model.state_dict()) for _, model, _ in runs))


@pytest.mark.parametrize(
    "schedules",
    [
        lambda s, o: [s.StepLR(o, 3)],
        lambda s, o: [s.StepLR(o, 1, gamma=0.5)],
        lambda s, o: [s.CosineAnnealingLR(o, 4)],
        lambda s, o: [s.CosineAnnealingLR(o, 1, eta_min=0.001)],
        lambda s, o: [s.CosineAnnealingLR(o, 9, 0.001), s.StepLR(o, 2, 0.5)],
        lambda s, o: [s.StepLR(o, 2), s.CosineAnnealingLR(o, 7, last_epoch=2)],
        lambda s, o: [s.CosineAnnealingLR(o, 7), s.StepLR(o, 3, last_epoch=2)],
        lambda s, o: [s.MultiStepLR(o, [2, 5, 5], 0.5), s.ExponentialLR(o, 0.9)],
        lambda s, o: [s.LambdaLR(o, [lambda n: 1 / (n + 1), lambda n: n])],
        lambda s, o: [s.MultiplicativeLR(o, lambda n: 1 - 1 / (n + 1)), s.ConstantLR(o)],
        lambda s, o: [s.LinearLR(o, 0.1, 0.8, 6), s.PolynomialLR(o, 9, 2)],
        lambda s, o: [s.CosineAnnealingWarmRestarts(o, 2, 2, 0.001)],
        lambda s, o: [s.OneCycleLR(o, [1, 2], total_steps=14)],
        lambda s, o: [s.OneCycleLR(o, 1, None, 2, 8, 0.25, "linear", three_phase=True)],
        lambda s, o: [s.SequentialLR(o, [s.LinearLR(o, 0.1), s.CosineAnnealingLR(o, 9)], [4])],
        lambda s, o: [s.ChainedScheduler([s.ConstantLR(o), s.ExponentialLR(o, 0.9)])],
    ],
)
def test_schedules_give_pytorchs_rates_even_when_chained(schedules, tmp_path):
    rates = {et: [], torch: []}
    for library, seen in rates.items():
        optimizer = in_groups(library, network(library), "SGD", {"lr": 0.5})
        active = schedules(library.optim.lr_scheduler, optimizer)
        for step in range(14):
            seen += [group[key] for group in optimizer.param_groups for key in ("lr", "momentum")]
            seen += active[-1].get_last_lr()
            optimizer.step()
            for schedule in active:
                schedule.step()
            if step == 6 and library is et:  # go on from a checkpoint
                et.save([x.state_dict() for x in (optimizer, *active)], tmp_path / "saved")
                optimizer = in_groups(et, network(et), "SGD", {"lr": 0.5})
                active = schedules(et.optim.lr_scheduler, optimizer)
                for x, state in zip((optimizer, *active), et.load(tmp_path / "saved"), strict=True):
                    x.load_state_dict(state)
    assert rates[et] == pytest.approx(rates[torch], rel=1e-9, abs=1e-15)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mode": "max", "cooldown": 2, "min_lr": 0.01},
        {"threshold_mode": "abs", "threshold": 0.5},
    ],
)
def test_a_plateau_lowers_the_rate_when_pytorchs_does(options):
    rates = {et: [], torch: []}
    for library, seen in rates.items():
        optimizer = in_groups(library, network(library), "SGD", {"lr": 0.5})
        schedule = library.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1, **options)
        for loss in [5, 4, 4, 4.1, 3.9, 3.8, 6, 6, 6, 6, 1, 1, 1, 1]:
            schedule.step(library.tensor(loss))
            seen += schedule.get_last_lr()
    assert rates[et] == pytest.approx(rates[torch])


def test_named_parameters_are_taken_and_their_names_kept():
    results = []
    for library, model in zip((et, torch), twin_modules("cpu", network), strict=True):
        optimizer = library.optim.Adam(model.named_parameters(), 0.1)
        train(library, model, optimizer, range(2))
        saved = optimizer.state_dict()["param_groups"][0]["param_names"]
        optimizer.load_state_dict(library.optim.Adam(model.parameters()).state_dict())
        results.append([dict(model.state_dict()), saved, optimizer.param_groups[0]["param_names"]])
    assert_same(*results)


def test_a_list_of_groups_can_be_used_again_and_steers_its_optimizer():
    twins = twin_modules("cpu", network)
    for library, model in zip((et, torch), twins, strict=True):
        groups = [{"params": model.parameters()}]
        library.optim.SGD(groups)
        optimizer = library.optim.SGD(groups)
        groups[0]["lr"] = 0.5
        train(library, model, optimizer, range(2))
    assert_same(*(dict(model.state_dict()) for model in twins))


def test_adam_squares_a_large_float16_gradient_without_overflow(device):
    results = []
    for library, place in ((et, device), (torch, "cpu")):
        x = library.zeros(1, dtype=library.float16, device=place, requires_grad=True)
        (x * 1000).sum().backward()
        library.optim.Adam([x], 0.5).step()
        results.append(x)
    assert_same(*results)
    assert results[0].item() == pytest.approx(-0.5, rel=1e-2)
