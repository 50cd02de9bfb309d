"""Random programs with several models: a figure that is given twice is the same both times."""

import random
import re
from collections import Counter

import pytest

import edutensor as et
from edutensor import nn, optim, viz
from edutensor.recording.units import size_text
from edutensor.viz.analyses.layer_gradients import layer_gradients
from edutensor.viz.memory_view.by_module import shares_by_module
from edutensor.viz.memory_view.footprint import SHARES
from tests.recording import programs

WIDTH = 8


class Pair(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(WIDTH, inner), nn.Linear(inner, WIDTH)

    def forward(self, x):
        return self.fc2(self.fc1(x).tanh())


def random_model(chance):
    inner = chance.randint(2, 40)
    if chance.random() < 0.5:
        return Pair(inner)
    return nn.Sequential(nn.Linear(WIDTH, inner), nn.Tanh(), nn.Linear(inner, WIDTH))


def random_step(chance, models, device):
    kinds = [optim.Adam, lambda parameters: optim.SGD(parameters, 0.1, momentum=0.9)]
    optimizers = [chance.choice(kinds)(model.parameters()) for model in models]
    order = chance.sample(models, len(models)) + chance.sample(models, chance.randint(0, 1))
    data, rows = et.randn(256, WIDTH, device=chance.choice([device, "cpu"])), chance.randint(1, 64)

    def step():
        x = data[:rows].to(device)
        for model in order:
            x = model(x)
        for optimizer in optimizers:
            optimizer.zero_grad()
        x.pow(2).mean().backward()
        for optimizer in optimizers:
            optimizer.step()

    return step


def measured(step, device):
    for _ in range(4):
        step()
    et.reset_peak_memory_stats(device)
    with et.record() as rec:
        step()
    return rec, et.memory_stats(device)


def number_before(word, text):
    return int(re.search(rf"([\d,]+) {word}", text)[1].replace(",", ""))


@pytest.mark.parametrize("seed", range(12))
def test_the_views_agree_with_each_other_and_with_the_device(seed):
    chance = random.Random(seed)
    et.manual_seed(seed)
    with programs.small_device(2**22) as device:
        models = [random_model(chance).to(device) for _ in range(chance.randint(2, 3))]
        step = random_step(chance, models, device)
        runs = [measured(step, device)]
        layers = [x for model in models for x in model.modules() if isinstance(x, nn.Linear)]
        norms = [
            et.cat([x.grad.flatten() for x in each.parameters()]).norm().item() for each in layers
        ]
        runs.append(measured(captured := et.capture(step), device))
    assert captured.replays
    sizes = [sum(x.nbytes for x in layer.parameters()) for layer in layers]
    compared = {row[0]: row[1:3] for row in viz.compare(runs[0][0], runs[1][0])._table(0)}

    for side, (rec, stats) in enumerate(runs):
        memory, timeline = viz.memory(rec), viz.timeline(rec)
        each = memory._prints["tiny:0"]
        assert (each.allocated.max(), each.allocated[-1]) == (stats.peak, stats.allocated)
        assert compared["peak on tiny:0"][side] == size_text(stats.peak)
        assert f"tiny:0 holds {size_text(stats.allocated)}" in viz.placement(rec).text()
        assert rec.summary().endswith(compared["peak rise on tiny:0"][side])
        assert (each.shares.sum(axis=0) == each.allocated).all()
        at_end = dict(zip(SHARES, each.shares[:, -1], strict=True))
        assert at_end["parameters"] == at_end["gradients"] == sum(sizes)
        assert at_end["saved activations"] == 0

        rows = shares_by_module(each)
        assert sum(map(sum, rows.values())) == stats.peak
        assert Counter(row[0] for row in rows.values() if row[0]) == Counter(sizes)
        assert compared["kernel launches"][side] == str(number_before("kernel", timeline.text()))
        assert compared["copies"][side] == str(number_before("cop", timeline.text()))
        assert compared["waits"][side] == str(number_before("wait", timeline.text()))

    (eager, _), (replay, _) = runs
    found = layer_gradients(eager.log, eager.log.passes[0])
    assert sorted(layer.norm for layer in found) == pytest.approx(sorted(norms), rel=1e-4)
    titles = {layer.title for layer in found}
    assert titles == {row[0] for row in viz.gradients(eager)._table(0)[1:]}
    assert titles == {
        name
        for name, row in shares_by_module(viz.memory(eager)._prints["tiny:0"]).items()
        if row[0]
    }
    launches = number_before("launch", viz.program(captured).text())
    assert launches == number_before("kernel", viz.timeline(replay).text())


def test_the_program_counts_the_launches_of_its_trace_as_the_timeline_does():
    chance = random.Random(0)
    captured = et.capture(random_step(chance, [Pair(4).to("sim:0")], "sim:0"))
    captured()
    with et.record() as traced:
        captured()
    counted = number_before("kernel", viz.timeline(traced).text())
    assert f"The traced call made {counted} launches" in viz.program(captured).text(0)
