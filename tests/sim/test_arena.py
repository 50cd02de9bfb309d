import random
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edutensor.plugin import CachingAllocator, DeviceError, OutOfMemoryError, Region, View
from edutensor_sim import Block, make_backend, plugin


def arena(capacity=1024):
    return make_backend(capacity).allocator


def read(allocator, block, nbytes):
    allocator.download(block, 0, data := np.empty(nbytes, np.uint8))
    return data


def test_a_request_gets_the_lowest_hole_that_fits_and_not_the_best():
    memory = arena()
    blocks = [memory.allocate(nbytes) for nbytes in (64, 16, 32, 16)]
    memory.free(blocks[2])
    memory.free(blocks[0])
    blocks.append(memory.allocate(20))
    assert memory.address(blocks[-1]) == 0
    assert memory.address_map() == [
        Region(0, 32, "used"),
        Region(32, 32, "free"),
        Region(64, 16, "used"),
        Region(80, 32, "free"),
        Region(112, 16, "used"),
        Region(128, 896, "free"),
    ]


def test_fragmentation_is_told_from_exhaustion():
    memory = arena()
    blocks = [memory.allocate(256) for _ in range(4)]
    memory.free(blocks[0])
    memory.free(blocks[2])
    with pytest.raises(OutOfMemoryError, match=r"fragmented: 512 of 1,024 .* 2 holes.* 256 .* 512"):
        memory.allocate(512)
    with pytest.raises(OutOfMemoryError, match=r"exhausted: .* 528 bytes, and only 512 of 1,024"):
        memory.allocate(513)
    memory.free(blocks[1])
    assert memory.allocate(768).address == 0


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(-8, 300), max_size=60))
def test_the_arena_agrees_with_a_byte_by_byte_model(script):
    memory, model, live = arena(), bytearray(1024), []
    for number in script:
        if number > 0:
            size = (number + 15) // 16 * 16
            if (start := model.find(bytes(size))) < 0:
                with pytest.raises(OutOfMemoryError):
                    memory.allocate(number)
                continue
            live.append(memory.allocate(number))
            assert (live[-1].address, live[-1].nbytes) == (start, size)
            model[start : start + size] = b"\1" * size
        elif live:
            block = live.pop(number % len(live))
            memory.free(block)
            model[block.address : block.address + block.nbytes] = bytes(block.nbytes)
        assert memory.reserved() == sum(model)
    holes = [region.nbytes for region in memory.address_map() if region.state == "free"]
    assert holes == [len(run) for run in model.split(b"\1") if run]


def test_a_fresh_block_is_nan_even_where_zeros_were():
    memory = arena()
    block = memory.allocate(16)
    memory.upload(block, 0, np.zeros(16, np.uint8))
    memory.free(block)
    assert np.isnan(read(memory, memory.allocate(16), 16).view(np.float32)).all()


def test_capacity_costs_the_host_nothing_until_it_is_used():
    tracemalloc.start()
    try:
        memory = arena(2**40)
        memory.allocate(1000)
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()


def test_contents_survive_growing_and_shrinking():
    memory = arena()
    block = memory.allocate(100)
    memory.upload(block, 0, data := np.arange(100, dtype=np.uint8))
    memory.set_capacity(2**20)
    memory.free(memory.allocate(500_000))
    memory.set_capacity(112)
    assert memory.address_map() == [Region(0, 112, "used")]
    memory.set_capacity(200)
    assert memory.address_map() == [Region(0, 112, "used"), Region(112, 88, "free")]
    assert (read(memory, block, 100) == data).all()


def test_a_capacity_below_a_live_block_is_refused_and_changes_nothing():
    memory = arena()
    first, _ = memory.allocate(512), memory.allocate(16)
    memory.free(first)
    with pytest.raises(DeviceError, match=r"address 528 .* 256 bytes"):
        memory.set_capacity(256)
    assert memory.capacity == 1024
    with pytest.raises(ValueError, match="positive"):
        make_backend(0)


def test_freeing_twice_does_nothing_even_after_the_address_is_reused():
    memory = arena()
    memory.free(block := memory.allocate(16))
    successor = memory.allocate(16)
    memory.free(block)
    assert successor.address == block.address
    assert memory.address_map()[0] == Region(0, 16, "used")


