"""Marks one submission, by starting the runner in the sandbox and collecting its verdicts.

If a cell ends the process or cannot be interrupted, the notebook is run again without that cell.
"""

import hashlib
import json
import shutil
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from edutensor.course.grading.exercises import Cell, Exercise
from edutensor.course.grading.sandbox import Unconfined, kill
from edutensor.course.grading.submissions import Submission
from edutensor.saving import replace_file

_RUNNER = (
    "import pathlib, sys; from edutensor.course.grading.runner import main; "
    "main(pathlib.Path(sys.argv[1]))"
)
_SECONDS_TO_START, _SECONDS_TO_STOP = 120, 3


class Limits(NamedTuple):
    seconds: int
    """For one cell."""
    memory: int


class Result(NamedTuple):
    verdicts: list[tuple[bool, str]]
    """For each exercise: whether it passed, and then the call that passed, or else the reason."""
    failures: list[str]
    """What went wrong in the notebook's cells."""


@dataclass
class _Progress:
    """What the runs of one notebook have reported so far. The keys are indices."""

    verdicts: dict[int, tuple[bool, str]] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    skipped: set[int] = field(default_factory=set)


@dataclass
class Marker:
    sandbox: Unconfined
    limits: Limits
    staff_files: Mapping[str, Path]
    finished: Path
    """The folder in which results are kept, so that a stopped run can resume."""

    def result(self, submission: Submission, exercises: Sequence[Exercise]) -> Result:
        """Mark a submission, unless that has been done."""
        path = self.finished / f"{self._fingerprint(submission, exercises)}.json"
        if not path.exists():
            replace_file(path, json.dumps(self._mark(submission, exercises)).encode())
        return Result(*json.loads(path.read_bytes()))

    def _fingerprint(self, submission: Submission, exercises: Sequence[Exercise]) -> str:
        """A hash of all that a mark depends on."""
        settings = version("edutensor"), type(self.sandbox).__name__, self.limits, exercises
        digest = hashlib.sha256(ascii((settings, submission.student, submission.name)).encode())
        for name, path in self._files_of(submission).items():
            with path.open("rb") as file:
                digest.update(ascii(name).encode() + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:32]

    def _files_of(self, submission: Submission) -> dict[str, Path]:
        staff = {} if submission.is_project else self.staff_files
        folders = {"work": {**submission.files, **staff}, "staff": staff}
        return {f"{x}/{name}": path for x in folders for name, path in folders[x].items()}

    def _mark(self, submission: Submission, exercises: Sequence[Exercise]) -> Result:
        # A project's checks read its files, so its guide need not run.
        cells = [] if submission.is_project else submission.code_cells()
        progress = _Progress()
        allowed = (2 * len(exercises) + 10) * (self.limits.seconds + _SECONDS_TO_STOP)
        deadline = time.monotonic() + _SECONDS_TO_START + allowed
        with TemporaryDirectory() as folder:
            given = Path(folder)
            (given / "work").mkdir()
            for name, path in self._files_of(submission).items():
                (given / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, given / name)
            while time.monotonic() < deadline:
                job = self.limits._asdict() | {
                    "cells": [cell._replace(output="") for cell in cells],
                    "exercises": exercises,
                    "skipped": list(progress.skipped),
                    "passed": [(i, passed) for i, (passed, _) in progress.verdicts.items()],
                }
                (given / "job.json").write_text(json.dumps(job), "utf-8")
                if self._run(given, progress, len(cells), len(exercises), deadline):
                    break
        late = False, "The notebook as a whole ran out of time before this check."
        verdicts = [progress.verdicts.get(i, late) for i in range(len(exercises))]
        failures = [
            _placed(why, cells[i]) for i, why in progress.failures.items() if i < len(cells)
        ]
        return Result(verdicts, failures)

    def _run(
        self, given: Path, progress: _Progress, cells: int, exercises: int, deadline: float
    ) -> bool:
        """Run the notebook once, and return whether it reached its end."""
        running, noise = None, b""
        with (
            self.sandbox.python(_RUNNER, given) as process,
            closing(_Watchdog(process)) as watchdog,
        ):
            watchdog.allow(_SECONDS_TO_START)
            while process.stdout and (line := process.stdout.readline(2**16)):
                # Students' code can write these lines too, so nothing about them is assumed.
                match _parsed(line):
                    case ["cell", int(index)] if 0 <= index < cells + exercises:
                        running, left = index, deadline - time.monotonic()
                        watchdog.allow(min(self.limits.seconds + _SECONDS_TO_STOP, left))
                    case ["failed", int(index), str(why)] if index == running:
                        progress.failures[index] = why
                    case ["verdict", int(index), bool(passed), str(text)] if 0 <= index < exercises:
                        if not progress.verdicts.get(index, (False,))[0]:
                            progress.verdicts[index] = passed, text
                    case ["done"]:
                        return True
                    case _:
                        noise = line.strip() or noise
        if running is None:
            raise OSError(f"the checks cannot be loaded: {noise.decode(errors='replace')}")
        progress.skipped.add(running)
        progress.failures[running] = (
            f"It was still running after {self.limits.seconds} s, and could not be interrupted."
            if watchdog.has_fired
            else "It ended Python's process."
        )
        if running >= cells:  # After the notebook's own cells come the checks that they lack.
            progress.verdicts.setdefault(running - cells, (False, progress.failures[running]))
        return False


class _Watchdog:
    """Kills a process when its time is up."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process, self.has_fired = process, False
        self._timer = threading.Timer(0, self._fire)

    def allow(self, seconds: float) -> None:
        self._timer.cancel()
        self._timer = threading.Timer(seconds, self._fire)
        self._timer.start()

    def _fire(self) -> None:
        self.has_fired = True
        kill(self._process)

    def close(self) -> None:
        self._timer.cancel()


def _parsed(line: bytes) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _placed(failure: str, cell: Cell) -> str:
    first = cell.source.strip().partition("\n")[0][:100]
    return failure if first in failure else f"In the cell that starts with `{first}`: {failure}"
