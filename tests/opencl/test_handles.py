import numpy as np
import pyopencl as cl
import pytest

import edutensor as et
from edutensor_opencl import device_handles, tensor_handles

SQUARE = """
__kernel void square(__global float *x, long offset) {
    x[offset + get_global_id(0)] *= x[offset + get_global_id(0)];
}
"""


def test_a_students_kernel_works_on_a_view_in_order_with_ours():
    x = et.tensor([1.0, 2.0, 3.0, 4.0], device="opencl") + 1
    context, queue, buffer, offset = tensor_handles(x[1:3])
    cl.Program(context, SQUARE).build().square(queue, (2,), None, buffer, np.int64(offset))
    assert (x - 1).tolist() == [1.0, 8.0, 15.0, 4.0]
    assert (context, queue) == device_handles(x.device)


def test_a_captured_step_sees_its_own_write_through_a_second_tensor_over_the_buffer():
    x = et.zeros(3, device="opencl")
    alias = et.from_blob(tensor_handles(x).buffer, (3,), dtype=et.float32, device="opencl")
    step = et.capture(lambda x, y: (x.add_(1), y * 2)[1])
    with pytest.warns(et.CaptureWarning, match="from_blob"):
        assert [step(x, alias)[0].item() for _ in range(4)] == [2, 4, 6, 8]


def test_what_has_no_handles_says_why():
    with pytest.raises(RuntimeError, match="cpu is not an OpenCL device"):
        tensor_handles(et.ones(2, device="cpu"))
    with pytest.raises(RuntimeError, match="empty tensor"):
        tensor_handles(et.ones(0, device="opencl"))
    with pytest.raises(TypeError, match=r'edutensor\.device\("opencl"\)'):
        device_handles("opencl")
    with pytest.raises(TypeError, match="tensor"):
        tensor_handles(np.ones(2))
