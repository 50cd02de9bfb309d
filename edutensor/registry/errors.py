"""The wording of the ways in which a device can fail to be found."""

from __future__ import annotations

import sys
import traceback
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING

from edutensor.plugin import DeviceError, UnavailableError

if TYPE_CHECKING:
    from edutensor.registry.discovery import Entry


class UnknownDeviceError(DeviceError):
    """No plugin has this name."""


class DeviceIndexError(DeviceError):
    """A plugin has fewer devices than this index needs."""


_skipped: set[str] = set()


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _listed(devices: Sequence[str]) -> str:
    return f"The devices here are {', '.join(devices)}."


def not_a_device(value: object) -> TypeError:
    return TypeError(
        f"{value!r} is not a device. Give a name such as 'cpu' or 'sim:1', or a device object."
    )


def unknown_device(name: str, devices: Sequence[str]) -> UnknownDeviceError:
    from difflib import get_close_matches

    install = "install the plugin that provides it (in a notebook, with %pip install)."
    if sys.platform == "emscripten":
        install = "use a computer with edutensor installed: a browser's tab has no drivers."
    if name.lower().startswith("mps"):
        hint = "The nearest name is 'gpu', for any GPU; best_device() works on every machine."
    elif near := get_close_matches(name.lower(), [*devices, "gpu"], 1, 0.5):
        hint = f"Did you mean {near[0]!r}? If not, {install}"
    else:
        hint = f"Choose one of them, or {install}"
    return UnknownDeviceError(f"There is no device called {name!r}. {_listed(devices)} {hint}")


def unavailable(prefix: str, failure: UnavailableError) -> UnavailableError:
    reason = f"The device {prefix!r} is not available ({failure.step}). {failure.reason}"
    if failure.step == "hardware":  # nothing has gone wrong
        reason = failure.reason
    return UnavailableError(reason, failure.fix, failure.step)


def plugin_raised(entry: Entry, error: BaseException, step: str) -> UnavailableError:
    """An exception in a plugin's own code. Its author needs the line, and a user needs a remedy."""
    places = [
        f" That is in {frame.f_code.co_filename}, line {line}."
        for frame, line in traceback.walk_tb(error.__traceback__)
        if _package(frame) == entry.package
    ]
    if isinstance(error, SyntaxError) and error.filename:
        places.append(f" That is in {error.filename}, line {error.lineno}.")
    text = error.msg if isinstance(error, SyntaxError) else str(error).rstrip(".")
    failure = UnavailableError(
        f"{type(error).__name__}: {text}.{''.join(places[-1:])}",
        f"If you wrote {entry.distribution}, correct it and, unless you installed it with -e, "
        "install it again. Otherwise reinstall it. Then restart Python or the notebook's kernel.",
        step,
    )
    failure.__cause__ = error
    return failure


def warn_of_skipping(name: str, failure: UnavailableError) -> None:
    """Say, once in a process and at the user's own line, that a device is passed over."""
    if name not in _skipped:
        _skipped.add(name)
        level = 1
        while sys._getframe(level).f_back and _package(sys._getframe(level)) == "edutensor":
            level += 1
        message = f"Skipping {name}, which failed its self-test. {failure}"
        warnings.warn(message, stacklevel=level + 1)


def no_gpu(devices: Sequence[str], entries: Sequence[Entry]) -> UnavailableError:
    failures = [(e.name, f) for e in entries if (f := e.open().failure)]
    failed = [f" {f}" if f.step == "hardware" else f" {name!r} failed: {f}" for name, f in failures]
    failed += [f" {e.name}:{i} failed: {f}" for e in entries for i, f in e.verdicts.items() if f]
    reason = f"No plugin found a GPU that works. {_listed(devices)}{''.join(failed)}"
    return UnavailableError(reason, "best_device() gives the best of those that there are.")


def no_cuda(devices: Sequence[str], entries: Sequence[Entry]) -> UnavailableError:
    return UnavailableError(
        f"'cuda' stands for 'gpu'. {no_gpu(devices, entries).reason}",
        "Ask cuda.is_available() first, or use best_device(). To let another device stand for "
        "'cuda', use `edutensor run --device sim:0`, or compat.install(device='sim:0').",
    )


def index_out_of_range(prefix: str, index: int, count: int) -> DeviceIndexError:
    valid = f"{prefix}:0" + (f" to {prefix}:{count - 1}" if count > 1 else "")
    return DeviceIndexError(
        f"The index of {prefix}:{index} is out of range: {prefix!r} has {count} "
        f"device{'s' if count > 1 else ''}. Use {valid}."
    )
