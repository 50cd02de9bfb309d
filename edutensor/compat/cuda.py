"""PyTorch's questions about "cuda", answered for the devices that the name stands for here.

Those are the real GPUs of any plugin, or else the devices that `edutensor run --device` or
`compat.install` was given.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple

from edutensor import absent
from edutensor.compat import cuda_amp as amp
from edutensor.ops import Tensor, memory, sampling
from edutensor.ops.sampling import Generator
from edutensor.ops.tensor_types import on_cuda
from edutensor.plugin import OutOfMemoryError
from edutensor.registry import Device, DeviceLike, handle

__path__: list[str] = []  # PyTorch has modules below this one, and Python looks only in packages
__all__ = [
    "Event",
    "OutOfMemoryError",
    "amp",
    "current_device",
    "device",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "is_available",
    "is_bf16_supported",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "set_device",
    "set_rng_state",
    "synchronize",
]
__all__ += on_cuda
globals().update(on_cuda)


def is_available() -> bool:
    """Whether "cuda" stands for a device."""
    return bool(handle.cuda_devices())


def device_count() -> int:
    """How many devices "cuda:N" can name."""
    return len(handle.cuda_devices())


def _chosen(device: DeviceLike | None) -> Device:
    return handle.present("cuda" if device is None else device)


def current_device() -> int:
    """The index of the device that a bare "cuda" means."""
    return handle.cuda_devices().index(handle.present("cuda"))


def set_device(device: DeviceLike) -> None:
    """Choose the device that a bare "cuda" means."""
    if (chosen := handle.present(device)) not in (devices := handle.cuda_devices()):
        raise ValueError(f"{chosen} is not among the devices that 'cuda' stands for: {devices}.")
    handle.cuda.current = devices.index(chosen)


@contextlib.contextmanager
def device(device: DeviceLike) -> Iterator[None]:
    """`set_device`, for a `with` block."""
    before = handle.cuda.current
    set_device(device)
    try:
        yield
    finally:
        handle.cuda.current = before


class DeviceProperties(NamedTuple):
    """A device's name and memory. It has no compute capability, so that is 0.0."""

    name: str
    total_memory: int | None
    major: int = 0
    minor: int = 0


def get_device_properties(device: DeviceLike | None = None) -> DeviceProperties:
    """What a device says of itself."""
    place = _chosen(device)
    return DeviceProperties(place.backend.description.name, memory.memory_stats(place).capacity)


def get_device_name(device: DeviceLike | None = None) -> str:
    """The name that a device gives itself."""
    return get_device_properties(device).name


def get_device_capability(device: DeviceLike | None = None) -> tuple[int, int]:
    """`(0, 0)`, so that a program takes none of its paths for particular cards."""
    return get_device_properties(device)[2:]


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the device that "cuda" stands for holds bfloat16."""
    return is_available() and "bfloat16" in Device("cuda").backend.description.dtypes


def synchronize(device: DeviceLike | None = None) -> None:
    """Wait until a device has done all its work."""
    memory.synchronize(_chosen(device))


def manual_seed(seed: int) -> None:
    """Seed the current device's own random stream, and leave the host's alone."""
    if is_available():
        _seed(Device("cuda"), seed)


def manual_seed_all(seed: int) -> None:
    """`manual_seed`, for every device that "cuda" stands for."""
    for place in handle.cuda_devices():
        _seed(place, seed)


def _seed(place: Device, seed: int) -> Generator:
    if place.type == "cpu":  # under `--device cpu` the host is both, and has one stream
        return sampling.default_generator().manual_seed(seed)
    return sampling.device_generators.setdefault(place, Generator(place)).manual_seed(seed)


def get_rng_state(device: DeviceLike | None = None) -> Tensor:
    """The state of the random stream that a device draws from."""
    state: Tensor = sampling.default_generator(_chosen(device)).get_state()
    return state


def set_rng_state(new_state: Tensor, device: DeviceLike | None = None) -> None:
    """Put a device's random stream back to a state that `get_rng_state` gave."""
    Generator().set_state(new_state)  # a bad state is refused before any stream changes
    _seed(_chosen(device), 0).set_state(new_state)


def _figures(device: DeviceLike | None) -> memory.MemoryStats:
    if device is None and not is_available():
        return memory.MemoryStats(0, 0, 0, None)
    return memory.memory_stats(_chosen(device))


def memory_allocated(device: DeviceLike | None = None) -> int:
    """The bytes of all live tensors."""
    return _figures(device).allocated


def max_memory_allocated(device: DeviceLike | None = None) -> int:
    """The most that `memory_allocated` has been."""
    return _figures(device).peak


def memory_reserved(device: DeviceLike | None = None) -> int:
    """The bytes that the allocator holds."""
    return _figures(device).reserved


def max_memory_reserved(device: DeviceLike | None = None) -> int:
    """At least so many bytes have been reserved. Allocators keep no peak of their own."""
    return max(memory_reserved(device), max_memory_allocated(device))


def mem_get_info(device: DeviceLike | None = None) -> tuple[int, int]:
    """The bytes that this process has not reserved, and all that the device has."""
    figures = memory.memory_stats(place := _chosen(device))
    if figures.capacity is None:
        raise RuntimeError(f"{place} does not say how much memory it has.")
    return figures.capacity - figures.reserved, figures.capacity


def reset_peak_memory_stats(device: DeviceLike | None = None) -> None:
    """Start a new peak from what is allocated now."""
    memory.reset_peak_memory_stats(_chosen(device))


def empty_cache() -> None:
    """Give back the blocks that the allocators have kept for reuse."""
    for place in handle.cuda_devices():
        memory.empty_cache(place)


class TimingEvent:
    """A point in time, for timing. `record` waits for the device, and reads the host's clock."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._is_timed = enable_timing
        self._time: float | None = None

    def record(self, stream: None = None) -> None:
        """Mark the moment at which the work so far is done."""
        synchronize()
        self._time = time.perf_counter()

    def synchronize(self) -> None:
        """Wait for the marked moment, which `record` has done already."""

    def query(self) -> bool:
        """Whether the marked moment has come, which it has."""
        return True

    def elapsed_time(self, end_event: TimingEvent) -> float:
        """The milliseconds from this event to another."""
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("Make both events with enable_timing=True.")
        if self._time is None or end_event._time is None:
            raise ValueError("Call record() on both events first.")
        return (end_event._time - self._time) * 1000


Event = TimingEvent

absent.explain_missing_names(globals())
