"""PyTorch's newer name for "cuda", or whichever accelerator there is."""

from edutensor import absent
from edutensor.compat.cuda import current_device as current_device_index
from edutensor.compat.cuda import (
    device_count,
    empty_cache,
    is_available,
    max_memory_allocated,
    memory_allocated,
    memory_reserved,
    reset_peak_memory_stats,
    synchronize,
)
from edutensor.compat.cuda import set_device as set_device_index
from edutensor.registry import Device

__all__ = [
    "current_accelerator",
    "current_device_index",
    "device_count",
    "empty_cache",
    "is_available",
    "max_memory_allocated",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "set_device_index",
    "synchronize",
]


def current_accelerator(check_available: bool = False) -> Device | None:
    """The device that "cuda" stands for, or None."""
    return Device("cuda") if is_available() else None


absent.explain_missing_names(globals())
