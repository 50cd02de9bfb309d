"""The pyopencl objects behind a device or a tensor, for running a kernel of your own on it."""

from typing import Any, NamedTuple

import pyopencl as cl

from edutensor.plugin import DeviceError
from edutensor_opencl.commands import OpenCLQueue


class DeviceHandles(NamedTuple):
    context: cl.Context
    queue: cl.CommandQueue


class TensorHandles(NamedTuple):
    context: cl.Context
    queue: cl.CommandQueue
    buffer: cl.Buffer
    offset: int


def device_handles(device: Any) -> DeviceHandles:
    """The context and queue of a device such as `edutensor.device("opencl")`.

    Commands that you put in this queue run in order with edutensor's own.
    """
    if not hasattr(device, "backend"):
        raise TypeError(f'Expected a device such as edutensor.device("opencl"), not {device!r}.')
    commands = device.backend.queue
    if not isinstance(commands, OpenCLQueue):
        raise DeviceError(
            f"{device} is not an OpenCL device, so it has no context or queue. "
            'Use "opencl": a tensor gets there with .to("opencl").'
        )
    return DeviceHandles(commands.context, commands.queue)


def tensor_handles(tensor: Any) -> TensorHandles:
    """A tensor's context, queue and buffer, and its offset in that buffer, counted in elements.

    Nothing is copied, so mind `tensor.stride()`, and keep the tensor until your kernel is queued:
    after that the buffer may go to another. Autograd does not see what a kernel writes.
    """
    if not hasattr(tensor, "storage"):
        raise TypeError(f"Expected a tensor on an OpenCL device, not a {type(tensor).__name__}.")
    context, queue = device_handles(tensor.device)
    buffer = tensor.storage().buffer
    if buffer is None:
        raise DeviceError("An empty tensor has no buffer: OpenCL has none of size zero.")
    return TensorHandles(context, queue, buffer, tensor.storage_offset())
