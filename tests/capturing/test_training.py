"""A captured training step gives eager's numbers, through all that a training loop does to it."""

import copy

import pytest

import edutensor as et
import edutensor.nn.functional as F
from edutensor import nn, optim
from tests.capturing.twins import assert_alike, compare, plain


def network(device):
    layers = nn.Linear(5, 8, bias=False), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.3)
    return nn.Sequential(*layers, nn.Linear(8, 3)).to(device)


def batch(device, rows=6):
    return et.randn(rows, 5, device=device), et.randint(3, (rows,), device=device)


def training_step(model, optimizer, after=()):
    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        for schedule in after:
            schedule.step()
        return loss

    return step


@pytest.mark.parametrize("is_inside", [False, True], ids=["schedule outside", "schedule inside"])
@pytest.mark.parametrize("name", ["SGD", "AdamW", "RMSprop", "Adagrad", "Adadelta"])
def test_every_optimizer_follows_its_schedule(device, name, is_inside):
    def scenario(capture):
        model = network(device)
        optimizer = getattr(optim, name)(model.parameters(), 0.1, weight_decay=0.01)
        schedule = optim.lr_scheduler.OneCycleLR(
            optimizer, 0.1, 12, cycle_momentum="Ada" not in name or name == "AdamW"
        )
        step, losses = capture(training_step(model, optimizer, [schedule] * is_inside)), []
        for _ in range(10):
            losses.append(step(*batch(device)))
            if not is_inside:
                schedule.step()
        yield losses, model.state_dict(), optimizer.state_dict(), schedule.last_epoch

    assert compare(scenario) == 7


def test_it_follows_all_that_happens_between_steps(device):
    def scenario(capture):
        model, place = network(device), device
        optimizer = optim.Adam(model.parameters(), 0.05)
        step = capture(training_step(model, optimizer))

        def some_steps(rows=6):
            return [(step(*batch(place, rows)), model[4].weight.grad) for _ in range(4)]

        yield some_steps()
        saved = copy.deepcopy((model.state_dict(), optimizer.state_dict()))
        yield some_steps(rows=3)
        for change in (
            model.eval,
            model.train,
            lambda: model.load_state_dict(saved[0]),
            lambda: optimizer.load_state_dict(saved[1]),
            lambda: optimizer.param_groups[0].update(lr=0.2, eps=0.1),
            lambda: model[0].requires_grad_(False),
            lambda: setattr(model[3], "p", 0.6),
            lambda: setattr(model[1], "momentum", None),
            lambda: model.__setitem__(2, nn.Tanh()),
            lambda: model[4].weight.register_hook(lambda grad: -grad),
            lambda: et.manual_seed(5),
        ):
            change()
            yield some_steps(), model.state_dict()
        model.to(place := "sim:0")
        yield some_steps(), model.state_dict()

    assert compare(scenario) >= 25


@pytest.mark.parametrize("set_to_none", [True, False])
def test_gradients_accumulate_for_an_optimizer_that_steps_outside(device, set_to_none):
    def scenario(capture):
        model = network(device)
        optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.9)
        step = capture(lambda x, y: F.cross_entropy(model(x), y).backward())
        for number in range(15):
            step(*batch(device))
            yield [p.grad for p in model.parameters()]
            if number % 3 == 2:
                optimizer.step()
                optimizer.zero_grad(set_to_none)

    assert compare(scenario) >= 11


@pytest.mark.parametrize("label", [3, -1])
def test_a_bad_label_raises_before_any_weight_changes_and_one_to_ignore_is_ignored(device, label):
    def scenario(capture):
        model = network(device)
        step = capture(training_step(model, optim.Adam(model.parameters(), 0.1)))
        yield [step(*batch(device)) for _ in range(5)]
        (x, y), before = batch(device), plain(dict(model.named_parameters()))
        y[2] = label
        with pytest.raises(IndexError, match=str(label)):
            step(x, y)
        assert_alike(plain(dict(model.named_parameters())), before, 0)
        y[2] = -100
        yield [step(x, y) for _ in range(4)], model.state_dict()

    assert compare(scenario) >= 5


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_rate_keeps_its_digits_in_every_dtype(device, dtype):
    def scenario(capture):
        w = et.ones(4, dtype=dtype, device=device, requires_grad=True)
        optimizer = optim.SGD([w], 1e-8, momentum=0.9)

        @capture
        def step():
            optimizer.zero_grad()
            (w * 1e4).sum().backward()
            optimizer.step()

        for _ in range(9):
            yield step(), w

    assert compare(scenario, 1e-12) == 6


def test_a_gan_with_two_optimizers_in_one_function(device):
    def scenario(capture):
        maker, critic = (
            nn.Linear(2, 4).to(device),
            nn.Sequential(nn.Linear(4, 1), nn.Sigmoid()).to(device),
        )
        optimizers = [optim.Adam(each.parameters(), 0.1) for each in (critic, maker)]

        @capture
        def step(real):
            fake, losses = maker(et.randn(3, 2, device=device)), []
            for optimizer, x, label in zip(optimizers, (real, fake), (0.9, 1), strict=True):
                optimizer.zero_grad()
                scores = critic(x)
                losses.append(F.binary_cross_entropy(scores, et.full_like(scores, label)))
                losses[-1].backward()
                optimizer.step()
            return losses

        yield [step(et.randn(3, 4, device=device)) for _ in range(7)]

    assert compare(scenario) >= 4


def test_a_language_model_with_a_carried_state_and_batches_cut_from_one_tensor(device):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.rnn = nn.Embedding(7, 4), nn.GRU(4, 4)
            self.block, self.head = nn.TransformerEncoderLayer(4, 2, 8), nn.Linear(4, 7)
            self.state = et.zeros(1, 4, device=device)

        def forward(self, tokens):
            out, state = self.rnn(self.embedding(tokens), self.state)
            self.state = state.detach()
            return self.head(self.block(out))

    def scenario(capture):
        model, text = Model().to(device), et.randint(7, (40,), device=device)
        step = capture(training_step(model, optim.SGD(model.parameters(), 0.5)))
        yield [step(text[i : i + 3], text[i + 1 : i + 4]) for i in range(0, 30, 3)], model.state

    assert compare(scenario) >= 6
