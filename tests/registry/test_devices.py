import os
import pickle
import subprocess
import sys

import pytest

import edutensor as et
from edutensor.plugin import DeviceError


def run(program, **environment):
    done = subprocess.run(
        [sys.executable, "-c", program],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_loads_no_plugin_and_no_drawing_library():
    program = """
import sys, edutensor as et
heavy = ("edutensor_", "matplotlib", "ipywidgets", "IPython", "pyopencl", "safetensors", "tqdm")
heavy += ("wgpu",)
loaded = lambda: sorted({m.split(".")[0] for m in sys.modules if m.startswith(heavy)})
print(loaded())
et.ones(1) + 1
print(loaded())
"""
    assert run(program) == "[]\n['edutensor_cpu']"


def test_import_loads_no_slow_standard_module_that_numpy_does_without():
    program = """
import sys, numpy
before = set(sys.modules)
import edutensor
print({"pathlib", "subprocess", "importlib.metadata"} & (set(sys.modules) - before))
"""
    assert run(program) == "set()"


def test_every_spelling_gives_the_one_device():
    sim = et.device("sim:1")
    assert (
        et.device("SIM:1")
        is et.device("sim", 1)
        is et.device(sim)
        is pickle.loads(pickle.dumps(sim))
        is sim
    )
    assert (sim.type, sim.index, sim.kind, str(sim)) == ("sim", 1, "simulated", "sim:1")
    assert et.device("sim") is et.device("sim:0") is not sim
    assert et.device("cpu:0") is et.devices()[0]
    assert isinstance(sim, et.device)


def test_two_devices_of_one_plugin_do_not_mix():
    with pytest.raises(RuntimeError, match=r"sim:0 .* sim:1"):
        et.ones(1, device="sim:0") + et.ones(1, device="sim:1")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("simm:1", ["no device called", "cpu, sim:0, sim:1", "Did you mean 'sim:1'"]),
        ("mps", ["no device called", "cpu, sim:0, sim:1", "'gpu'", "best_device()"]),
        ("sim:x", ["no device called"]),
        ("sim:2", ["out of range", "sim:0 to sim:1"]),
        ("sim:-1", ["out of range"]),
    ],
)
def test_a_wrong_name_says_what_there_is(name, words):
    with pytest.raises(DeviceError) as caught:
        et.ones(1).to(name)
    assert [word for word in words if word not in str(caught.value)] == []


WITHOUT_DRIVERS = """
import dataclasses, sys
sys.modules["pyopencl"] = sys.modules["wgpu"] = None
import edutensor as et, edutensor_cpu
def add(name, kind, cards=("", ""), **facts):
    backend = edutensor_cpu.make_backend()
    about = [dataclasses.replace(backend.description, kind=kind, card=x, **facts) for x in cards]
    et.register_device(name, [dataclasses.replace(backend, description=x) for x in about])
"""


def test_an_absent_device_a_bad_index_and_an_unknown_name_are_three_errors():
    program = """
for name in ("gpu", "sim:9", "tpu"):
    try:
        et.device(name)
    except RuntimeError as error:
        print(type(error).__name__, "cpu, sim:0, sim:1" in str(error))
"""
    assert run(WITHOUT_DRIVERS + program).split("\n") == [
        "UnavailableError True",
        "DeviceIndexError False",
        "UnknownDeviceError True",
    ]


def test_the_best_device_is_a_gpu_then_a_real_driver_then_the_simulation():
    program = """
for name, kind in [("abacus", "simulated"), ("driver", "cpu"), ("card", "gpu"), ("more", "gpu")]:
    add(name, kind)
    print(et.best_device())
print(et.device("gpu"), et.device("GPU:1"), et.ones(1).to("gpu:2").device)
"""
    assert run(WITHOUT_DRIVERS + program).split() == [
        "sim:0",
        "driver:0",
        "card:0",
        "card:0",
        "card:0",
        "card:1",
        "more:0",
    ]


def test_a_fallback_is_never_the_best_device_and_a_card_that_two_plugins_reach_counts_once():
    program = """
add("software", "cpu", is_fallback=True)
print(et.best_device())
add("first", "gpu", ["Advanced Micro Devices, Inc. gfx1030", "Intel(R) Corporation UHD 630"])
add("second", "gpu", ["Intel(R) Arc A770", "AMD Radeon RX 6800 (RADV)", "Intel(R) UHD 630"])
add("third", "gpu", ["NVIDIA GeForce RTX 3080"] * 2)
print(et.best_device(), *(et.device("gpu", n) for n in range(et.cuda.device_count())))
"""
    gpus = ["first:0", "second:0", "second:2", "third:0", "third:1"]
    assert run(WITHOUT_DRIVERS + program).split() == ["sim:0", "first:0", *gpus]


def test_the_default_device_nests_and_is_put_back(device):
    try:
        et.set_default_device(device)
        with pytest.raises(ZeroDivisionError), et.device("sim:0"):
            assert [str(x.device) for x in (et.ones(1), et.tensor(1), et.rand(1))] == ["sim:0"] * 3
            assert str(et.ones(1, device="cpu").device) == "cpu"
            raise ZeroDivisionError
        assert et.get_default_device() is et.arange(2).device is device
    finally:
        et.set_default_device(None)
    assert str(et.get_default_device()) == "cpu"


def test_a_training_script_runs_unchanged_with_the_default_from_the_environment(accelerator):
    program = """
import edutensor as et
from edutensor import nn
from edutensor.utils.data import DataLoader, TensorDataset
et.manual_seed(0)
x = et.randn(64, 2)
loader = DataLoader(TensorDataset(x, (x[:, 0] > x[:, 1]).long()), batch_size=16, shuffle=True)
model = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 2))
optimizer = et.optim.Adam(model.parameters(), lr=0.05)
for epoch in range(8):
    for points, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(points), labels)
        loss.backward()
        optimizer.step()
print(loss.device, loss.item())
"""
    (_, expected), (place, loss) = (
        run(program, EDUTENSOR_DEVICE=str(d)).split() for d in ("cpu", accelerator)
    )
    assert place == str(accelerator)
    assert float(loss) == pytest.approx(float(expected), rel=1e-3)
    assert float(loss) < 0.3
