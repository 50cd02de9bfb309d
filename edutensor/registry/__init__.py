"""Finds devices by name. The core knows one name itself: "cpu", the host."""

from edutensor.registry.handle import (
    Device,
    DeviceLike,
    best_device,
    devices,
    get_default_device,
    host,
    register_device,
    set_default_device,
)

__all__ = [
    "Device",
    "DeviceLike",
    "best_device",
    "devices",
    "get_default_device",
    "host",
    "register_device",
    "set_default_device",
]
