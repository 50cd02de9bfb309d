import dataclasses
import gc

import pytest

import edutensor as et
import edutensor_cpu
import edutensor_sim
from edutensor.plugin import DeviceError


class Counting(edutensor_cpu.CpuAllocator):
    def __init__(self):
        self.freed = 0

    def free(self, buffer):
        self.freed += 1


def test_the_deleter_runs_once_on_its_own_device_after_the_last_view_goes():
    allocators = [Counting(), Counting()]
    backend = edutensor_cpu.make_backend()
    et.register_device("counted", [dataclasses.replace(backend, allocator=a) for a in allocators])
    x = et.ones(4, device="counted:1")
    view = x[1:].detach()
    del x
    et.memory_stats()
    assert [a.freed for a in allocators] == [0, 0]
    del view
    et.ones(1)  # any allocation or query
    assert [a.freed for a in allocators] == [0, 1]
    gc.collect()
    et.memory_stats()
    assert [a.freed for a in allocators] == [0, 1]


def test_memory_stats_are_exact(device):
    gc.collect()
    et.reset_peak_memory_stats(device)
    start = et.memory_stats(device).allocated
    x = et.ones(1001, dtype=et.float16, device=device)
    y = (x + 1) * 2
    views = [x[5:], et.empty(0, device=device)]
    stats = et.memory_stats(device)
    assert (stats.allocated - start, stats.peak - start) == (2 * 2002, 3 * 2002)
    assert stats.reserved >= stats.allocated
    del x, y, views
    assert et.memory_stats(device).allocated == start


def test_memory_returns_after_training_with_the_collector_off(device):
    def train():
        with device:
            model = et.nn.Sequential(et.nn.Linear(4, 8), et.nn.ReLU(), et.nn.Linear(8, 3))
            optimizer, levels = et.optim.Adam(model.parameters()), []
            for _ in range(5):
                optimizer.zero_grad()
                et.nn.functional.cross_entropy(
                    model(et.randn(6, 4)), et.randint(3, (6,))
                ).backward()
                optimizer.step()
                levels.append(et.memory_stats().allocated)
        return levels

    gc.collect()
    gc.disable()
    try:
        start = et.memory_stats(device).allocated
        assert len(set(train())) == 1
        assert et.memory_stats(device).allocated == start
    finally:
        gc.enable()


def test_too_large_a_request_names_both_sizes_and_the_next_one_works(device):
    capacity = et.memory_stats(device).capacity
    with pytest.raises(et.OutOfMemoryError, match=f"4,000,000,000,000 bytes .* {capacity:,} bytes"):
        et.zeros(10**6, 10**6, device=device)
    assert et.ones(2, device=device).sum().item() == 2


def test_a_simulated_capacity_can_be_set_and_belongs_to_one_device():
    et.register_device("small", [edutensor_sim.make_backend(), edutensor_sim.make_backend()])
    et.set_capacity("small:0", 4096)
    held = et.ones(768, device="small:0")
    with pytest.raises(et.OutOfMemoryError, match=r"3,072 bytes .* 3,072 of its 4,096"):
        held + 1
    assert (held.to("small:1") + 1).sum().item() == 1536


def test_a_real_capacity_cannot_be_set():
    with pytest.raises(DeviceError, match="fixed"):
        et.set_capacity("cpu", 4096)


def test_emptying_the_cache_lowers_only_what_is_reserved(opencl):
    et.ones(100_000, device=opencl)
    before = et.memory_stats(opencl)
    et.empty_cache()
    after = et.memory_stats(opencl)
    assert after.allocated == before.allocated
    assert after.reserved <= before.reserved - 400_000


def test_a_missing_dtype_is_an_error_that_names_the_device():
    backend = edutensor_cpu.make_backend()
    few = dataclasses.replace(backend.description, dtypes=("bool", "int64", "float32"))
    narrow = et.register_device("narrow", dataclasses.replace(backend, description=few))
    x = et.ones(2, dtype=et.float64, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"narrow:0 .* has no float64"):
        x.to(narrow)
    x.to(narrow, et.float32).to("cpu", et.float16).sum().backward()
    assert x.grad.tolist() == [1, 1]