def test_only_a_whole_block_of_this_arena_can_be_freed():
    memory = arena()
    block = memory.allocate(32)
    for stranger in (replace(block, nbytes=16), Block(0, 32, memory), arena().allocate(32)):
        with pytest.raises(DeviceError, match="never handed it out"):
            memory.free(stranger)
    assert memory.reserved() == 32


def test_a_dropped_block_comes_back_once_no_part_of_it_is_left():
    memory = arena()
    part = replace(memory.allocate(32), address=16, nbytes=16)
    assert memory.reserved() == 32
    del part
    assert memory.reserved() == 0


def lines_run(holes):
    """To make so many holes, pass them all as often, fill them, and merge everything again."""
    memory, lines = arena(2**30), count()

    def trace(frame, event, argument):
        next(lines)
        return trace

    blocks, previous = [memory.allocate(16) for _ in range(2 * holes)], sys.gettrace()
    sys.settrace(trace)
    try:
        del blocks[::2]
        for nbytes in (32, 16):
            blocks += [memory.allocate(nbytes) for _ in range(holes)]
        assert blocks[-1].address == 32 * (holes - 1)
        while blocks:
            memory.free(blocks.pop(0))
            memory.reserved()
    finally:
        sys.settrace(previous)
    return next(lines)


def test_ten_times_the_holes_are_little_more_than_ten_times_the_work():
    assert lines_run(1000) < 20 * lines_run(100)


def test_a_copy_past_the_end_of_a_block_is_refused():
    memory = arena()
    with pytest.raises(DeviceError, match="16 bytes at offset 1"):
        memory.upload(memory.allocate(16), 1, np.zeros(16, np.uint8))


def test_neither_the_host_nor_the_other_device_can_reach_a_block():
    first, second = plugin.backends()
    here, there = (
        View(b.allocator.allocate(4), np.dtype("f4"), (), (), 0) for b in (first, second)
    )
    with pytest.raises(DeviceError, match="cannot touch"):
        first.allocator.expose(here.buffer)
    with pytest.raises(TypeError):
        memoryview(here.buffer)
    with pytest.raises(DeviceError, match="another device"):
        first.kernels.elementwise("copy", here, there)
    with pytest.raises(DeviceError, match="another device"):
        read(first.allocator, there.buffer, 4)


def test_a_free_may_come_between_any_two_lines_of_the_arena():
    """That is when the collector may run."""
    memory = arena(2**16)
    spare = [memory.allocate(16) for _ in range(200)]
    dice = random.Random(0)

    def interrupt(frame, event, argument):
        if spare and frame.f_code.co_filename.endswith("arena.py") and dice.random() < 0.01:
            memory.free(spare.pop(len(spare) // 3))
        return interrupt

    previous, kept = sys.gettrace(), []
    sys.settrace(interrupt)
    try:
        while spare:
            kept.append(memory.allocate(32))
            if len(kept) % 3 == 0:
                pairs = pairwise(memory.address_map())
                assert all(a.address + a.nbytes == b.address for a, b in pairs)
    finally:
        sys.settrace(previous)
    assert len({block.address for block in kept}) == len(kept) > 10
    for block in kept:
        memory.free(block)
    assert memory.address_map() == [Region(0, 2**16, "free")]


def test_threads_keep_their_own_numbers_while_the_memory_grows():
    backend, wrong = make_backend(), []

    def work(mark):
        for size in range(1, 6000, 60):
            x = View(backend.allocator.allocate(size), np.dtype("u1"), (size,), (1,), 0)
            backend.kernels.elementwise("copy", x, np.uint8(mark))
            backend.kernels.elementwise("add", x, x, x)
            if (read(backend.allocator, x.buffer, size) != 2 * mark).any():
                wrong.append(size)
            backend.allocator.free(x.buffer)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert wrong == []
    assert backend.allocator.address_map() == [Region(0, 2**30, "free")]


def test_a_caching_allocator_over_the_arena_shows_in_the_address_map():
    cache = CachingAllocator(arena())
    cache.free(cache.allocate(256))
    assert cache.address_map() == [Region(0, 256, "cached"), Region(256, 768, "free")]
    assert cache.allocate(1024).address == 0
