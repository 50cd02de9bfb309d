"""What a training loop does to devices and memory."""

import gc
import subprocess
import sys
from pathlib import Path

import pytest

import edutensor as et
import edutensor.nn.functional as F
from tests.datasets.idx_files import write_set
from tests.models.networks import cnn, examples, losses, mlp, transformer

NETWORKS = pytest.mark.parametrize("network", [mlp, cnn, transformer])


@NETWORKS
def test_a_script_runs_unchanged_with_any_default_device(accelerator, network):
    runs = []
    for default in ("cpu", accelerator):
        with et.device(default):
            et.manual_seed(1)
            model = network(et)
            runs.append(losses(et, network, model, 4))
    assert {p.device for p in model.parameters()} == {accelerator}
    assert runs[1] == pytest.approx(runs[0], rel=1e-4)


@NETWORKS
def test_a_step_copies_only_the_batch_the_loss_and_the_range_of_its_indices(accelerator, network):
    model = network(et).to(accelerator)
    optimizer, (x, y) = et.optim.Adam(model.parameters()), map(et.tensor, examples(network))
    with et.record(values=False) as rec:
        loss = F.cross_entropy(model(x.to(accelerator)), y.to(accelerator))
        loss.backward()
        et.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        loss.item()
    checks = [16] * (3 if network is transformer else 1)
    batch = [t.storage().nbytes() for t in (x, y)]
    assert sorted(e.nbytes for e in rec.events if e.kind == "copy") == sorted([4, *checks, *batch])


def test_linear_layers_are_one_op_each_and_their_gradients_need_no_compaction(device):
    model, x = mlp(et).to(device), et.ones(4, 20, device=device)
    seed = et.ones(4, 5, device=device)
    with et.record(values=False) as rec:
        model(x).backward(seed)
    names = [event.name for event in rec.events if event.kind == "grad"]
    assert names == ["linear", "tanh", "linear", "relu", "linear"]
    assert not [event for event in rec.events if event.kind == "kernel" and event.name == "copy"]


@NETWORKS
def test_memory_returns_to_its_start_without_the_collector(device, network):
    gc.collect()
    start = et.memory_stats(device).allocated
    gc.disable()
    try:
        with et.device(device):
            losses(et, network, network(et), 2)
        assert et.memory_stats(device).allocated == start
    finally:
        gc.enable()


def test_the_digits_are_learned(device):
    with et.device(device):
        (x, y), (test_x, test_y) = (et.datasets.digits(train) for train in (True, False))
        model = et.nn.Sequential(et.nn.Linear(64, 32), et.nn.ReLU(), et.nn.Linear(32, 10))
    optimizer = et.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(80):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    assert (model(test_x).argmax(1) == test_y).float().mean().item() >= 0.95


def test_the_fashion_example_learns_from_idx_files_and_saves_its_weights(opencl, tmp_path):
    for train in (True, False):
        images, labels = et.datasets.digits(train)
        enlarged = images.view(-1, 8, 1, 8, 1).expand(-1, 8, 3, 8, 3).reshape(-1, 24, 24)
        write_set(tmp_path, F.pad(enlarged * 255, (2, 2, 2, 2)).numpy(), labels.numpy(), train)
    script = Path(__file__).parents[2] / "examples" / "fashion_mnist.py"
    options = ["--device", "opencl", "--limit", "1024", "--save", tmp_path / "weights"]
    done = subprocess.run(
        [sys.executable, script, tmp_path, *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "epoch 2 of 2: 100%" in done.stderr
    sentence, _, score = done.stdout.strip().rpartition(" ")
    assert sentence == f"Accuracy on 360 test images, on {opencl}:"
    assert float(score.rstrip("%")) > 70
    assert et.load(tmp_path / "weights")["0.weight"].shape == (16, 1, 3, 3)
