"""OpenCL devices for edutensor: one for every device of every installed driver.

The kernels are in `cl/`. The Python around them finds devices, builds programs, and works out how
each launch is shared among work-items.
"""

from edutensor.plugin import Backend, CachingAllocator, Plugin
from edutensor_opencl.allocator import OpenCLAllocator
from edutensor_opencl.choice import use_kernels
from edutensor_opencl.commands import OpenCLQueue
from edutensor_opencl.driver import describe, find_devices
from edutensor_opencl.handles import device_handles, tensor_handles
from edutensor_opencl.kernels import OpenCLKernels
from edutensor_opencl.programs import build_program
from edutensor_opencl.self_tests import device_test, listing_test

__all__ = [
    "OpenCLKernels",
    "build_program",
    "device_handles",
    "make_backends",
    "plugin",
    "tensor_handles",
    "use_kernels",
]


def make_backends() -> list[Backend]:
    """A new backend for each OpenCL device, GPUs first. Each makes its context on first use."""
    backends = []
    for device in find_devices():
        queue = OpenCLQueue(device)
        allocator = CachingAllocator(OpenCLAllocator(queue))
        kernels = OpenCLKernels(queue, allocator)
        test = device_test(device, kernels.form)
        backends.append(Backend(describe(device), allocator, kernels, queue, test))
    return backends


plugin = Plugin(contract=1, backends=make_backends, self_test=listing_test)
