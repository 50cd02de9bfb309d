import pytest

pytest.importorskip("edutensor_opencl")


@pytest.fixture(params=["cpu", "gpu"])
def form(request):
    """Runs a test once with each form of the kernels."""
    from edutensor_opencl import use_kernels

    with use_kernels(form=request.param):
        yield request.param
