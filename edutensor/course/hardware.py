"""The real device that a lesson times, if the machine or the browser has one."""

import edutensor as et
from edutensor.plugin import DeviceError, UnavailableError


def real_device() -> et.Device | None:
    """A GPU, or else the processor through OpenCL or WebGPU. It prints which, or why none."""
    device = et.best_device()
    if not str(device).startswith(("opencl:", "webgpu:")):
        try:
            device = et.device("webgpu")  # `best_device` passes over a software adapter
        except UnavailableError as error:
            print(error.reason)
            return None
        except DeviceError:
            print("No OpenCL device was found, and the WebGPU plugin is not installed.")
            return None
    print(f"Using {device}: {device.backend.description.name}")
    return device


def matrix_size(device: et.Device | None) -> int:
    """The side of a matrix whose product takes a device long enough to time, and no longer."""
    if device and device.backend.description.is_fallback:
        return 128
    return 1024 if device and device.kind == "gpu" else 512
