"""Host memory. A buffer is a flat numpy array of bytes."""

from typing import Any

import numpy as np

from edutensor.plugin import Allocator, Bytes, OutOfMemoryError

_BYTE = np.dtype(np.uint8)


class CpuAllocator(Allocator):
    """Leaves the work to numpy, and so to the C library's allocator."""

    def allocate(self, nbytes: int) -> Bytes:
        try:
            return np.empty(nbytes, _BYTE)
        except (MemoryError, ValueError):  # the second is for a size beyond 32-bit addresses
            raise OutOfMemoryError("The operating system refused the request.") from None

    def free(self, buffer: Bytes) -> None:
        """Nothing to do: numpy releases the memory when the last reference to it goes."""

    def upload(self, buffer: Bytes, offset: int, data: Bytes) -> None:
        buffer[offset : offset + data.size] = data

    def download(self, buffer: Bytes, offset: int, data: Bytes) -> None:
        data[:] = buffer[offset : offset + data.size]

    def wrap(self, foreign: Any) -> tuple[Bytes, int]:
        buffer = np.frombuffer(foreign, np.uint8)
        return buffer, buffer.size

    def expose(self, buffer: Bytes) -> Bytes:
        return buffer
