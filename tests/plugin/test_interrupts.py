"""Our allocators survive a KeyboardInterrupt anywhere, and the second `free` that may follow it."""

import sys
from itertools import count

import pytest

from edutensor.plugin import CachingAllocator, OutOfMemoryError, Region
from edutensor_cpu import CpuAllocator
from edutensor_sim import make_backend

CAPACITY = 4096


def sim():
    return make_backend(CAPACITY).allocator


def interrupted(work, stop):
    """Whether `work` was cut short. It is interrupted at line number `stop` of those it runs."""
    lines, previous = count(), sys.gettrace()

    def trace(frame, event, argument):
        if frame.f_globals.get("__name__", "").startswith("edutensor") and next(lines) == stop:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


def each_interruption(allocator, too_much):
    """Yield the blocks in use after each interrupt of a program that takes every path."""

    def work():
        live.extend(allocator.allocate(256) for _ in range(6))
        for index in (1, 2, 1, 0):
            queue.append(live.pop(index))
            allocator.free(queue[0])
            queue.pop()
            allocator.reserved()
        live.append(allocator.allocate(256))
        allocator.allocate(512)  # dropped, as if the interrupt had come just after the call
        with pytest.raises(OutOfMemoryError):
            allocator.allocate(too_much)

    for stop in count():
        live, queue = [], []
        was_interrupted = interrupted(work, stop)
        while queue:  # as the core does, which cannot know how far the first call got
            allocator.free(queue.pop())
        live.extend(allocator.allocate(256) for _ in range(4))
        assert len(set(map(id, live))) == len(live)
        allocator.empty_cache()
        yield live
        while live:
            allocator.free(live.pop())
        allocator.empty_cache()
        assert allocator.reserved() == 0
        if not was_interrupted:
            assert stop > 100
            return


@pytest.mark.parametrize("make", [sim, lambda: CachingAllocator(sim())], ids=["arena", "cached"])
def test_no_block_of_an_arena_is_lost_or_handed_out_twice(make):
    allocator = make()
    for live in each_interruption(allocator, CAPACITY):
        used = [region for region in allocator.address_map() if region.state != "free"]
        assert used == sorted(Region(block.address, 256, "used") for block in live)
        assert len(set(used)) == len(used)
        assert allocator.reserved() == 256 * len(live)
    assert allocator.allocate(CAPACITY).address == 0


def test_a_cache_over_the_host_counts_rightly():
    allocator = CachingAllocator(CpuAllocator())
    for live in each_interruption(allocator, 2**60):
        assert allocator.reserved() == 256 * len(live)


def test_opencl_counts_rightly(opencl):
    from edutensor_opencl import make_backends

    allocator = make_backends()[0].allocator
    for live in each_interruption(allocator, 2**60):
        sizes = [size for size, _ in allocator.inner._sizes.values()]
        assert allocator.reserved() == sum(sizes) == 256 * len(live)
        assert allocator.inner._taken >= 256 * len(live)


def test_a_cache_takes_buffers_that_have_no_weak_references():
    class Plain(CpuAllocator):
        def allocate(self, nbytes):
            return bytearray(nbytes)

    allocator = CachingAllocator(Plain())
    buffer = allocator.allocate(256)
    for _ in range(2):
        allocator.free(buffer)
    assert allocator.allocate(256) is buffer
    assert allocator.allocate(256) is not buffer
    assert allocator.reserved() == 512


def python_calls_on_dropping(things):
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    things.clear()
    sys.setprofile(None)
    return calls


def test_no_python_code_runs_when_a_buffer_goes(device):
    """Python would swallow an interrupt that arrived there."""
    allocator = device.backend.allocator
    for each in (allocator, CachingAllocator(allocator)):
        assert python_calls_on_dropping([each.allocate(256)]) == []
