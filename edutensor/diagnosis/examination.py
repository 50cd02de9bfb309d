"""Examines each installed plugin in a process of its own, because a bad driver can abort.

So the caller survives any plugin, and loads none that it had not loaded already.
"""

import json
import os
import platform
import signal
import subprocess
import sys
from collections import ChainMap
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from edutensor.diagnosis import probe
from edutensor.diagnosis.findings import DeviceFinding, Diagnosis, PluginFinding, Problem
from edutensor.registry import discovery
from edutensor.registry.discovery import Entry
from edutensor.registry.handle import opened_devices

_PROBE = "import sys; from edutensor.diagnosis.probe import probe; probe(*sys.argv[1:])"


def _run_probe(name: str, first: int, timeout: float) -> tuple[list[dict[str, Any]], str]:
    """The probe's notes, and how its process ended, in case the notes stop short."""
    # The child must find the same plugins, even those on a path that was added at run time.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with TemporaryDirectory() as folder:
        notes, log = Path(folder, "notes"), Path(folder, "log")
        notes.touch()
        with log.open("wb") as output:
            try:
                status = subprocess.run(
                    [sys.executable, "-P", "-c", _PROBE, name, str(first), str(notes)],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=environment,
                    timeout=timeout,
                ).returncode
                cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
                ending = f"It ended the process ({cause})."
            except subprocess.TimeoutExpired:
                ending = f"It gave no answer in {timeout:g} seconds."
        if last_words := log.read_text(errors="replace").strip().splitlines()[-5:]:
            ending = "\n".join([f"{ending} Its last output:", *last_words])
        return [json.loads(line) for line in notes.read_text("utf-8").splitlines()], ending


def _examine(entry: Entry, timeout: float) -> tuple[list[DeviceFinding], Problem | None]:
    if entry.outcome and entry.outcome.failure:  # a name that is taken, or a failure seen already
        return [], probe.problem_of(entry.outcome.failure)
    devices: list[DeviceFinding] = []
    if entry.outcome and not entry.distribution:  # it exists in this process only
        for index, backend in enumerate(entry.outcome.backends):
            device = probe.describe(entry.name, index, backend)
            devices.append(replace(device, problem=probe.self_test(device.device, backend)))
        return devices, None

    while True:  # after a device has crashed the probe, a new one goes on with the next device
        notes, ending = _run_probe(entry.name, len(devices), timeout)
        last = ChainMap[str, Any](*reversed(notes), {"step": "import"})
        if "problem" in last:
            return devices, Problem(**last["problem"])
        if "devices" not in last:
            reinstall = f"Reinstall or remove {entry.distribution}."
            fix = probe.driver_fix() if last["step"] == "driver" else reinstall
            return devices, Problem(last["step"], ending, fix)
        listed = [DeviceFinding(**d | {"dtypes": tuple(d["dtypes"])}) for d in last["devices"]]
        for note in notes:
            if "tested" in note:
                problem = note["verdict"] and Problem(**note["verdict"])
                devices.append(replace(listed[note["tested"]], problem=problem))
        if len(devices) < len(listed):
            lost = listed[len(devices)]
            fix = probe.self_test_fix(lost.device, lost.kind)
            devices.append(replace(lost, problem=Problem("self-test", ending, fix)))
        if len(devices) >= len(listed):
            return devices, None


def diagnose(timeout: float = 60) -> Diagnosis:
    """Load every plugin and try a kernel on every device, giving a plugin `timeout` seconds."""
    capacities = {str(device): device._capacity for device in opened_devices()}  # they can be set
    plugins = []
    for entry in discovery.entries():
        found, problem = _examine(entry, timeout)
        devices = tuple(replace(d, capacity=capacities.get(d.device, d.capacity)) for d in found)
        plugins.append(
            PluginFinding(entry.name, entry.distribution, entry.version, devices, problem)
        )
    return Diagnosis(
        edutensor=version("edutensor"),
        python=platform.python_version(),
        numpy=version("numpy"),
        platform=platform.platform(),
        executable=sys.executable,
        plugins=tuple(plugins),
    )
