"""How cost grows: with the depth of a graph, with the batch, and over a long training run."""

import gc
import statistics
import time
import tracemalloc

import edutensor as et
from benchmarks import programs


def _cost(contender, device):
    """Median seconds, and the most bytes that a step adds on the device and in Python's heap."""
    times = []
    for _ in range(9):
        start = time.perf_counter()
        contender.step()
        times.append(time.perf_counter() - start)
    et.reset_peak_memory_stats(device)
    before = et.memory_stats(device).allocated
    tracemalloc.start()
    contender.step()
    heap = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return statistics.median(times), et.memory_stats(device).peak - before, heap


def tenfold(program, device, size):
    """The three costs at ten times the size, over those at `size`."""
    small, large = (_cost(program(et, device, n), device) for n in (size, 10 * size))
    return [after / before for before, after in zip(small, large, strict=True)]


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
