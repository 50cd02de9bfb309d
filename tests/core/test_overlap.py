"""numpy guards against a write that overlaps its input, and the contract says no device has to."""

import dataclasses

import numpy as np
import pytest

import edutensor as et
import edutensor_cpu
from edutensor.plugin import View


class OneByOne(edutensor_cpu.CpuKernels):
    """Writes each element before it reads the next, as a plain loop in C would."""

    def elementwise(self, op, out, *inputs):
        for index in np.ndindex(out.shape):
            super().elementwise(op, *[element(x, index) for x in (out, *inputs)])


def element(x, index):
    if not isinstance(x, View):
        return x
    return x._replace(shape=(), strides=(), offset=x.offset + int(np.dot(index, x.strides)))


@pytest.mark.parametrize(
    "line",
    [
        "x[1:] += x[:-1]",
        "x[1:] = x[:-1]",
        "x[:] = x[::-1]",
        "x *= x.T",
        "x -= x[0]",
        "x[:, 1:] /= x[:, :1]",
    ],
)
def test_a_write_reads_its_inputs_as_they_were_before_it(line, device):
    backend = dataclasses.replace(edutensor_cpu.make_backend(), kernels=OneByOne())
    expected = np.arange(2.0, 11, dtype="f").reshape(3, 3)
    tensors = [et.tensor(expected, device=d) for d in (device, et.register_device("loop", backend))]
    exec(line, {"x": expected})
    for x in tensors:
        with et.record() as rec:
            exec(line, {"x": x})
        assert [event.cause for event in rec.events].count("overlapping write") == 1
        np.testing.assert_allclose(x.tolist(), expected, 1e-6)
