import pytest

import edutensor as et
from edutensor.plugin import UnavailableError
from edutensor_opencl import choice, use_kernels
from tests.opencl.reports import reports
from tests.opencl.views import need_cpu_form


def matmul_kernel():
    x = et.tensor([[1.0, 2.0], [3.0, 4.0]], device="opencl")
    with reports() as works:
        y = x @ x
    assert y.tolist() == [[7.0, 10.0], [15.0, 22.0]]
    return works[-1].name


def test_a_lesson_selects_a_matmul_for_one_block():
    need_cpu_form()
    with use_kernels(form="cpu"):
        for method in ("naive", "tiled"):
            with use_kernels(matmul=method):
                assert matmul_kernel() == f"matmul_{method}"
        assert matmul_kernel() == "matmul_packed"


def test_the_devices_kind_picks_the_form_unless_the_environment_does(monkeypatch):
    monkeypatch.delenv("EDUTENSOR_OPENCL_FORM", raising=False)
    assert [choice.default_form(kind) for kind in ("cpu", "gpu")] == ["cpu", "gpu"]
    for form in ("cpu", "gpu"):
        monkeypatch.setenv("EDUTENSOR_OPENCL_FORM", form)
        assert [choice.default_form(kind) for kind in ("cpu", "gpu")] == [form, form]


def test_a_misspelt_choice_is_refused(monkeypatch):
    with pytest.raises(ValueError, match=r"naive.*'fast'"), use_kernels(matmul="fast"):
        pass
    monkeypatch.setenv("EDUTENSOR_OPENCL_FORM", "cuda")
    with pytest.raises(UnavailableError, match=r"'cuda'.*cpu or gpu"):
        choice.default_form("cpu")
