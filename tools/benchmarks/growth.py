"""How cost grows: with the depth of a graph, with the batch, and over a long training run."""

import gc
import statistics
import time
import tracemalloc

import edutensor as et
from tools.benchmarks import programs


def _seconds(step):
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def _bytes(step, device):
    """The most that a step adds on the device, and in Python's heap."""
    et.reset_peak_memory_stats(device)
    before = et.memory_stats(device).allocated
    tracemalloc.start()
    step()
    heap = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return et.memory_stats(device).peak - before, heap


def tenfold(program, device, size):
    """Time, device memory and heap at ten times the size, over those at `size`."""
    small, large = (program(et, device, n).step for n in (size, 10 * size))
    times = [10 * _seconds(large) / sum(_seconds(small) for _ in range(10)) for _ in range(7)]
    memory = zip(_bytes(small, device), _bytes(large, device), strict=True)
    return [statistics.median(times), *(after / before for before, after in memory)]


def drift(device, steps=1000):
    """The bytes gained in `steps` mlp steps, with the collector off: allocated, reserved, heap."""
    step, levels = programs.mlp(et, device).step, []
    gc.collect()
    gc.disable()
    tracemalloc.start()
    for count in (100, steps):
        for _ in range(count):
            step()
        stats = et.memory_stats(device)
        levels.append((stats.allocated, stats.reserved, tracemalloc.get_traced_memory()[0]))
    tracemalloc.stop()
    gc.enable()
    return [after - before for before, after in zip(*levels, strict=True)]
