"""A fixture for `register_device` that leaves no device behind for other tests to find."""

import pytest

from edutensor.registry import discovery, handle, register_device


@pytest.fixture
def register():
    before = dict(discovery.registered)
    yield register_device
    for name in set(discovery.registered) - set(before):
        del discovery.registered[name]
        for spelling, device in list(handle._known.items()):
            if device.type == name:
                del handle._known[spelling]
