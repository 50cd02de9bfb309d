"""The queue: what it reports to a recording, and its use from several threads."""

import itertools
import sys
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest

import edutensor as et
from edutensor.plugin import View
from edutensor_opencl.commands import OpenCLQueue
from tests.opencl.reports import reports
from tests.opencl.views import backend, fresh_backend


def test_copies_compiles_kernels_and_waits_are_reported_in_order_on_the_hosts_clock():
    fresh, data = fresh_backend(), np.ones(4000, np.float32)
    x = View(fresh.allocator.allocate(data.nbytes), data.dtype, (4000,), (1,), 0)

    def reported():
        with reports() as works:
            fresh.allocator.start_upload(x.buffer, 0, data.view(np.uint8))
            fresh.kernels.elementwise("add", x, x, x)
            fresh.kernels.elementwise("multiply", x, x, x)
            fresh.allocator.download(x.buffer, 0, data.view(np.uint8))
            fresh.queue.synchronize()
        return works

    began = time.perf_counter()
    works = reported()
    ended = time.perf_counter()
    assert [(work.kind, work.name) for work in works] == [
        ("run", "upload"),
        ("compile", "elementwise.cl for float32"),
        ("compile", "arithmetic for float32"),
        ("run", "arithmetic: add"),
        ("run", "arithmetic: multiply"),
        ("run", "download"),
        ("wait", "download"),
        ("wait", "synchronize"),
    ]
    source = works[3].source
    assert source.startswith("// From elementwise.cl, built for float32")
    assert source.index("__kernel void arithmetic(") < source.index("case OP_ADD:")
    assert source.count("__kernel") == 1
    assert all(work.span().issued <= work.span().start <= work.span().end for work in works)
    for work in works[1:3]:  # the compiles, which the host times by itself
        assert began <= work.span().issued <= work.span().end <= ended
        assert not work.simulated

    # Again, without compiling. That takes about the second after which the clocks are compared
    # anew, and times from two comparisons may be out of order by microseconds.
    began = time.perf_counter()
    works = reported()
    ended = time.perf_counter()
    for work in works:
        assert began <= work.span().issued <= work.span().start <= work.span().end <= ended
        assert not work.simulated
    runs = [work.span() for work in works if work.kind == "run"]
    assert all(one.end <= following.start for one, following in itertools.pairwise(runs))


@pytest.mark.parametrize(
    ("driver", "vendor", "ticks_a_second"),
    [("Apple", "Apple", 24_000_000), ("Apple", "AMD", 10**9), ("rusticl", "Apple", 10**9)],
)
def test_times_are_in_seconds_whatever_the_driver_counts(
    driver, vendor, ticks_a_second, monkeypatch
):
    device = types.SimpleNamespace(vendor=vendor, platform=types.SimpleNamespace(name=driver))
    seconds = {cl.profiling_info.QUEUED: 70, cl.profiling_info.START: 71, cl.profiling_info.END: 73}
    event = types.SimpleNamespace(get_profiling_info=lambda at: seconds[at] * ticks_a_second)
    monkeypatch.setattr(cl, "wait_for_events", lambda events: None)
    with reports() as works:
        OpenCLQueue(device).report_run("matmul", event, issued=5.0)
    assert works[0].span() == pytest.approx((5, 6, 8))


def test_a_kernel_is_sent_to_the_device_before_anybody_waits_for_it(monkeypatch):
    # PoCL starts work by itself, so only the call can show this.
    x, flushed = et.ones(2, device="opencl"), []
    monkeypatch.setattr(cl.CommandQueue, "flush", lambda queue: flushed.append(queue))
    x + x
    assert flushed == [x.device.backend.queue.queue]


def test_a_report_keeps_no_host_array_alive():
    allocator, data = backend().allocator, np.ones(8, np.uint8)
    array = weakref.ref(data)
    with reports() as works:
        allocator.start_upload(allocator.allocate(8), 0, data)
    del data
    backend().queue.synchronize()
    assert len(works) == 1
    assert array() is None


def test_the_context_is_held_and_not_left_to_the_queue():
    commands = fresh_backend().queue
    with_ours = commands.context.reference_count
    del commands._context
    assert commands.context.reference_count == with_ours - 1


def test_threads_share_a_device_and_its_kernels():
    def count(step):
        x = et.zeros(300, device="opencl")
        for _ in range(150):
            x = x + step
        return x.tolist()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)  # to switch threads between setting an argument and launching
    try:
        with ThreadPoolExecutor(6) as pool:
            results = list(pool.map(count, range(6)))
    finally:
        sys.setswitchinterval(interval)
    assert results == [[150.0 * step] * 300 for step in range(6)]
