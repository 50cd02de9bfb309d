"""What it costs to start: importing, and the first step on a device, each in a new process."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time


def _python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=os.environ | environment, check=True, stdout=subprocess.PIPE
    ).stdout


def imports():
    """The median seconds to import a name of numpy, and of edutensor, which loads on first use."""
    timed = "from time import perf_counter as now; t = now(); from {} import ones; print(now() - t)"
    times = {"numpy": [], "edutensor": []}
    for _ in range(21):
        for name, seconds in times.items():
            seconds.append(float(_python("-c", timed.format(name), PYTHONDONTWRITEBYTECODE="")))
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def first_steps(device):
    """`_first_step` with empty caches, and again with what that run left in them."""
    with tempfile.TemporaryDirectory() as cache:
        folders = dict.fromkeys(("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"), cache)
        return [json.loads(_python("-m", __name__, device, **folders)) for _ in range(2)]


def _first_step(device):
    """Seconds from before the import to the end of an mlp step; what other shapes then compile."""
    start = time.perf_counter()
    import edutensor as et
    from tools.benchmarks import programs

    programs.mlp(et, device).step()
    seconds = time.perf_counter() - start
    with et.record(values=False) as recording:
        for batch in (1, 37, 200, 1024):
            programs.mlp(et, device, batch).step()
    compiled = sum(
        work.kind == "compile" for event in recording.events for work in event.activities
    )
    return {"seconds": seconds, "compiled": compiled}


if __name__ == "__main__":
    print(json.dumps(_first_step(sys.argv[1])))
