"""These tests need the plugin and a device. Without either they don't run, or in CI they fail."""

import importlib.util
import os

import pytest

if not importlib.util.find_spec("edutensor_opencl") and not os.environ.get("CI"):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(autouse=True)
def _needs_a_device(opencl):
    pass


@pytest.fixture(params=["cpu", "gpu"])
def form(request):
    """Runs a test once with each form of the kernels."""
    from edutensor_opencl import use_kernels
    from tests.opencl.views import need_cpu_form

    if request.param == "cpu":
        need_cpu_form()
    with use_kernels(form=request.param):
        yield request.param


def pytest_itemcollected(item):
    """Each dtype costs seconds of compiling, so most of the GPU form's wait for the slow tests."""
    case = item.callspec.params if hasattr(item, "callspec") else {}
    if case.get("form") == "gpu" and case.get("dtype", "float32") != "float32":
        item.add_marker(pytest.mark.slow)
