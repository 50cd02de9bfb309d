"""Device memory: the pool, running out, copies that don't wait, and buffers made elsewhere."""

import contextlib
import gc
import sys
import threading
import weakref

import numpy as np
import pyopencl as cl
import pytest

import edutensor as et
from edutensor.plugin import DeviceError, OutOfMemoryError
from edutensor_opencl import allocator as allocator_module
from edutensor_opencl import device_handles
from tests.opencl.processes import need_pocl, output_of
from tests.opencl.views import backend, fresh_backend


@contextlib.contextmanager
def held(queue):
    """Nothing in the queue runs until the block ends, so a call that waits in it is caught."""
    gate, waited = cl.UserEvent(queue.context), []
    cl.enqueue_barrier(queue, wait_for=[gate])

    def rescue():
        waited.append(True)
        gate.set_status(cl.command_execution_status.COMPLETE)

    watchdog = threading.Timer(30, rescue)
    watchdog.start()
    try:
        yield
    finally:
        watchdog.cancel()
        assert not waited, "something waited for the queue"
        gate.set_status(cl.command_execution_status.COMPLETE)


def test_a_freed_buffer_is_used_again():
    allocator = fresh_backend().allocator
    buffer = allocator.allocate(1000)
    assert isinstance(buffer, cl.Buffer)
    allocator.free(buffer)
    assert allocator.allocate(1001) is buffer


def test_started_copies_return_before_they_run_and_keep_their_arrays_until_then():
    allocator, commands = backend().allocator, backend().queue
    buffer = allocator.allocate(16)
    sent, received, forgotten = (np.full(8, value, np.uint8) for value in (7, 0, 0))
    arrays = [weakref.ref(sent), weakref.ref(forgotten)]
    with held(commands.queue):
        allocator.start_upload(buffer, 3, sent)
        allocator.start_download(buffer, 3, forgotten)
        wait = allocator.start_download(buffer, 3, received)
        del sent, forgotten
        gc.collect()
        assert all(array() is not None for array in arrays)
        assert received.tolist() == [0] * 8
    wait()
    assert received.tolist() == [7] * 8
    assert all(array() is None for array in arrays)


def test_a_tensor_goes_up_and_is_computed_on_and_comes_down_without_a_wait():
    source = et.tensor([1.0, 2.0])
    with held(device_handles(et.device("opencl")).queue):
        moved = source.to("opencl", blocking=False)
        source.zero_()
        result = (moved + moved).to("cpu", blocking=False)
    assert result.tolist() == [2.0, 4.0]


@pytest.mark.parametrize("refused", [False, True], ids=["on request", "after a refusal"])
def test_emptying_the_cache_waits_for_the_commands_that_still_hold_its_buffers(refused):
    fresh = fresh_backend()
    allocator, queue, done = (
        fresh.allocator,
        fresh.queue.queue,
        cl.command_execution_status.COMPLETE,
    )
    buffer, gate = allocator.allocate(16), cl.UserEvent(queue.context)
    last_use = cl.enqueue_fill_buffer(queue, buffer, np.uint8(0), 0, 16, wait_for=[gate])
    allocator.free(buffer)
    threading.Timer(0.1, gate.set_status, [done]).start()
    if refused:
        with pytest.raises(OutOfMemoryError):
            allocator.allocate(2**60)
    else:
        allocator.empty_cache()
    assert last_use.command_execution_status == done


