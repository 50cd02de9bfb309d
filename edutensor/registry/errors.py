"""The wording of the ways in which a device can fail to be found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from edutensor.plugin import DeviceError, UnavailableError

if TYPE_CHECKING:
    from edutensor.registry.discovery import Entry
    from edutensor.registry.handle import Device


class UnknownDeviceError(DeviceError):
    """No plugin has this name."""


class DeviceIndexError(DeviceError):
    """A plugin has fewer devices than this index needs."""


def _listed(devices: Sequence[Device]) -> str:
    return f"The devices here are {', '.join(map(str, devices))}."


def not_a_device(value: object) -> TypeError:
    return TypeError(
        f"{value!r} is not a device. Give a name such as 'cpu' or 'sim:1', or a device object."
    )


def unknown_device(name: str, devices: Sequence[Device]) -> UnknownDeviceError:
    from difflib import get_close_matches

    if name.lower().startswith(("cuda", "mps")):
        hint = "The nearest name is 'gpu', for any GPU; best_device() works on every machine."
    elif near := get_close_matches(name.lower(), [*map(str, devices), "gpu"], 1, 0.5):
        hint = f"Did you mean {near[0]!r}? If not, install the plugin that provides it."
    else:
        hint = "Choose one of them, or install the plugin that provides it."
    return UnknownDeviceError(f"There is no device called {name!r}. {_listed(devices)} {hint}")


def unavailable(prefix: str, failure: UnavailableError) -> UnavailableError:
    reason = f"The device {prefix!r} is not available ({failure.step}). {failure.reason}"
    return UnavailableError(reason, failure.fix, failure.step)


def no_gpu(devices: Sequence[Device], entries: Sequence[Entry]) -> UnavailableError:
    failed = [f" {e.name!r} failed: {f}" for e in entries if (f := e.open().failure)]
    reason = f"No plugin found a GPU. {_listed(devices)}{''.join(failed)}"
    return UnavailableError(reason, "best_device() gives the best of those that there are.")


def index_out_of_range(prefix: str, index: int, count: int) -> DeviceIndexError:
    valid = f"{prefix}:0" + (f" to {prefix}:{count - 1}" if count > 1 else "")
    return DeviceIndexError(
        f"The index of {prefix}:{index} is out of range: {prefix!r} has {count} "
        f"device{'s' if count > 1 else ''}. Use {valid}."
    )
