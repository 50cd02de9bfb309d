"""Whatever a function reads or changes in Python, a call gives eager's result."""

import argparse
import dataclasses
import functools
import pickle

import numpy as np
import pytest

import edutensor as et
from edutensor import nn
from tests.capturing.twins import compare

SCALE = 1.0


def scaled(x):
    return x * SCALE


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: float = 1.0


class Settings:
    scale = 1.0

    @property
    def twice(self):
        return 2 * self.scale


def test_a_number_is_watched_wherever_it_lies(device, monkeypatch):
    def scenario(capture):
        monkeypatch.setitem(globals(), "SCALE", 1.0)
        monkeypatch.setattr(Settings, "scale", 1.0)
        local, table, array = 1.0, {"scale": [1.0]}, np.ones(2, np.float32)
        slotted, settings, args = Slotted(), Settings(), argparse.Namespace(scale=1.0)
        helper, layer = functools.partial(scaled), nn.LeakyReLU(1.0)

        @capture
        def f(x, number, *, option=1):
            x = helper(x) * local * table["scale"][0] * array * slotted.scale * settings.twice
            return layer(-x * args.scale) * number * option, (1 / (x * 0 * number)).sign()

        x, number = et.ones(2, device=device), 1.0

        def calls(**options):
            return [f(x, number, **options) for _ in range(3)]

        yield calls(), calls(option=2)
        local = 2.0
        yield calls()
        for change in (
            lambda: globals().update(SCALE=3.0),
            lambda: table["scale"].insert(0, 2.0),
            lambda: array.fill(2),
            lambda: setattr(slotted, "scale", 2.0),
            lambda: setattr(Settings, "scale", 2.0),
            lambda: setattr(args, "scale", 2.0),
            lambda: setattr(layer, "negative_slope", 0.5),
        ):
            change()
            yield calls()
        for number in (0.0, -0.0):  # noqa: B007 - `calls` reads it
            yield calls()

    assert compare(scenario) == 12


def test_a_rate_that_the_function_reads_itself_is_watched():
    def scenario(capture):
        w = et.ones(1, requires_grad=True)
        optimizer = et.optim.SGD([w], 1.0)
        f = capture(lambda: w * optimizer.param_groups[0]["lr"])
        for lr in [1.0] * 4 + [2.0] * 4:
            optimizer.param_groups[0]["lr"] = lr
            yield f()

    assert compare(scenario) == 4


def test_attributes_that_the_code_does_not_name_may_change():
    class Trainer:
        def __init__(self):
            self.history, self.w = [], et.ones(2)

        @et.capture
        def step(self, x):
            return self.w.mul_(x).sum()

    trainer = Trainer()
    for _ in range(5):
        trainer.history.append(trainer.step(et.tensor(2.0)).item())
    assert (trainer.history, Trainer.step.replays) == ([4, 8, 16, 32, 64], 3)


def test_results_are_never_overwritten_and_writes_to_arguments_arrive(device):
    def scenario(capture):
        @capture
        def f(a, b):
            a.mul_(2).add_(b)
            c = a + b
            return {"same": a, "view": c[1:], "both": (c, c), "part": b[1:], "kind": "text"}

        kept = []
        for turn in range(12):
            x = et.randn(6, device=device)
            a, b = [(x[:3], x[3:]), (x[:3], x[:3]), (x[1:4], x[:3])][turn % 3]
            result = f(a, b)
            assert result["same"] is a and result["both"][0] is result["both"][1]
            result["view"].add_(1)
            result["part"].add_(1)
            kept.append((x, result if turn % 2 else result["view"]))
        yield kept

    assert compare(scenario) == 6


def test_a_result_that_only_numpy_still_holds_is_not_overwritten():
    f = et.capture(lambda x: x * 2)
    assert [x[0] for x in [f(et.full((1,), n)).numpy() for n in range(6)]] == [0, 2, 4, 6, 8, 10]


def test_variables_and_data_that_get_new_tensors_get_them_in_a_replay(device):
    def scenario(capture):
        total, w, box = (
            et.zeros(2, device=device),
            et.ones(2, device=device),
            [et.ones(1, device=device)],
        )

        @capture
        def f(x):
            nonlocal total
            total = total + x
            w.data = w.data * 2
            box[0] = box[0] + total.sum()

        for _ in range(6):
            yield f(et.randn(2, device=device)), total, w, box

    assert compare(scenario) == 4


def test_every_kind_of_random_number_and_host_step_is_fresh(device):
    def scenario(capture):
        own = et.Generator().manual_seed(1)

        @capture
        def f(x, i):
            et.rand(2)  # unused, and yet it moves the stream on
            noise = [
                et.randn_like(x),
                et.rand(2, generator=own),
                et.randint(9, (2,)),
                et.randperm(4),
            ]
            noise += [
                x.clone().uniform_(),
                x.clone().normal_(),
                x.clone().exponential_(),
                x.sigmoid().bernoulli(),
            ]
            policy = et.distributions.Categorical(logits=x)
            return (
                noise,
                policy.log_prob(policy.sample()),
                x.topk(2),
                x[i],
                x.cpu() * 2,
                x.diag().tril(),
            )

        for index in (0, 1, 2, -1, -3, 0):
            yield f(et.randn(4, device=device), et.tensor([index], device=device))

    assert compare(scenario) == 4


def test_a_replay_makes_saved_values_stale_as_eager_does():
    w, f = et.ones(2), et.capture(lambda x: x.mul_(2))
    for _ in range(3):
        loss = (et.ones(2, requires_grad=True) * w).sum()
        f(w)
        with pytest.raises(RuntimeError, match="in-place"):
            loss.backward()
    assert f.replays == 1


def test_a_captured_function_may_call_another_and_be_pickled():
    inner = pickle.loads(pickle.dumps(et.capture(scaled)))
    outer = et.capture(lambda x: inner(x) + 1)
    assert [outer(et.tensor(n)).item() for n in range(4)] == [1, 2, 3, 4]
    assert (outer.replays, inner.replays) == (2, 0)


def test_a_function_that_keeps_meeting_new_signatures_says_so_once():
    f = et.capture(lambda x, rate: x * rate)
    with pytest.warns(et.CaptureWarning, match="signatures.*an argument") as said:
        results = [f(et.ones(1), rate).item() for rate in range(40)]
    assert (len(said), results) == (1, list(range(40)))
