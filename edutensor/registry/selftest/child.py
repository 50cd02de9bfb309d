"""Loads one plugin and tests its devices, in the process that `parent` starts.

It notes each step in a file before it takes it, so that if a driver aborts or hangs, the last note
says where. The notes do not go to standard output, because drivers print there.
"""

import faulthandler
import json
from dataclasses import asdict
from typing import Any

from edutensor.plugin import Backend, Plugin, UnavailableError
from edutensor.registry import discovery
from edutensor.registry.selftest.kernels import try_kernels


def facts_of(backend: Backend) -> dict[str, Any]:
    """What a device is, in JSON's types."""
    about = backend.description
    capacity = None if about.capacity is None else int(about.capacity)
    return {
        "name": str(about.name),
        "kind": about.kind,
        "dtypes": list(about.dtypes),
        "capacity": capacity,
    }


def _words(failure: UnavailableError | None) -> list[str] | None:
    return [failure.reason, failure.fix, failure.step] if failure else None


def main(name: str, start: str, stop: str, time_limit: str, path: str) -> None:
    """List the devices of the plugin `name`, and test those from index `start` up to `stop`."""

    def note(**facts: Any) -> None:
        with open(path, "a", encoding="utf-8") as notes:
            print(json.dumps(facts, default=str), file=notes)
        # The parent stops us first. This is for a parent that was killed while a driver hangs.
        faulthandler.dump_traceback_later(3 * float(time_limit), exit=True)

    def note_listing(plugin: Plugin) -> None:
        note(step="driver", request=plugin.self_test and asdict(plugin.self_test()))

    note(step="import")
    entry = next(entry for entry in discovery.installed() if entry.name == name)
    backends, failure = entry.load_backends(before_listing=note_listing)
    if failure:
        note(failure=_words(failure))
        return
    requests = [backend.self_test and asdict(backend.self_test) for backend in backends]
    note(devices=[facts_of(backend) for backend in backends], requests=requests)
    for index in range(len(backends))[int(start) : int(stop)]:
        failure = try_kernels(backends[index], lambda case: note(case=case))
        note(tested=index, verdict=_words(failure))
