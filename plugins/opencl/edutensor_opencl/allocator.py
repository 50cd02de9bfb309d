"""Device memory. A buffer is a `pyopencl.Buffer`, and every copy goes through the command queue."""

import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from edutensor.plugin import Allocator, Bytes, DeviceError, OutOfMemoryError, watched
from edutensor_opencl.commands import OpenCLQueue
from edutensor_opencl.driver import describe

_LIMITING_FLAGS = (
    "READ_ONLY",
    "WRITE_ONLY",
    "HOST_READ_ONLY",
    "HOST_WRITE_ONLY",
    "HOST_NO_ACCESS",
)


class _Buffer(cl.Buffer):
    """A buffer with a token, a weak reference to which tells when the buffer is gone.

    One to the buffer itself would be cleared as soon as its tensor is garbage in a cycle, although
    the pool then keeps the buffer. The collector does not look at arrays.
    """

    token: Bytes


class OpenCLAllocator(Allocator):
    """Asks the driver for each buffer. It is used behind a `CachingAllocator`, and its lock."""

    def __init__(self, commands: OpenCLQueue) -> None:
        self._commands = commands
        # By a buffer's id, until it is freed or just dropped.
        self._sizes: dict[int, tuple[int, weakref.ref[Bytes]]] = {}
        self._taken = 0  # at least their sum, which is worked out again when memory seems full
        self._on_host = describe(commands.device).kind == "cpu"

    def allocate(self, nbytes: int) -> cl.Buffer:
        queue, device = self._commands.queue, self._commands.device
        if nbytes > device.max_mem_alloc_size:
            raise OutOfMemoryError(
                f"The driver allows at most {device.max_mem_alloc_size:,} bytes in one buffer, "
                f"and {nbytes:,} were asked for."
            )
        with self._commands.explain_errors(allocating=True):
            # Drivers promise more memory than they have, and fail later. So we keep count too.
            if nbytes > device.global_mem_size - self._taken:
                self._taken = sum(size for size, _ in self._sizes.copy().values())
            if nbytes > (left := device.global_mem_size - self._taken):
                raise OutOfMemoryError(f"{nbytes:,} bytes were asked for, and {left:,} are left.")
            self._taken += nbytes
            # They also put off taking it. These two ways make a refusal come here and now.
            if self._on_host:
                buffer = _Buffer(queue.context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
            else:
                buffer = _Buffer(queue.context, cl.mem_flags.READ_WRITE, nbytes)
                cl.enqueue_fill_buffer(queue, buffer, np.zeros(1, np.uint8), 0, 1)
            buffer.token, forget = np.empty(0, np.uint8), partial(self._sizes.pop, id(buffer))
            self._sizes[id(buffer)] = nbytes, weakref.ref(buffer.token, forget)
            return buffer

    def free(self, buffer: cl.Buffer) -> None:
        """The driver releases the memory once its last reference and its last command are gone."""
        self._sizes.pop(id(buffer), None)

    def empty_cache(self) -> None:
        """Freed buffers hold their memory while queued commands use them. So wait for those."""
        self._commands.synchronize()

    def upload(self, buffer: cl.Buffer, offset: int, data: Bytes) -> None:
        self._commands.wait("upload", self._start("upload", buffer, data, dst_offset=offset))

    def download(self, buffer: cl.Buffer, offset: int, data: Bytes) -> None:
        self._commands.wait("download", self._start("download", data, buffer, src_offset=offset))

    def start_upload(self, buffer: cl.Buffer, offset: int, data: Bytes) -> None:
        self._commands.keep(self._start("upload", buffer, data, dst_offset=offset))

    def start_download(self, buffer: cl.Buffer, offset: int, data: Bytes) -> Callable[[], None]:
        event = self._start("download", data, buffer, src_offset=offset)
        self._commands.keep(event)
        return lambda: self._commands.wait("download", event)

    def _start(self, name: str, target: Any, origin: Any, **offset: Any) -> cl.Event:
        queue, issued = self._commands.queue, time.perf_counter()
        with self._commands.explain_errors():
            event: cl.Event = cl.enqueue_copy(queue, target, origin, is_blocking=False, **offset)
        if watched():
            # A second handle on the event: the first would keep the host array alive.
            self._commands.report_run(name, cl.Event.from_int_ptr(event.int_ptr), issued)
        return event

    def wrap(self, foreign: Any) -> tuple[cl.MemoryObjectHolder, int]:
        is_buffer = isinstance(foreign, cl.MemoryObjectHolder)
        if not is_buffer or foreign.type != cl.mem_object_type.BUFFER:
            raise DeviceError(
                f"it wraps a pyopencl.Buffer, and this is a {type(foreign).__name__}; "
                "of a pyopencl array, pass .base_data"
            )
        if foreign.context != self._commands.context:
            raise DeviceError(
                "the buffer belongs to another OpenCL context; make it with the context from "
                "edutensor_opencl.device_handles(device)"
            )
        for flag in _LIMITING_FLAGS:
            if foreign.flags & getattr(cl.mem_flags, flag):
                raise DeviceError(
                    f"the buffer is {flag}, and a tensor may be both read and written; "
                    "make it with mem_flags.READ_WRITE"
                )
        return foreign, foreign.size
