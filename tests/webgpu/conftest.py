"""Without an adapter the quick tests are skipped. The slow ones fail, so CI cannot miss them."""

import pytest

import edutensor as et
from edutensor.plugin import UnavailableError


@pytest.fixture
def webgpu(request):
    try:
        return et.device("webgpu")
    except UnavailableError as error:
        if error.step != "hardware" or request.node.get_closest_marker("slow"):
            raise
        pytest.skip(error.reason)


@pytest.fixture
def fresh(webgpu):
    """A device of the test's own, which it may break."""
    from edutensor_webgpu import make_backends

    return et.register_device("fresh", make_backends()[0])
