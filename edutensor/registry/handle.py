"""`Device`, the core's handle on one backend, and the ways to choose one.

There is a single `Device` object for each backend, so "the same device" is a test of identity.
"""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Sequence
from typing import Any, TypeAlias

from edutensor.plugin import Backend
from edutensor.registry import discovery, errors
from edutensor.registry.discovery import Entry, Outcome

_known: dict[str, Device] = {}  # by every spelling that has been looked up


class _Defaults(threading.local):
    def __init__(self) -> None:
        # Names, so that a device that is registered again stays the default. `with` adds to them.
        self.names: list[str | None] = [None]


_defaults = _Defaults()


class Device:
    """A place where tensors live: `device("cpu")`, `device("sim:1")`, `device("gpu")`.

    In a `with` statement it is the default device for new tensors.
    """

    type: str
    index: int
    backend: Backend
    _capacity: int | None
    _allocated: int
    _peak: int

    def __new__(cls, type: DeviceLike, index: int | None = None) -> Device:
        if not isinstance(type, Device | str):
            raise errors.not_a_device(type)
        if isinstance(type, Device) and index is None:
            return type
        name = type if isinstance(type, str) and index is None else f"{type}:{index}"
        return _known.get(name) or _known.setdefault(name, _look_up(name))

    @property
    def kind(self) -> str:
        """What the device is: "cpu", "gpu" or "simulated"."""
        return self.backend.description.kind

    def __str__(self) -> str:
        return "cpu" if self.type == "cpu" else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.type == "cpu" else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (str(self),)

    def __enter__(self) -> Device:
        _defaults.names.append(str(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _defaults.names.pop()


DeviceLike: TypeAlias = Device | str


def _devices_of(entry: Entry) -> list[Device]:
    found = []
    for index, backend in enumerate(entry.open().backends):
        device = object.__new__(Device)
        device.type, device.index, device.backend = entry.name, index, backend
        device._capacity, device._allocated, device._peak = backend.description.capacity, 0, 0
        found.append(_known.setdefault(f"{entry.name}:{index}", device))
    return found


def _look_up(name: str) -> Device:
    parts = re.fullmatch(r"([^:]+)(?::(-?\d+))?", name.strip().lower())
    if not parts:
        raise errors.unknown_device(name, devices())
    prefix, index = parts[1], int(parts[2] or 0)
    if prefix == "gpu":
        candidates = [device for device in devices() if device.kind == "gpu"]
        if not candidates:
            raise errors.no_gpu(devices(), discovery.entries())
    else:
        entry = next((entry for entry in discovery.entries() if entry.name == prefix), None)
        if entry is None:
            raise errors.unknown_device(name, devices())
        if failure := entry.open().failure:
            raise errors.unavailable(prefix, failure) from failure.__cause__
        candidates = _devices_of(entry)
    if not 0 <= index < len(candidates):
        raise errors.index_out_of_range(prefix, index, len(candidates))
    return candidates[index]


def host() -> Device:
    """The device whose memory Python and numpy can read."""
    return _known.get("cpu") or Device("cpu")


def devices() -> list[Device]:
    """Every device that can be used, the host first. This loads all the plugins."""
    return [device for entry in discovery.entries() for device in _devices_of(entry)]


def opened_devices() -> list[Device]:
    """The devices of the plugins that are loaded already."""
    return list(dict.fromkeys(list(_known.values())))


def best_device() -> Device:
    """A GPU if there is one, else another device with a real driver, else a simulated one."""
    others = [device for device in devices() if device is not host()]
    return min(others, key=lambda d: ("gpu", "cpu", "simulated").index(d.kind), default=host())


def get_default_device() -> Device:
    """Where this thread's new tensors go. Until it is set, `EDUTENSOR_DEVICE` or else the host."""
    return Device(_defaults.names[-1] or os.environ.get("EDUTENSOR_DEVICE") or "cpu")


def set_default_device(device: DeviceLike | None) -> None:
    """Choose where this thread's new tensors go. None undoes the choice."""
    _defaults.names[-1] = None if device is None else str(Device(device))


def register_device(name: str, backend: Backend | Sequence[Backend]) -> Device:
    """Add a device, or several, without packaging a plugin, and return the first.

    Registering a name again replaces its devices. Tensors on the old ones stay where they are.
    """
    name = name.lower()
    if problem := discovery.name_problem(name):
        raise ValueError(problem)
    if any(entry.name == name for entry in discovery.installed()):
        raise ValueError(f"The name {name!r} is taken by an installed plugin. Choose another.")
    backends = discovery.checked_backends([backend] if isinstance(backend, Backend) else backend)
    if not backends:
        raise ValueError(f"{name!r} needs at least one Backend.")
    discovery.registered[name] = Entry(name, "", "", lambda: None, Outcome(backends))
    for spelling, device in list(_known.items()):
        if device.type == name or spelling != f"{device.type}:{device.index}":
            del _known[spelling]
    return Device(name)
