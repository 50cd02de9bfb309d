"""Questions and orders that concern a whole device: its memory, and the work in its queue."""

from dataclasses import dataclass

from edutensor.core.events import intercept
from edutensor.core.storage import reclaim
from edutensor.plugin import DeviceError
from edutensor.registry import Device, DeviceLike, get_default_device, host
from edutensor.registry.handle import opened_devices


@dataclass(frozen=True)
class MemoryStats:
    """A device's memory, in bytes. Memory imported from elsewhere is not counted."""

    allocated: int
    """The sizes of all live storages, added up."""
    reserved: int
    """What the allocator holds: the above, with its rounding and the blocks that it has cached."""
    peak: int
    """The most that `allocated` has been, since the start or `reset_peak_memory_stats`."""
    capacity: int | None
    """All that the device has, if that is known."""


def _chosen(device: DeviceLike | None) -> list[Device]:
    reclaim()
    return opened_devices() if device is None else [Device(device)]


def memory_stats(device: DeviceLike | None = None) -> MemoryStats:
    """The memory figures of a device, or of the default device."""
    place = get_default_device() if device is None else Device(device)
    reclaim()
    reserved = place.backend.allocator.reserved()
    allocated = place._allocated
    return MemoryStats(
        allocated, allocated if reserved is None else reserved, place._peak, place._capacity
    )


def reset_peak_memory_stats(device: DeviceLike | None = None) -> None:
    """Start a new peak from what is allocated now, on one device or on all."""
    for place in _chosen(device):
        place._peak = place._allocated


def empty_cache(device: DeviceLike | None = None) -> None:
    """Give back the blocks that an allocator has kept for reuse, on one device or on all."""
    for place in _chosen(device):
        place.backend.allocator.empty_cache()


def set_capacity(device: DeviceLike, nbytes: int) -> None:
    """Change how much memory a simulated device has."""
    place = Device(device)
    if isinstance(nbytes, bool) or not isinstance(nbytes, int) or nbytes <= 0:
        raise ValueError(f"A capacity is a positive whole number of bytes, not {nbytes!r}.")
    reclaim()
    try:
        place.backend.allocator.set_capacity(nbytes)
    except DeviceError as reason:
        raise DeviceError(f"Cannot give {place} a capacity of {nbytes:,} bytes: {reason}") from None
    place._capacity = nbytes


def synchronize(device: DeviceLike | None = None) -> None:
    """Wait until a device has done all its work, or without an argument, until all have."""
    for place in _chosen(device):
        if place is not host():
            intercept("wait", place.backend.queue.synchronize, place, "synchronize")
