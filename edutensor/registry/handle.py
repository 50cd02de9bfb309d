"""`Device`, the core's handle on one backend, and the ways to choose one.

There is a single `Device` object for each backend, so "the same device" is a test of identity.
"""

from __future__ import annotations

import functools
import os
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from edutensor.plugin import Backend, Description, DeviceError
from edutensor.registry import discovery, errors
from edutensor.registry.discovery import Entry, Outcome

_known: dict[str, Device] = {}  # by every spelling that has been looked up
_UNNUMBERED = ("cpu", "meta")  # as in PyTorch
_MAKERS = (
    "nvidia|geforce|quadro|tesla",
    "amd|advanced micro|radeon",
    "intel",
    "apple",
    "qualcomm|adreno",
    "mali",
)


def name_of(prefix: str, index: int) -> str:
    return prefix if prefix in _UNNUMBERED else f"{prefix}:{index}"


class _Defaults(threading.local):
    def __init__(self) -> None:
        # Names, so that a device that is registered again stays the default. `with` adds to them.
        self.names: list[str | None] = [None]


_defaults = _Defaults()


class _Cuda:
    """What PyTorch's name "cuda" stands for: the chosen devices, or else the real GPUs."""

    _chosen: Sequence[Device] = ()
    current = 0  # the index that a bare "cuda" means

    @property
    def chosen(self) -> Sequence[Device]:
        return self._chosen

    @chosen.setter
    def chosen(self, devices: Sequence[Device]) -> None:
        self._chosen = devices
        for device in opened_devices():
            device.type = self.type_of(device)

    def type_of(self, device: Device) -> str:
        is_meant = device in self._chosen if self._chosen else device.kind == "gpu"
        return "cuda" if is_meant and device._prefix != "cpu" else device._prefix


cuda = _Cuda()


