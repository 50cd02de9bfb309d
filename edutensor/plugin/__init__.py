"""All that a device plugin imports: the contract, and a caching allocator that it may use."""

from edutensor.plugin.backend import CONTRACT, Backend, Description, Plugin, Queue, SelfTest
from edutensor.plugin.caching import CachingAllocator
from edutensor.plugin.dtypes import DTYPES, EXTRA_DTYPES, is_float, is_half
from edutensor.plugin.errors import DeviceError, NoValuesError, OutOfMemoryError, UnavailableError
from edutensor.plugin.kernels import (
    CAPTURE_KERNELS,
    ELEMENTWISE_OPS,
    EXTRA_TERMS,
    FAST_KERNELS,
    FUSED_OPS,
    REDUCE_OPS,
    Formula,
    Kernels,
    Operand,
    Term,
    View,
    Window,
)
from edutensor.plugin.memory import Allocator, Bytes, Region
from edutensor.plugin.timing import Span, Work, report, watched

__all__ = [
    "CAPTURE_KERNELS",
    "CONTRACT",
    "DTYPES",
    "ELEMENTWISE_OPS",
    "EXTRA_DTYPES",
    "EXTRA_TERMS",
    "FAST_KERNELS",
    "FUSED_OPS",
    "REDUCE_OPS",
    "Allocator",
    "Backend",
    "Bytes",
    "CachingAllocator",
    "Description",
    "DeviceError",
    "Formula",
    "Kernels",
    "NoValuesError",
    "Operand",
    "OutOfMemoryError",
    "Plugin",
    "Queue",
    "Region",
    "SelfTest",
    "Span",
    "Term",
    "UnavailableError",
    "View",
    "Window",
    "Work",
    "is_float",
    "is_half",
    "report",
    "watched",
]
