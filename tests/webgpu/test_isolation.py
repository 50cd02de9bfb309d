"""The child process, with a stand-in for the driver, so that no adapter is needed."""

import os
import weakref

import pytest

from edutensor_webgpu.isolation import IsolatedDriver


class Block:
    pass


class StandIn:
    tick = 0.5

    def __init__(self):
        self.blocks = weakref.WeakSet()

    def buffer(self, nbytes):
        os.write(1, b"a driver's remark\n")
        if nbytes < 0:
            raise MemoryError("no room")
        self.blocks.add(block := Block())
        block.nbytes = nbytes
        return block

    def wait(self, buffers):
        return [each.nbytes for each in buffers], len(self.blocks)

    def submit(self):
        os._exit(1)


def test_objects_last_as_long_as_their_handles_and_errors_and_an_ending_are_reported():
    driver = IsolatedDriver(StandIn)
    first, second = driver.buffer(4), driver.buffer(8)
    assert (driver.tick, driver.wait([second, first])) == (0.5, ([8, 4], 2))
    with pytest.raises(RuntimeError, match="MemoryError: no room"):
        driver.buffer(-1)
    del first
    assert driver.wait([second]) == ([8], 1)
    with pytest.raises(RuntimeError, match="device is lost"):
        driver.submit()