class Device:
    """A place where tensors live: `device("cpu")`, `device("sim:1")`, `device("gpu")`.

    In a `with` statement it is the default device for new tensors.
    """

    type: str
    """Its plugin's name, or "cuda" for a device that "cuda" stands for."""
    _prefix: str
    _number: int
    backend: Backend
    _capacity: int | None
    _allocated: int
    _peak: int

    def __new__(cls, type: DeviceLike, index: int | None = None) -> Device:
        if not isinstance(type, Device | str):
            if type.__class__ is int and index is None:  # as in PyTorch
                return _cuda(type)
            raise errors.not_a_device(type)
        if type.__class__ is Device and index is None:
            return type
        name = str(type) if index is None else f"{type}:{index}"
        if known := _known.get(name):
            return known
        try:
            found = _look_up(name)
        except DeviceError:
            if not re.fullmatch(r"(cuda|mps|xpu)(:\d+)?", name):
                raise
            return _absent(name)
        return found if "cuda" in name.lower() else _known.setdefault(name, found)

    @property
    def index(self) -> int | None:
        """Its number among the devices of its `type`. The host and "meta" have none."""
        if self.type == "cuda" and self in (devices := cuda_devices()):
            return devices.index(self)
        return None if self._prefix in _UNNUMBERED else self._number

    @property
    def kind(self) -> str:
        """What the device is: "cpu", "gpu", "simulated", or "meta" if it keeps no values."""
        return self.backend.description.kind

    @property
    def _is_replaced(self) -> bool:
        """Whether `register_device` has since given this device's name to another."""
        return _known.get(f"{self._prefix}:{self._number}") is not self

    def __str__(self) -> str:
        return name_of(self._prefix, self._number)

    def __repr__(self) -> str:
        index = "" if self._prefix in _UNNUMBERED else f", index={self._number}"
        return f"device(type={self._prefix!r}{index})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (str(self),)

    def __enter__(self) -> Device:
        _defaults.names.append(str(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _defaults.names.pop()


class _AbsentDevice(Device):
    """As in PyTorch, a program may name a device that the machine lacks. Only using it raises."""

    _name: str

    @property
    def index(self) -> int | None:
        return int(self._name.partition(":")[2]) if ":" in self._name else None

    def __getattr__(self, name: str) -> Any:
        if name not in Device.__annotations__:
            raise AttributeError(name)
        _look_up(self._name)  # which says why there is none
        raise DeviceError(f"{self} was named before it existed. Call device({self._name!r}) again.")

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"


@functools.cache
def _absent(name: str) -> Device:
    device = object.__new__(_AbsentDevice)
    device._name, device.type = name, name.partition(":")[0]
    return device


def present(device: DeviceLike) -> Device:
    """A device that is about to be used, and so must be there."""
    found = Device(device)
    return _look_up(str(found)) if isinstance(found, _AbsentDevice) else found


DeviceLike: TypeAlias = Device | str | int


_Place: TypeAlias = tuple[Entry, int]  # a device that is listed, and perhaps not yet tested


def _device(entry: Entry, index: int) -> Device:
    backend = entry.open().backends[index]
    device = object.__new__(Device)
    device._prefix, device._number, device.backend = entry.name, index, backend
    device.type = cuda.type_of(device)
    device._capacity, device._allocated, device._peak = backend.description.capacity, 0, 0
    return _known.setdefault(f"{entry.name}:{index}", device)


def _places(*entries: Entry) -> list[_Place]:
    for entry in entries:
        if (failure := entry.open().failure) and failure.step == "self-test":
            errors.warn_of_skipping(entry.name, failure)
    return [(entry, index) for entry in entries for index in range(len(entry.open().backends))]


def _description(place: _Place) -> Description:
    return place[0].open().backends[place[1]].description


def _kind(place: _Place) -> str:
    return _description(place).kind


def _computing(*entries: Entry) -> list[_Place]:
    """A meta device is found only by its name, and is never offered in place of another."""
    return [place for place in _places(*entries) if _kind(place) != "meta"]


def _working(places: Iterable[_Place]) -> Iterator[Device]:
    """Those that pass their self-test. Each is tested only when the caller asks for the next."""
    for entry, index in places:
        if failure := entry.verdict(index):
            errors.warn_of_skipping(f"{entry.name}:{index}", failure)
        else:
            yield _device(entry, index)


def _names() -> list[str]:
    """For a message, which is not worth a self-test: the devices that are not known to fail."""
    places = [(e, i) for e, i in _computing(*discovery.entries()) if not e.verdicts.get(i)]
    return [name_of(entry.name, index) for entry, index in places]


def _look_up(name: str) -> Device:
    parts = re.fullmatch(r"([^:]+)(?::(-?\d+))?", name.strip().lower())
    if not parts:
        raise errors.unknown_device(name, _names())
    prefix, index = parts[1], int(parts[2] or 0)
    if prefix == "gpu":
        return _gpu(index)
    entry = next((entry for entry in discovery.entries() if entry.name == prefix), None)
    if entry is None and prefix == "cuda":
        return _cuda(cuda.current if parts[2] is None else index)
    if entry is None:
        raise errors.unknown_device(name, _names())
    backends, failure = entry.open()
    if failure:
        raise errors.unavailable(prefix, failure) from failure.__cause__
    if not 0 <= index < len(backends):
        raise errors.index_out_of_range(prefix, index, len(backends))
    if parts[2] is None and not all(map(entry.verdict, range(len(backends)))):
        return next(_working(_places(entry)))  # a bare prefix is the first device that works
    if failure := entry.verdict(index):
        raise errors.unavailable(f"{prefix}:{index}", failure)
    return _device(entry, index)


def _gpus() -> Iterator[Device]:
    """Each card once. Two drivers spell a card's name differently, and agree only on its maker.

    So a maker's cards all come from one plugin: of those that work, the one that lists the most.
    """
    places = [place for place in _places(*discovery.entries()) if _kind(place) == "gpu"]
    for place in places:
        maker = _maker(place)
        rivals = [other for other in places if _maker(other) == maker] if maker else [place]
        counts = Counter(entry.name for entry, _ in rivals)
        rivals.sort(key=lambda other: -counts[other[0].name])
        if (first := next(_working(rivals), None)) and first._prefix == place[0].name:
            yield from _working([place])


def _maker(place: _Place) -> str:
    card = _description(place).card.lower()
    return next((maker for maker in _MAKERS if re.search(rf"\b({maker})", card)), card)


def _gpu(index: int) -> Device:
    count = 0
    for device in _gpus():
        if count == index:
            return device
        count += 1
    if not count:
        raise errors.no_gpu(_names(), discovery.entries())
    raise errors.index_out_of_range("gpu", index, count)


def _cuda(index: int) -> Device:
    if not (found := cuda_devices()):
        raise errors.no_cuda(_names(), discovery.entries())
    if not 0 <= index < len(found):
        raise errors.index_out_of_range("cuda", index, len(found))
    return found[index]


def cuda_devices() -> list[Device]:
    """The devices that "cuda:0", "cuda:1" and so on stand for."""
    return list(cuda.chosen or _gpus())


def host() -> Device:
    """The device whose memory Python and numpy can read."""
    return _known.get("cpu") or Device("cpu")


def devices() -> list[Device]:
    """Every device that can compute, the host first. This loads and tests all the plugins."""
    return list(_working(_computing(*discovery.entries())))


def opened_devices() -> list[Device]:
    """The devices that have been looked up so far."""
    return list(dict.fromkeys(list(_known.values())))


def best_device() -> Device:
    """A GPU if there is one, else another device with a real driver, else a simulated one."""
    others = _computing(*(entry for entry in discovery.entries() if entry.name != "cpu"))
    others = [x for x in others if _kind(x) != "gpu" and not _description(x).is_fallback]
    others.sort(key=lambda place: _kind(place) == "simulated")
    return next(_gpus(), None) or next(_working(others), host())


def get_default_device() -> Device:
    """Where this thread's new tensors go. Until it is set, `EDUTENSOR_DEVICE` or else the host."""
    return Device(_defaults.names[-1] or os.environ.get("EDUTENSOR_DEVICE") or "cpu")


def set_default_device(device: DeviceLike | None) -> None:
    """Choose where this thread's new tensors go. None undoes the choice."""
    _defaults.names[-1] = None if device is None else str(present(device))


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
        if device._prefix == name or spelling != f"{device._prefix}:{device._number}":
            del _known[spelling]
    return Device(name)
