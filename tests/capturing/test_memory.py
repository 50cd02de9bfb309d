import dataclasses
import gc

import pytest

import edutensor as et
import edutensor_cpu
import edutensor_sim
from edutensor import nn, optim
from edutensor.plugin import Kernels
from tests.capturing.test_training import training_step
from tests.capturing.twins import compare

MODELS = {
    "mlp": (lambda: nn.Sequential(nn.Linear(96, 256), nn.GELU(), nn.Linear(256, 10)), (32, 96)),
    "cnn": (
        lambda: nn.Sequential(
            nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(200, 10)
        ),
        (32, 1, 12, 12),
    ),
    "transformer": (
        lambda: nn.Sequential(
            nn.TransformerEncoderLayer(16, 2, 64, batch_first=True),
            nn.Flatten(),
            nn.Linear(128, 10),
        ),
        (32, 8, 16),
    ),
}


def prepared(name, device):
    build, shape = MODELS[name]
    model = build().to(device)
    batch = et.randn(shape, device=device), et.randint(10, (32,), device=device)
    return training_step(model, optim.Adam(model.parameters())), batch


@pytest.mark.parametrize("name", MODELS)
def test_a_replay_allocates_only_its_result_and_peaks_no_higher_than_eager(device, name):
    step, batch = prepared(name, device)
    peaks, captured = [], et.capture(step)
    for function in (step, captured):
        kept = [function(*batch).detach() for _ in range(5)]
        et.reset_peak_memory_stats(device)
        function(*batch)
        peaks.append(et.memory_stats(device).peak)
    assert peaks[1] <= peaks[0]
    kept.append(captured(*batch))
    with et.record() as rec:
        captured(*batch)
    assert [event.nbytes for event in rec.events if event.kind == "alloc"] == [4]


def test_its_memory_goes_with_the_function(device):
    x = et.ones(1000, device=device)
    f = et.capture(lambda x: (x.exp() @ x) * x)
    gc.disable()
    try:
        before = et.memory_stats(device).allocated
        for _ in range(4):
            f(x)
        assert et.memory_stats(device).allocated > before
        del f
        assert et.memory_stats(device).allocated == before
    finally:
        gc.enable()


def test_capturing_leaves_no_simulated_time_for_the_next_recording():
    def timeline():
        with et.record() as rec:
            x + 1
        return et.viz.timeline(rec).text()

    x = et.ones(2**18, device="sim:0")
    before = timeline()
    et.capture(lambda x: x.exp() * 2)(x)
    assert timeline() == before


def test_a_lack_of_memory_leaves_the_next_call_right():
    device = et.register_device("tight", edutensor_sim.make_backend(2**20))
    x, f = et.ones(2**16, device=device), et.capture(lambda x: (x * 2).sum() * x)
    kept = [f(x) for _ in range(2)]
    with pytest.raises(et.OutOfMemoryError):
        kept += [f(x) for _ in range(3)]
    et.set_capacity(device, 2**30)
    assert f(x + 1).max().item() == 2**19
    assert f.replays >= 1


def test_an_interrupt_at_any_launch_leaves_the_next_call_right():
    left = [10**9]

    class Interrupted(edutensor_cpu.CpuKernels):
        def elementwise(self, *args):
            left[0] -= 1
            if left[0] == 0:
                raise KeyboardInterrupt
            super().elementwise(*args)

    device = et.register_device(
        "jumpy", dataclasses.replace(edutensor_cpu.make_backend(), kernels=Interrupted())
    )
    w = et.tensor([1.0, 2.0], device=device, requires_grad=True)

    def step(x):
        w.grad = None
        (w * x).square().sum().backward()
        return w.grad

    captured = et.capture(step)
    for turn in range(24):
        left[0] = turn % 4 + 1
        with pytest.raises(KeyboardInterrupt):
            captured(et.zeros(2).to(device))
        assert captured(et.full((2,), float(turn)).to(device)).tolist() == [
            2 * turn**2,
            4 * turn**2,
        ]
    assert captured.replays > 12


def test_a_device_with_only_contract_1_replays_unfused():
    backend, names = (
        edutensor_cpu.make_backend(),
        ("elementwise", "reduce", "matmul", "gather", "scatter"),
    )
    kernels = type("Plain", (Kernels,), {name: getattr(backend.kernels, name) for name in names})()
    device = et.register_device("plain", dataclasses.replace(backend, kernels=kernels))

    def scenario(capture):
        step, batch = prepared("cnn", device)
        step = capture(step)
        yield [step(*batch) for _ in range(6)]

    assert compare(scenario) == 3


def test_a_kernel_that_a_subclass_replaces_is_not_fused_or_bound_away(device):
    class Doubling(type(device.backend.kernels)):
        def __init__(self):
            vars(self).update(vars(device.backend.kernels))

        def elementwise(self, op, out, *inputs):
            super().elementwise("multiply" if op == "add" else op, out, *inputs)

    odd = et.register_device(
        "odd", dataclasses.replace(device.backend, kernels=Doubling(), self_test=None)
    )
    f = et.capture(lambda x: (x + 5) + 2)
    assert [f(et.ones(1, device=odd)).item() for _ in range(4)] == [10] * 4
