"""The conformance kit where PoCL's generosity cannot hide a fault: under Oclgrind, which reports
races and stray accesses, and on a second device.
"""

import os
import shutil

import pytest

from tests.opencl.processes import finish, need_pocl, start

pytestmark = pytest.mark.slow

# Without the pool, each buffer has its exact size, and a read just beyond it is seen.
ON_OCLGRIND = """
    import dataclasses
    from edutensor_opencl import OpenCLKernels, make_backends
    pooled = next(b for b in make_backends() if b.description.kind == "simulated")
    exact = pooled.allocator.inner
    kernels = OpenCLKernels(pooled.queue, exact)
    device = dataclasses.replace(pooled, allocator=exact, kernels=kernels)
"""


def under_oclgrind(script, *options, **environment):
    """Oclgrind exits with 0 whatever it finds, but `finish` fails on anything in stderr."""
    if not shutil.which("oclgrind") and not os.environ.get("CI"):
        pytest.skip("oclgrind is not installed")
    # 32 KB is all the local memory that OpenCL promises.
    command = [
        "oclgrind",
        "--data-races",
        "--uniform-writes",
        "--local-mem-size",
        "32768",
        *options,
    ]
    return finish(start(ON_OCLGRIND + script, under=command, **environment), timeout=900)


@pytest.mark.parametrize("form", ["cpu", "gpu"])
def test_the_kit_passes_under_oclgrind_without_a_report(form):
    script = """
    from edutensor.testing import check_device
    check_device(device, quick=True).assert_passed()
    print(kernels.form)
    """
    assert under_oclgrind(script, "--max-wgsize", "16", EDUTENSOR_OPENCL_FORM=form) == form


@pytest.mark.parametrize("form", ["cpu", "gpu"])
def test_kernels_of_full_size_and_of_several_passes_draw_no_report(form):
    script = """
    from edutensor_opencl import use_kernels
    from tests.opencl import test_kernels as cases, views
    views.backend = cases.backend = lambda: device
    cases.assert_multiplies("float32", (), 130, 9, 65, ("transposed", "contiguous"))
    cases.assert_multiplies("float64", (), 64, 3, 64, ("contiguous", "transposed"))
    cases.assert_multiplies("float32", (), 301, 67, 1, ("contiguous", "reversed"))
    cases.assert_multiplies("float32", (), 1, 601, 35, ("gapped", "contiguous"))
    for method in ("naive", "tiled"):
        with use_kernels(matmul=method):
            cases.assert_multiplies("float32", (2,), 17, 33, 19)
    for shape, layout in [((70_001,), "gapped"), ((33, 2100), "transposed")]:
        for op in ("sum", "argmax"):
            cases.assert_reduces(op, views.samples("float32", shape), len(shape) - 1, layout)
    cases.assert_indexes("float32", (2,), 5, 1009)
    from edutensor_opencl import matmul_cpu
    matmul_cpu.WORTH_A_KERNEL = 1
    for layout in ("contiguous", "transposed"):
        cases.assert_multiplies("float32", (), 1, 131, 131, ("contiguous", layout))
    from edutensor.testing import capture_cases
    assert capture_cases._by_rows(device, "sum") is None
    print(kernels.form)
    """
    assert under_oclgrind(script, EDUTENSOR_OPENCL_FORM=form) == form


@pytest.mark.parametrize("group", ["256", "4"])
def test_the_paths_that_a_large_card_takes_draw_no_report(group):
    script = """
    from tests.opencl import test_gpu_form as cases, test_kernels, views
    views.backend = test_kernels.backend = cases.backend = lambda: device
    kernels._launchers["gpu"].cores = 132
    for block in (8, 4, 2):
        cases.assert_multiplies_in_blocks(block, "float32", 2 if block == 8 else 3)
    cases.assert_multiplies_in_blocks(4, "float64", 1)
    cases.test_aligned_neighbours_move_four_at_a_time("float32")
    for case in cases.REDUCTIONS:
        cases.test_every_way_to_share_a_reduction_is_right(*case)
    print(kernels.form)
    """
    assert under_oclgrind(script, "--max-wgsize", group, EDUTENSOR_OPENCL_FORM="gpu") == "gpu"


def test_a_race_would_be_reported():
    script = """
    import pyopencl as cl
    text = "__kernel void race(__global int *x) { x[0] = get_global_id(0); }"
    kernel = cl.Program(device.queue.context, text).build().race
    kernel(device.queue.queue, (2,), (1,), exact.allocate(4)).wait()
    """
    with pytest.raises(AssertionError, match="data race"):
        under_oclgrind(script)


@pytest.mark.parametrize("form", ["cpu", "gpu"])
def test_the_kit_passes_on_each_of_two_pocl_devices(form):
    need_pocl()
    script = """
    from edutensor.testing import check_device
    for name in ("opencl:0", "opencl:1"):
        check_device(name).assert_passed()
    """
    environment = {"POCL_DEVICES": "pthread pthread", "EDUTENSOR_OPENCL_FORM": form}
    assert finish(start(script, **environment), timeout=900) == ""
