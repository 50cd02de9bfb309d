"""Runs the self-test on every plugin's devices afresh, and says what to do about each failure.

An installed plugin is tested in a process of its own. So the caller survives any plugin, and loads
none that it had not loaded already.
"""

import platform
import sys
from importlib.metadata import version
from typing import Any

from edutensor.plugin import SelfTest, UnavailableError
from edutensor.registry import discovery
from edutensor.registry.discovery import Entry
from edutensor.registry.handle import name_of, opened_devices
from edutensor.registry.selftest.child import facts_of
from edutensor.registry.selftest.kernels import try_kernels
from edutensor.registry.selftest.verdicts import run_and_keep
from edutensor.testing.findings import DeviceFinding, Diagnosis, PluginFinding, Problem

_DRIVER_FIXES = {
    "darwin": "Update macOS, which brings the drivers with it.",
    "win32": "Install the newest driver from the maker of the device.",
}


def _driver_fix() -> str:
    usual = "Update the device's driver with the package manager that installed it."
    return _DRIVER_FIXES.get(sys.platform, usual)


def _problem(failure: UnavailableError, request: SelfTest | None, usual_fix: str) -> Problem:
    fix = failure.fix or (request.fix if request else usual_fix)
    return Problem(failure.step, failure.reason, fix)


def _finding(
    prefix: str,
    index: int,
    facts: dict[str, Any],
    failure: UnavailableError | None,
    request: SelfTest | None,
) -> DeviceFinding:
    device = name_of(prefix, index)
    fix = f"Run `edutensor check {device}` for details."
    if facts["kind"] == "gpu":
        fix = f"{_driver_fix()} {fix}"
    capacities = {str(each): each._capacity for each in opened_devices()}  # they can be set
    capacity = capacities.get(device, facts["capacity"])
    problem = _problem(failure, request, fix) if failure else None
    dtypes = tuple(facts["dtypes"])
    return DeviceFinding(device, facts["name"], facts["kind"], dtypes, capacity, problem)


def _test_registered(entry: Entry) -> list[DeviceFinding]:
    """Test devices from `register_device` in this process, unless built on a failed device."""
    found = []
    for index, backend in enumerate(entry.open().backends):
        fix = f"Run edutensor.testing.check_device('{entry.name}:{index}') for details."
        if failure := entry.verdict(index) or try_kernels(backend):
            failure = UnavailableError(failure.reason, failure.fix or fix, failure.step)
        found.append(_finding(entry.name, index, facts_of(backend), failure, None))
    return found


def _test_plugin(entry: Entry, timeout: float) -> tuple[list[DeviceFinding], Problem | None]:
    if not entry.distribution:
        return _test_registered(entry), None
    failure = entry.outcome and entry.outcome.failure  # a name that is taken, or one seen already
    if failure and failure.step != "self-test":
        return [], _problem(failure, None, _driver_fix())
    if not discovery.HAS_PROCESSES:
        failure = entry.open().failure
        return _test_registered(entry), _problem(failure, None, "") if failure else None

    found: list[DeviceFinding] = []
    while True:  # after a device has ended the process, a new one goes on with the next device
        run = run_and_keep(entry, range(len(found), sys.maxsize), timeout)
        if run.failure:
            reinstall = f"Reinstall or remove {entry.distribution}."
            fix = _driver_fix() if run.failure.step == "driver" else reinstall
            return found, _problem(run.failure, run.request if run.is_lost else None, fix)
        for index, verdict in run.verdicts.items():
            facts, request = run.devices[index], run.requests[index]
            found.append(_finding(entry.name, index, facts, verdict, request))
        if len(found) >= len(run.devices):
            return found, None


def diagnose(timeout: float = 60) -> Diagnosis:
    """Load every plugin and test every device, giving each step `timeout` seconds."""
    plugins = []
    for entry in discovery.entries():
        found, problem = _test_plugin(entry, timeout)
        plugins.append(
            PluginFinding(entry.name, entry.distribution, entry.version, tuple(found), problem)
        )
    return Diagnosis(
        edutensor=version("edutensor"),
        python=platform.python_version(),
        numpy=version("numpy"),
        platform=platform.platform(),
        executable=sys.executable,
        plugins=tuple(plugins),
    )
