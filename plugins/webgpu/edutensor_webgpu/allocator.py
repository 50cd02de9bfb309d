"""Device memory. WebGPU copies only whole 32-bit words, so a kernel writes any odd bytes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from edutensor.plugin import Allocator, Bytes, OutOfMemoryError, View
from edutensor_webgpu.commands import Buffer, WebGPUQueue
from edutensor_webgpu.elementwise import elementwise
from edutensor_webgpu.launches import Number


class WebGPUAllocator(Allocator):
    """Asks the driver for each buffer. It is used behind a `CachingAllocator`."""

    def __init__(self, queue: WebGPUQueue) -> None:
        self._queue = queue

    def allocate(self, nbytes: int) -> Buffer:
        largest = min(self._queue.adapter.largest_buffer, 2**31) // 4 * 4  # places have 32 bits
        if nbytes > largest:
            raise OutOfMemoryError(
                f"This adapter allows at most {largest:,} bytes in one tensor, and {nbytes:,} were "
                "asked for. Use a smaller batch, or split the tensor."
            )
        return self._queue.new_buffer((nbytes + 3) // 4 * 4)

    def free(self, buffer: Buffer) -> None:
        self._queue.destroy(buffer)

    def empty_cache(self) -> None:
        """A destroyed buffer keeps its memory until the commands that use it are done."""
        if not self._queue.is_lost:
            self._queue.synchronize()

    def upload(self, buffer: Buffer, offset: int, data: Bytes) -> None:
        """The bytes are set aside at once, so this never waits for the device."""
        first = min(-offset % 4, data.size)
        end = first + (data.size - first) // 4 * 4
        if end > first:
            self._queue.upload(buffer, offset + first, data[first:end])
        for n in (*range(first), *range(end, data.size)):
            byte = View(0, np.dtype(np.uint8), (), (), offset + n)
            (fill,) = elementwise("copy", byte, Number.of(data[n]))
            self._queue.launch(fill._replace(name="upload"), (buffer,))

    def download(self, buffer: Buffer, offset: int, data: Bytes) -> None:
        self.start_download(buffer, offset, data)()

    def start_download(self, buffer: Buffer, offset: int, data: Bytes) -> Callable[[], None]:
        self._queue.download(buffer, offset, data)
        return partial(self._queue.wait_for, data)
