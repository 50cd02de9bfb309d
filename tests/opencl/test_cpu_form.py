"""What only the CPU's matmul has: a block for each width of vector, and kernels for one row."""

import re
import shutil

import numpy as np
import pytest

from edutensor_opencl import bundled, matmul_cpu, use_kernels
from tests.opencl.processes import output_of
from tests.opencl.test_kernels import assert_multiplies, zeros
from tests.opencl.views import Twins, backend, need_cpu_form, need_dtype


@pytest.fixture(autouse=True)
def _cpu_form():
    need_cpu_form()
    with use_kernels(form="cpu"):
        yield


@pytest.mark.parametrize("vector_bytes", [32, 64])
@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_the_block_for_either_width_is_right_at_every_edge(dtype, vector_bytes, monkeypatch):
    need_dtype(dtype)
    monkeypatch.setattr(backend().kernels._launchers["cpu"], "vector_bytes", vector_bytes)
    for first in ("contiguous", "transposed"):
        for second in ("contiguous", "transposed"):
            for shape in ((53, 131, 47), (7, 3, 17), (263, 258, 290)):
                assert_multiplies(dtype, (), *shape, (first, second))


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float16", marks=pytest.mark.slow)])
@pytest.mark.parametrize("layout", ["contiguous", "transposed"])
def test_one_row_is_right_at_every_edge(dtype, layout, monkeypatch):
    monkeypatch.setattr(matmul_cpu, "WORTH_A_KERNEL", 1)
    for batch, k, m in (((), 1031, 67), ((), 6, 4101), ((3,), 130, 45)):
        assert_multiplies(dtype, batch, 1, k, m, ("contiguous", layout))


@pytest.mark.parametrize(("n", "layout"), [(2, "contiguous"), (1, "contiguous"), (1, "transposed")])
def test_a_long_product_keeps_its_digits(n, layout):
    """Added one by one, these terms would be off by 6e-4."""
    a = Twins(np.full((n, 2**16), 0.1, "float32"))
    b, out = Twins(np.ones((2**16, 64), "float32"), layout), zeros("float32", (n, 64))
    backend().kernels.matmul(out.device, a.device, b.device)
    np.testing.assert_allclose(out.device_values(), 0.1 * 2**16, 1e-5)


@pytest.mark.slow
def test_for_avx512_every_multiplication_fills_a_register_and_no_sum_leaves_one(tmp_path):
    if not bundled.is_bundled(backend().queue.device) or not shutil.which("objdump"):
        pytest.skip("this needs pip's PoCL, and objdump")
    script = """
    import os, pathlib, subprocess, numpy as np, pyopencl as cl
    from edutensor_opencl import bundled, driver, matmul_cpu
    [device] = filter(bundled.is_bundled, driver.find_devices())
    bundled._target_field(device).value = bundled._libc().strdup(b"skylake-avx512")
    macros = {"HAS_FLOAT64": 1, "HAS_ATOMICS64": 1, "GPU": 0, "GROUP": 1}
    text = matmul_cpu.packed_source(4, 64).text(np.dtype("float32"), macros)
    cl.Program(cl.Context([device]), text).build(["-w"], cache_dir=False).binaries
    [library] = pathlib.Path(os.environ["POCL_CACHE_DIR"]).rglob("*.so")
    subprocess.run(["objdump", "--disassemble=multiply_strip", library], check=True)
    """
    code = output_of(script, POCL_CACHE_DIR=str(tmp_path))
    assert set(re.findall(r"vfmadd.*%([xyz])mm", code)) == {"z"}
    assert not re.search(r"zmm.*\(%r[sb]p\)$", code, re.MULTILINE)