def test_a_tensor_that_dies_in_a_cycle_leaves_its_block_in_the_pool_and_counted():
    device = et.register_device("fresh", fresh_backend())
    pool = device.backend.allocator
    cycle = [et.empty(1024, dtype=et.uint8, device=device)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert [pool.reserved()] == [size for size, _ in pool.inner._sizes.values()] == [1024]
    et.empty_cache()
    assert (pool.reserved(), pool.inner._sizes) == (0, {})


def test_running_out_of_scratch_memory_says_what_it_was_for(monkeypatch):
    images, weight = et.ones(1, 1, 40, 40, device="opencl"), et.ones(1, 1, 31, 31, device="opencl")
    allocator = images.device.backend.allocator
    allocate = allocator.allocate
    monkeypatch.setattr(allocator, "allocate", lambda n: allocate(n if n < 10_000 else 2**60))
    with pytest.raises(OutOfMemoryError, match=r"384,400 bytes of scratch .* Use smaller"):
        et.nn.functional.conv2d(images, weight)


def test_a_buffer_beyond_the_largest_allowed_is_refused_with_both_sizes():
    limit = backend().queue.device.max_mem_alloc_size
    with pytest.raises(OutOfMemoryError, match=f"{limit:,} bytes .* {limit + 1:,}"):
        backend().allocator.allocate(limit + 1)


def test_a_full_device_refuses_although_its_driver_would_promise_more():
    need_pocl()
    script = """
    import edutensor as et
    blocks = []
    try:
        while len(blocks) < 20:
            blocks.append(et.empty(2**27, dtype=et.uint8, device="opencl"))
    except RuntimeError as error:
        both_sizes = f"{2**27:,} bytes were asked for, and 0" in str(error)
        print(len(blocks), type(error).__name__, both_sizes)
    blocks.clear()
    print(et.empty(2**28, dtype=et.uint8, device="opencl").numel() == 2**28)
    """
    assert output_of(script, POCL_MEMORY_LIMIT="1") == "8 OutOfMemoryError True\nTrue"


@pytest.mark.skipif(sys.platform != "linux", reason="this uses Linux's limit on address space")
def test_a_lazy_driver_is_made_to_refuse_at_once():
    need_pocl()
    script = """
    import pathlib, resource
    import edutensor as et
    x = et.ones(2, device="opencl")
    print((x + x).tolist())
    used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, resource.RLIM_INFINITY))
    try:
        et.ones(2**26, device="opencl")
    except RuntimeError as error:
        print(type(error).__name__)
    print((x + x).tolist())
    """
    assert output_of(script) == "[2.0, 2.0]\nOutOfMemoryError\n[2.0, 2.0]"


def test_memory_that_runs_out_only_at_a_launch_is_still_out_of_memory(monkeypatch):
    def refuse(*_):
        raise cl.MemoryError("clEnqueueNDRangeKernel failed: MEM_OBJECT_ALLOCATION_FAILURE")

    x = et.ones(2, device="opencl")
    with monkeypatch.context() as patch:
        patch.setattr(cl._cl, "enqueue_nd_range_kernel", refuse)
        with pytest.raises(OutOfMemoryError, match="MEM_OBJECT_ALLOCATION_FAILURE"):
            x + x
    assert (x + x).tolist() == [2.0, 2.0]


@pytest.mark.parametrize("code", ["OUT_OF_RESOURCES", "OUT_OF_HOST_MEMORY"])
def test_the_pool_is_emptied_and_tries_again_when_the_driver_has_no_room(code, monkeypatch):
    pool, refusals = fresh_backend().allocator, []

    class Scarce(allocator_module._Buffer):
        def __init__(self, *arguments):
            if refusals:
                raise refusals.pop()
            super().__init__(*arguments)

    monkeypatch.setattr(allocator_module, "_Buffer", Scarce)
    pool.free(pool.allocate(4096))
    refusals += [cl.RuntimeError(f"create_buffer failed: {code}")]
    assert pool.allocate(256).size == 256
    assert pool.reserved() < 4096
    refusals += [cl.RuntimeError(f"create_buffer failed: {code}")] * 2
    with pytest.raises(OutOfMemoryError, match=code):
        pool.allocate(512)


def test_a_launch_that_is_out_of_resources_is_not_blamed_on_memory(monkeypatch):
    def refuse(*_):
        raise cl.RuntimeError("clEnqueueNDRangeKernel failed: OUT_OF_RESOURCES")

    x = et.ones(2, device="opencl")
    monkeypatch.setattr(cl._cl, "enqueue_nd_range_kernel", refuse)
    with pytest.raises(DeviceError, match=r"reported an error: .* OUT_OF_RESOURCES"):
        x + x


def test_a_pyopencl_buffer_is_wrapped_without_a_copy():
    context, queue = device_handles(et.device("opencl"))
    values = np.arange(6, dtype=np.float32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    tensor = et.from_blob(buffer, (2,), (2,), 1, dtype=et.float32, device="opencl")
    tensor *= 10
    cl.enqueue_copy(queue, values, buffer)
    assert values.tolist() == [0, 10, 2, 30, 4, 5]


def test_what_cannot_be_wrapped_is_refused_with_the_fix():
    commands = backend().queue
    other = cl.Context([commands.device])
    for foreign, fix in [
        (bytearray(8), "pyopencl.Buffer"),
        (cl.Buffer(other, cl.mem_flags.READ_WRITE, 8), "device_handles"),
        (cl.Buffer(commands.context, cl.mem_flags.READ_ONLY, 8), "READ_WRITE"),
    ]:
        with pytest.raises(DeviceError, match=fix):
            backend().allocator.wrap(foreign)
