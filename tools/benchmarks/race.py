"""Times contenders in turn, so that a busy moment of the machine hits them all alike."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

ROUNDS = 9
ROUND_SECONDS = 0.15
REST_SECONDS = 0.15  # idle worker threads of the last contender spin for a while before they sleep


class Contender(NamedTuple):
    step: Callable[[], Any]
    """Does the work once, and returns only when the device has finished."""
    read: Callable[[Any], Any] = np.asarray
    """Turns what `step` returned into numbers to compare."""


def race(contenders: dict[str, Contender]) -> dict[str, float]:
    """The median seconds of a step. First, each contender's sixth result must be the first's.

    Training steps return their loss, so the sixth depends on five updates being right. By then
    a compiled step is past its first calls.
    """
    expected = None
    for name, (step, read) in contenders.items():
        result = read([step() for _ in range(6)][-1])
        expected = result if expected is None else expected
        scale = np.abs(expected).max()
        np.testing.assert_allclose(result, expected, 1e-3, 1e-4 * scale, err_msg=f"{name} differs")
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, (step, _) in contenders.items():
            time.sleep(REST_SECONDS)
            step()
            deadline = time.perf_counter() + ROUND_SECONDS
            while (start := time.perf_counter()) < deadline:
                step()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}
