"""Starts the process that tests a plugin, and reads from its notes how far it came."""

import json
import os
import signal
import subprocess
import sys
from collections import ChainMap
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from edutensor.plugin import SelfTest, UnavailableError

_CHILD = "import sys; from edutensor.registry.selftest.child import main; main(*sys.argv[1:])"
_TICK = 0.1  # seconds


@dataclass
class ChildRun:
    """What one child process found out about a plugin."""

    request: SelfTest | None
    """The plugin's own, for listing its devices."""
    failure: UnavailableError | None = None
    """Why no devices were listed."""
    is_lost: bool = False
    """Whether that is because the process ended or hung."""
    devices: list[dict[str, Any]] = field(default_factory=list)
    requests: list[SelfTest | None] = field(default_factory=list)
    verdicts: dict[int, UnavailableError | None] = field(default_factory=dict)
    """By index, up to the first device that took the process with it."""


def run_child(name: str, indices: range, time_limit: float) -> ChildRun:
    """Load a plugin in a new process, and test those of `indices` that it has."""
    notes, ending = _notes_of_child(name, indices, time_limit)
    last = ChainMap[str, Any](*reversed(notes), {"step": "import", "case": "test"})
    run = ChildRun(_request(last.get("request")))
    if "failure" in last:
        run.failure = UnavailableError(*last["failure"])
    elif "devices" not in last:
        run.failure, run.is_lost = UnavailableError(f"It {ending}", step=last["step"]), True
    else:
        run.devices, run.requests = last["devices"], [*map(_request, last["requests"])]
        tested = {note["tested"]: note["verdict"] for note in notes if "tested" in note}
        for index in range(len(run.devices))[indices.start : indices.stop]:
            if index not in tested:
                reason = f"Its {last['case']} {ending}"
                run.verdicts[index] = UnavailableError(reason, step="self-test")
                break
            run.verdicts[index] = tested[index] and UnavailableError(*tested[index])
    return run


def _request(fields: dict[str, str] | None) -> SelfTest | None:
    return SelfTest(fields["key"], Path(fields["folder"]), fields["fix"]) if fields else None


def _notes_of_child(
    name: str, indices: range, time_limit: float
) -> tuple[list[dict[str, Any]], str]:
    """The child's notes, and how its process ended, in case the notes stop short."""
    # The child must find the same plugins, even those on a path that was added at run time.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        notes, log = Path(folder, "notes"), Path(folder, "log")
        notes.touch()
        arguments = map(str, (name, indices.start, indices.stop, time_limit, notes))
        with log.open("wb") as output:
            child = subprocess.Popen(
                [sys.executable, "-P", "-c", _CHILD, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,  # or a notebook's interrupt would look like a crash
            )
        try:
            ending = _wait(child, notes, time_limit)
        finally:
            child.kill()
            with suppress(subprocess.TimeoutExpired):  # a GPU's driver can outlast even this
                child.wait(1)
        if last_words := log.read_text("utf-8", "replace").strip().splitlines()[-5:]:
            ending += ' Its last output was "{}".'.format("\n".join(last_words))
        return [json.loads(line) for line in notes.read_text("utf-8").splitlines()], ending


def _wait(child: subprocess.Popen[bytes], notes: Path, time_limit: float) -> str:
    """Each step has the whole limit. It is counted in ticks, so a laptop's sleep uses none."""
    size, idle = 0, 0.0
    while idle < time_limit:
        with suppress(subprocess.TimeoutExpired):
            status = child.wait(_TICK)
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return f"ended the process ({cause})."
        before, size = size, notes.stat().st_size
        idle = idle + _TICK if size == before else 0
    return f"gave no answer in {time_limit:g} seconds."
