"""`register_device`, and devices that are derived from the shipped ones."""

import dataclasses

import numpy as np
import pytest

import edutensor as et
import edutensor_cpu
import edutensor_sim
from edutensor import nn
from edutensor.plugin import CachingAllocator, DeviceError
from edutensor.testing import check_device
from edutensor_cpu.kernels import as_numpy
from tests.testing.fast_kernels import FastKernels
from tests.testing.faulty_devices import backend_with

CELL = """
import dataclasses
import edutensor as et
from edutensor_cpu import CpuKernels, make_backend
from edutensor_cpu.kernels import as_numpy

class Scaled(CpuKernels):
    def matmul(self, out, a, b):
        as_numpy(out)[...] = {factor} * as_numpy(a) @ as_numpy(b)

et.register_device("cell", dataclasses.replace(make_backend(), kernels=Scaled()))
x = et.ones(1, 3, device="cell")
"""


def step(device):
    """The loss and the gradients of a small convolutional network."""
    et.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(2, 3, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(3, 4, (2, 3), stride=(1, 2), padding=(2, 1), dilation=(2, 1)),
        nn.MaxPool2d(2, padding=1),
        nn.Flatten(),
        nn.Linear(4 * 5 * 3, 5),
    ).to(device)
    images, labels = et.randn(3, 2, 6, 7).to(device), et.tensor([0, 4, 4], device=device)
    loss = nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    return np.array(
        [loss.item(), *(g for p in model.parameters() for g in p.grad.flatten().tolist())]
    )


def test_running_a_cell_again_replaces_its_device():
    first, second = {}, {}
    exec(CELL.format(factor=2), first)
    assert list(check_device("cell", only="matmul", quick=True).failures) == ["matmul"]
    exec(CELL.format(factor=1), second)
    old, new = first["x"], second["x"]
    assert [str(device) for device in et.devices()].count("cell:0") == 1
    assert (new @ new.T).item() == 3
    assert (old @ old.T).item() == 6
    with pytest.raises(RuntimeError, match="registered again"):
        old + new
    assert (old.to("cell") + new).tolist() == [[2, 2, 2]]


def test_one_kernel_can_be_replaced_while_the_rest_keeps_working():
    class ByRows(edutensor_cpu.CpuKernels):
        calls = 0

        def matmul(self, out, a, b):
            self.calls += 1
            as_numpy(out)[...] = (as_numpy(a)[..., None] * as_numpy(b)[..., None, :, :]).sum(-2)

    device = et.register_device("rows", backend_with(ByRows))
    np.testing.assert_allclose(step(device), step("cpu"), atol=1e-5)
    assert device.backend.kernels.calls > 0


def test_the_allocator_can_be_replaced_while_the_rest_keeps_working():
    base = edutensor_sim.make_backend()
    device = et.register_device(
        "cached", dataclasses.replace(base, allocator=CachingAllocator(base.allocator))
    )
    np.testing.assert_allclose(step(device), step("cpu"), atol=1e-5)
    stats = et.memory_stats(device)
    assert stats.allocated == 0 < stats.reserved
    et.empty_cache(device)
    assert base.allocator.reserved() == 0
    check_device(device, only="allocator", quick=True).assert_passed()


def test_fast_kernels_that_pass_the_kit_agree_with_the_core_s_own_composites():
    used = set()

    class Watched(FastKernels):
        def __getattribute__(self, name):
            used.add(name)
            return super().__getattribute__(name)

    np.testing.assert_allclose(
        step(et.register_device("fast", backend_with(Watched))), step("cpu"), atol=1e-5
    )
    assert {"conv2d", "conv2d_input_grad", "conv2d_weight_grad", "max_pool2d_argmax"} <= used


def test_an_allocator_whose_buffers_the_kernels_cannot_use_gets_a_clear_error():
    odd = dataclasses.replace(edutensor_sim.make_backend(), allocator=edutensor_cpu.CpuAllocator())
    with pytest.raises(DeviceError, match=r"ndarray.*Arena"):
        et.ones(2, device=et.register_device("odd", odd)) + 1


def test_a_shipped_device_cannot_be_replaced():
    with pytest.raises(ValueError, match="taken"):
        et.register_device("sim", edutensor_sim.make_backend())
