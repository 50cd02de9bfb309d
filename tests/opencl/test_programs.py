"""Building programs: seldom, quietly, and within what a modest device allows."""

import os
import re
import warnings
from importlib import resources

import numpy as np
import pyopencl as cl
import pytest

import edutensor as et
from edutensor.plugin import DeviceError, View
from edutensor.registry import discovery
from edutensor_opencl import build_program, driver, programs, tensor_handles, use_kernels
from tests.opencl.processes import need_pocl, output_of
from tests.opencl.reports import reports
from tests.opencl.views import backend, fresh_backend


def test_a_build_failure_shows_the_log():
    with pytest.raises(DeviceError, match=r"(?s)could not build broken\.cl.*no_such_name"):
        programs.build(backend().queue, "__kernel void f() { no_such_name = 1; }", "broken.cl")


def test_a_students_mistake_is_shown_at_its_own_line_and_not_blamed_on_the_driver():
    context = backend().queue.context
    with pytest.raises(RuntimeError, match=r"(?s)did not compile.*\b2\b.*no_such_name") as caught:
        build_program(context, "__kernel void f() {\n no_such_name = 1; }")
    assert "newer driver" not in str(caught.value)
    with pytest.raises(TypeError, match=r"device_handles.*got a Device and a str"):
        build_program(et.device("opencl"), "__kernel void f() {}")


def test_a_compilers_remarks_reach_nobody(monkeypatch, capfd):
    remark = [(backend().queue.device, "ptxas info: 12 registers")]
    monkeypatch.setattr(cl._cl._Program, "_get_build_logs", lambda _: remark)
    with warnings.catch_warnings(action="error"):
        programs.build(backend().queue, "#warning careful\n__kernel void f() {}", "noisy.cl")
    assert capfd.readouterr() == ("", "")


def test_a_value_that_was_read_before_a_barrier_is_not_read_again_after_it():
    """Without the setting, PoCL 7 gives the second work-item a 7. Other drivers ignore it."""
    text = """__kernel void f(__global float *x) {
        float before = x[get_local_id(0) / 2];
        barrier(CLK_GLOBAL_MEM_FENCE);
        x[get_local_id(0)] = before + 3;
    }"""
    x = et.tensor([1.0, 0.0], device="opencl")
    context, queue, buffer, _ = tensor_handles(x)
    build_program(context, text).f(queue, (2,), (2,), buffer)
    assert (x.tolist(), os.environ["POCL_PREGION_VALUE_REMAT"]) == ([4, 4], "0")


def test_a_new_shape_compiles_nothing(tmp_path):
    need_pocl()
    script = """
    import os, pathlib
    import edutensor as et
    def work(n, m):
        x = et.ones(n, m, device="opencl")
        y = (x.T @ (x + 1)).sum().tolist()
        return sorted(pathlib.Path(os.environ["POCL_CACHE_DIR"]).rglob("*.so"))
    first = work(2, 3)
    print(len(first), work(70_001, 17) == first, work(1, 300) == first)
    """
    options = {"POCL_CACHE_DIR": str(tmp_path), "EDUTENSOR_OPENCL_FORM": "cpu"}
    assert output_of(script, **options) == "5 True True"  # four, and the self-test's functions


def test_a_work_group_limit_of_one_gives_the_hosts_results():
    need_pocl()
    script = """
    import edutensor as et
    from edutensor_opencl import device_handles
    print(device_handles(et.device("opencl")).queue.device.max_work_group_size)
    x, a, b = et.randn(1009), et.randn(17, 5), et.randn(5, 3)
    for f, inputs in [(et.add, (x, x)), (et.sum, (x,)), (et.argmax, (x,)), (et.matmul, (a, b))]:
        result = f(*(t.to("opencl") for t in inputs)).cpu()
        print(et.allclose(result, f(*inputs), atol=1e-4))
    """
    output = output_of(script, POCL_MAX_WORK_GROUP_SIZE="1", EDUTENSOR_OPENCL_FORM="gpu")
    assert output.split() == ["1", "True", "True", "True", "True"]


def test_a_kernels_own_limit_is_respected_where_it_is_below_the_devices(monkeypatch):
    monkeypatch.setattr(cl.Kernel, "get_work_group_info", lambda *_: 20)
    fresh, data = fresh_backend(), np.ones(1009, np.float32)
    x = View(fresh.allocator.allocate(data.nbytes), data.dtype, (1009,), (1,), 0)
    with use_kernels(form="gpu"), reports() as works:
        fresh.kernels.elementwise("copy", x, np.float32(3))
    fresh.allocator.download(x.buffer, 0, data.view(np.uint8))
    assert "work-groups of 16." in works[-1].source
    assert data.tolist() == [3] * 1009


def test_a_device_without_float64_refuses_it_by_name_and_does_the_rest(monkeypatch):
    build = programs.build
    for module in (driver, programs):
        monkeypatch.setattr(module, "has_float64", lambda _: False)
    monkeypatch.setattr(
        programs, "build", lambda queue, text, name: build(queue, f"#define double @\n{text}", name)
    )
    monkeypatch.setattr(discovery, "registered", {})
    et.register_device("nodouble", fresh_backend())
    x = et.tensor([1, 2], device="nodouble").float()
    assert (x / 2).tolist() == [0.5, 1.0]
    for attempt in (x.double, lambda: et.tensor(np.ones(2), device="nodouble")):
        with pytest.raises((RuntimeError, TypeError), match=r"nodouble.*float64"):
            attempt()


def test_no_kernel_has_a_double_literal():
    files = list((resources.files("edutensor_opencl") / "cl").iterdir())
    code = re.sub("//.*", "", "".join(file.read_text("utf-8") for file in files))
    literals = re.findall(r"\b(?:\d+\.|0x\w+p|\d+e)(?:\w|(?<=[ep])[-+])*", code)
    assert literals
    assert [literal for literal in literals if not literal.endswith("f")] == []
