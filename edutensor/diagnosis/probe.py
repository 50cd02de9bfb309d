"""Loads one plugin and tries a kernel on its devices, in a process that may be lost.

It notes each step in a file before it takes it, so that if a driver aborts or hangs, the last note
says where. The notes do not go to standard output, because drivers print there.
"""

import json
import sys
from dataclasses import asdict
from typing import Any

import numpy as np

from edutensor.diagnosis.findings import DeviceFinding, Problem
from edutensor.plugin import Backend, OutOfMemoryError, UnavailableError, View
from edutensor.registry import discovery
from edutensor.testing.trial import holding, read

_DRIVER_FIXES = {
    "linux": "Update the device's driver with your distribution's package manager.",
    "darwin": "Update macOS, which brings the drivers with it.",
    "win32": "Install the newest driver from the maker of the device.",
}


def driver_fix() -> str:
    return _DRIVER_FIXES.get(sys.platform, "Update the device's driver.")


def self_test_fix(device: str, kind: str) -> str:
    details = f"Run `edutensor check {device}` for details."
    return details if kind == "simulated" else f"{driver_fix()} {details}"


def describe(prefix: str, index: int, backend: Backend) -> DeviceFinding:
    about = backend.description
    device = "cpu" if prefix == "cpu" else f"{prefix}:{index}"
    capacity = None if about.capacity is None else int(about.capacity)
    return DeviceFinding(device, str(about.name), about.kind, tuple(about.dtypes), capacity)


def self_test(device: str, backend: Backend) -> Problem | None:
    """Upload three numbers, add each to itself on the device, and download them."""
    numbers = np.array([1, 2, 3], np.float32)
    fix = self_test_fix(device, backend.description.kind)
    try:
        with holding(backend.allocator, numbers.view(np.uint8)) as [buffer]:
            x = View(buffer, numbers.dtype, (3,), (1,), 0)
            backend.kernels.elementwise("add", x, x, x)
            result = read(backend.allocator, buffer, numbers.nbytes).view(np.float32).tolist()
    except UnavailableError as error:
        return Problem("self-test", error.reason, error.fix or fix)
    except OutOfMemoryError as error:
        return Problem("self-test", f"It has no room for 12 bytes. {error}", "Free some memory.")
    except Exception as error:
        return Problem("self-test", f"{type(error).__name__}: {error}", fix)
    if result != [2, 4, 6]:
        return Problem("self-test", f"It added [1, 2, 3] to itself and got {result}.", fix)
    return None


def problem_of(failure: UnavailableError) -> Problem:
    return Problem(failure.step, failure.reason, failure.fix or driver_fix())


def probe(name: str, first: str, path: str) -> None:
    """Examine the plugin `name`, and test its devices from index `first` on."""

    def note(**facts: Any) -> None:
        with open(path, "a", encoding="utf-8") as notes:
            print(json.dumps(facts), file=notes)

    entry = next(entry for entry in discovery.installed() if entry.name == name)
    load = entry.load

    def load_and_note() -> object:
        plugin = load()
        note(step="driver")
        return plugin

    entry.load = load_and_note
    backends, failure = entry.open()
    if failure:
        note(problem=asdict(problem_of(failure)))
        return
    devices = [describe(name, index, backend) for index, backend in enumerate(backends)]
    note(step="self-test", devices=[asdict(device) for device in devices])
    for index in range(int(first), len(backends)):
        problem = self_test(devices[index].device, backends[index])
        note(tested=index, verdict=problem and asdict(problem))
