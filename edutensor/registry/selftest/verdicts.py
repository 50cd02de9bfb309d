"""Keeps each self-test's verdict in a file, so that only the first process pays for the test.

A pass holds for as long as nothing in its key changes. A failure holds for a day at most, because
its cause may have been a busy machine or a full disk.
"""

import hashlib
import json
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from edutensor.plugin import SelfTest, UnavailableError
from edutensor.registry.discovery import Entry
from edutensor.registry.selftest.parent import ChildRun, run_child
from edutensor.saving import replace_file

TIME_LIMIT = 60.0
"""Seconds for each step of a test."""
_FAILURE_HOLDS = 24 * 3600  # seconds


def verdict(entry: Entry, index: int | None, request: SelfTest) -> UnavailableError | None:
    """Why a device, or with no index the listing of them, failed its test. None if it passed."""
    path = _path(entry, index, request)
    with suppress(OSError, ValueError, TypeError):  # with no file or a damaged one, test again
        words = json.loads(path.read_bytes())
        if words is None or time.time() - path.stat().st_mtime < _FAILURE_HOLDS:
            return None if words is None else _failure(UnavailableError(*words), request)
    indices = range(0) if index is None else range(index, index + 1)
    run = run_and_keep(entry, indices, TIME_LIMIT)
    if index is None:  # a failure that the child lived to tell is safe to meet here too
        return _failure(run.failure, request) if run.is_lost else None
    if index in run.verdicts and (tested := run.requests[index]) and tested.key == request.key:
        return _failure(run.verdicts[index], request)
    reason = "It could not be tested, because a new process does not find the same device."
    fix = "Restart Python or the notebook's kernel."
    return UnavailableError(f"{reason} {run.failure or ''}".strip(), fix, "self-test")


def run_and_keep(entry: Entry, indices: range, time_limit: float) -> ChildRun:
    """Test afresh, and keep the verdicts that the plugin asks for."""
    run = run_child(entry.name, indices, time_limit)
    if run.request:
        _keep(_path(entry, None, run.request), run.failure if run.is_lost else None)
    for index, failure in run.verdicts.items():
        if request := run.requests[index]:
            _keep(_path(entry, index, request), failure)
    return run


def _failure(found: UnavailableError | None, request: SelfTest) -> UnavailableError | None:
    return found and UnavailableError(found.reason, found.fix or request.fix, "self-test")


def _path(entry: Entry, index: int | None, request: SelfTest) -> Path:
    facts = [version("edutensor"), entry.distribution, entry.version, index, request.key]
    return Path(request.folder, hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32])


def _keep(path: Path, failure: UnavailableError | None) -> None:
    with suppress(OSError):  # then the next process tests again
        path.parent.mkdir(exist_ok=True)
        replace_file(path, json.dumps(failure and [failure.reason, failure.fix]).encode())
