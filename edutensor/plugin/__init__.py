"""All that a device plugin imports: the contract, and a caching allocator that it may use."""

from edutensor.plugin.backend import CONTRACT, DTYPES, Backend, Description, Plugin, Queue, SelfTest
from edutensor.plugin.caching import CachingAllocator
from edutensor.plugin.errors import DeviceError, OutOfMemoryError, UnavailableError
from edutensor.plugin.kernels import (
    ELEMENTWISE_OPS,
    FAST_KERNELS,
    REDUCE_OPS,
    Kernels,
    Operand,
    View,
    Window,
)
from edutensor.plugin.memory import Allocator, Bytes, Region
from edutensor.plugin.timing import Span, Work, report, watched

__all__ = [
    "CONTRACT",
    "DTYPES",
    "ELEMENTWISE_OPS",
    "FAST_KERNELS",
    "REDUCE_OPS",
    "Allocator",
    "Backend",
    "Bytes",
    "CachingAllocator",
    "Description",
    "DeviceError",
    "Kernels",
    "Operand",
    "OutOfMemoryError",
    "Plugin",
    "Queue",
    "Region",
    "SelfTest",
    "Span",
    "UnavailableError",
    "View",
    "Window",
    "Work",
    "report",
    "watched",
]
