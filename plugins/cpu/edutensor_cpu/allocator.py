"""Host memory. A buffer is a flat numpy array of bytes."""

import ctypes
import os
import sys
from typing import Any

import numpy as np

from edutensor.plugin import Allocator, Bytes, OutOfMemoryError

_BYTE = np.dtype(np.uint8)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Let glibc keep up to 256 MiB of freed memory, in blocks of up to 32 MiB.

    Otherwise it returns the activations to the system after every training step, and the next step
    waits for each page anew. That can take longer than the arithmetic.
    """
    is_wanted = sys.platform == "linux" and "MALLOC_TRIM_THRESHOLD_" not in os.environ
    if is_wanted and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**28)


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
