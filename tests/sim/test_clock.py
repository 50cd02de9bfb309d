import numpy as np
import pytest

from edutensor.plugin import View
from edutensor_sim import CostModel, clock, kernels, make_backend

COSTS = CostModel(
    launch_seconds=1,
    kernel_seconds=2,
    copy_seconds=4,
    operations_per_second=1,
    memory_bytes_per_second=8,
    bus_bytes_per_second=2,
)


@pytest.fixture
def timeline(monkeypatch):
    """Call it for what was reported since the last call, with times from the first report."""
    reports = []
    monkeypatch.setattr(clock, "report", reports.append)
    for module in (clock, kernels):
        monkeypatch.setattr(module, "watched", lambda: True)

    def finish():
        assert all(work.simulated for work in reports)
        origin = reports[0].span().issued
        rows = [(w.kind, w.name, *(t - origin for t in w.span())) for w in reports]
        reports.clear()
        return rows

    return finish


def matrix(backend, n):
    return View(backend.allocator.allocate(4 * n * n), np.dtype("f4"), (n, n), (n, 1), 0)


def test_the_host_runs_ahead_of_the_queue_until_it_downloads(timeline):
    device = make_backend(costs=COSTS)
    x, y = matrix(device, 2), matrix(device, 2)
    device.kernels.elementwise("add", y, x, x)  # bound by memory: 48 bytes take 6
    device.kernels.matmul(y, x, x)  # bound by arithmetic: 16 operations take 16
    device.allocator.download(y.buffer, 0, np.empty(16, np.uint8))
    assert timeline() == [
        ("run", "add", 0, 1, 9),
        ("run", "matmul", 1, 9, 27),
        ("run", "download", 2, 27, 39),
        ("wait", "download", 3, 3, 39),
    ]


def test_only_a_blocking_upload_keeps_the_host_waiting(timeline):
    device = make_backend(costs=COSTS)
    block, data = device.allocator.allocate(4), np.zeros(4, np.uint8)
    device.allocator.start_upload(block, 0, data)
    device.allocator.upload(block, 0, data)
    device.queue.synchronize()
    assert timeline() == [
        ("run", "upload", 0, 1, 7),
        ("run", "upload", 1, 7, 13),
        ("wait", "upload", 2, 2, 13),
        ("wait", "synchronize", 13, 13, 13),
    ]


def test_two_devices_work_at_the_same_time(timeline):
    for device in (make_backend(costs=COSTS), make_backend(costs=COSTS)):
        device.kernels.matmul(matrix(device, 2), matrix(device, 2), matrix(device, 2))
    assert timeline() == [("run", "matmul", 0, 1, 19), ("run", "matmul", 1, 2, 20)]


def test_the_same_work_takes_exactly_the_same_time_whatever_came_before(timeline):
    device, runs = make_backend(), []
    for _ in range(3):
        x, y = matrix(device, 200), matrix(device, 200)
        device.kernels.elementwise("exp", y, x)
        device.kernels.matmul(y, x, x)
        runs.append(timeline())
    assert runs[0] == runs[1] == runs[2]


@pytest.mark.parametrize("synchronize", [False, True])
def test_an_asynchronous_download_arrives_only_with_a_wait(synchronize):
    device = make_backend()
    block, data = device.allocator.allocate(2), np.zeros(2, np.uint8)
    device.allocator.upload(block, 0, np.array([1, 2], np.uint8))
    wait = device.allocator.start_download(block, 0, data)
    assert data.tolist() == [255, 255]
    device.queue.synchronize() if synchronize else wait()
    assert data.tolist() == [1, 2]
    data[0] = 9
    wait()
    device.queue.synchronize()
    assert data.tolist() == [9, 2]


def test_a_cost_that_is_not_positive_is_refused():
    with pytest.raises(ValueError, match=r"bus_bytes_per_second .* 0"):
        CostModel(bus_bytes_per_second=0)
