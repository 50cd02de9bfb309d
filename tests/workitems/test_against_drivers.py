"""The stepper gives a real driver's numbers, and finds the faults that Oclgrind finds."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edutensor import workitems
from tests.workitems import kernels


@pytest.mark.parametrize("seed", range(20))
def test_a_seeded_kernel_gives_the_drivers_numbers(opencl, seed):
    from edutensor_opencl import device_handles

    text, ours = kernels.source(seed), kernels.arguments(seed)
    workitems.run(text, kernels.N, kernels.GROUP, *ours, kernels.N)
    theirs = kernels.on_a_driver(device_handles(opencl).context, text, kernels.arguments(seed))
    np.testing.assert_array_equal(ours[1], theirs[1], text)
    np.testing.assert_allclose(ours[0], theirs[0], 1e-4, 1e-4, err_msg=text)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("fault", "report"),
    [
        (None, None),
        ("race", "data race"),
        ("stray access", "Invalid write"),
        ("barrier", "divergence"),
        ("no barrier", "data race"),
    ],
)
def test_it_agrees_with_oclgrind_on_what_is_a_fault(fault, report, seed):
    program = f"""
from edutensor_opencl import make_backends
from tests.workitems import kernels
queue = next(b for b in make_backends() if b.description.kind == "simulated").queue
kernels.on_a_driver(queue.context, kernels.source({seed}, {fault!r}), kernels.arguments({seed}))
"""
    command = ["oclgrind", "--data-races", "--uniform-writes", sys.executable, "-c", program]
    said = subprocess.run(
        command, capture_output=True, text=True, cwd=Path(__file__).parents[2]
    ).stderr
    assert (report in said) if report else not said
    run = workitems.KernelRun(
        kernels.source(seed, fault), kernels.N, kernels.GROUP, *kernels.arguments(seed), kernels.N
    )
    assert (run.fault and run.fault.kind) == ("race" if report == "data race" else fault)
