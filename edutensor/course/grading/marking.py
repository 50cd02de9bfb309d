"""Marks one submission, in a kernel and a folder of its own."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import nbformat
from jupyter_core.utils import run_sync
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbgrader.preprocessors import Execute
from nbgrader.utils import determine_grade
from traitlets.config import Config

from edutensor.course import handouts
from edutensor.course.grading.assembly import GradingNotebook, MarkedCell
from edutensor.course.grading.submissions import Submission, code_cells

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POCL_MAX_PTHREAD_COUNT"), "1"
)


class Limits(NamedTuple):
    seconds: int
    """For one cell."""
    memory: int


class Verdict(NamedTuple):
    exercise: int
    score: float
    points: float
    said: str


class _QuietExecute(Execute):  # type: ignore[misc]
    """The kernel's own output would land in the progress bar."""

    async def async_start_new_kernel(self, **options: Any) -> None:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        await super().async_start_new_kernel(**options | quiet | {"env": os.environ | _ONE_THREAD})

    def start_new_kernel(self, **options: Any) -> None:
        run_sync(self.async_start_new_kernel)(**options)


def files_of(submission: Submission, staff_files: Mapping[str, Path]) -> dict[str, Path]:
    """The files to copy into the notebook's folder before it runs."""
    if not submission.path.is_dir():
        return dict(staff_files)
    paths = (submission.path / name for name in handouts.starters_of(submission.lesson.name))
    return {path.name: path for path in paths if path.is_file() and not path.is_symlink()}


def fingerprint(submission: Submission, staff_files: Mapping[str, Path], limits: Limits) -> str:
    """A hash of all that a mark depends on, by which a stopped run finds its finished work."""
    digest = hashlib.sha256(repr((limits, version("edutensor"))).encode())
    paths = {"lesson": submission.lesson.path, "notebook": submission.path} | files_of(
        submission, staff_files
    )
    for name, path in paths.items():
        if path.is_file():
            with path.open("rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    digest.update(json.dumps([submission.student, submission.name]).encode())
    return digest.hexdigest()[:32]


def mark(submission: Submission, staff_files: Mapping[str, Path], limits: Limits) -> list[Verdict]:
    """An exercise that hangs or kills the kernel gets 0, and the rest are run again without it."""
    template, lost = GradingNotebook(submission.lesson), dict[int, str]()
    cells = [] if submission.path.is_dir() else code_cells(submission.path)
    while True:
        pieces = template.with_answers(cells, lost)
        failure = _run(pieces, template, files_of(submission, staff_files), limits)
        if failure is None:
            break
        number, why = failure
        if number in lost or not number:  # then no exercise is to blame
            return [Verdict(n, 0, 1, lost.get(n, why)) for n in template.checks]
        lost[number] = why
    verdicts = [Verdict(number, 0, 1, why) for number, why in lost.items()]
    errors: dict[int, str] = {}
    for number, cell in pieces:
        said = next((_error_text(x) for x in cell.outputs if x.output_type == "error"), "")
        if "nbgrader" not in cell.metadata:
            errors[number] = said or errors.get(number, "")
        else:
            score, points = determine_grade(cell)
            said = errors.get(number) or said if said.startswith("NameError") else said
            verdicts.append(Verdict(number, score, points, said))
    return sorted(verdicts)


def _error_text(error: Any) -> str:
    is_verdict = error.ename in ("AssertionError", "Unanswered")
    return (error.evalue if is_verdict else f"{error.ename}: {error.evalue}")[:2000]


def _run(
    pieces: list[MarkedCell], template: GradingNotebook, files: Mapping[str, Path], limits: Limits
) -> tuple[int, str] | None:
    """Fill in the cells' outputs. If the kernel hangs or dies, return the exercise and why."""
    modules = sorted({name for check in template.checks.values() for name in _modules_of(check)})
    start = (
        "from edutensor.course.grading.in_kernel import prepare\nprepare(get_ipython(), "
        f"{limits.memory}, {modules})"
    )
    v4: Any = nbformat.v4
    notebook = v4.new_notebook(cells=[v4.new_code_cell(start), *(piece.cell for piece in pieces)])
    running = [0]
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, path in files.items():
            shutil.copyfile(path, Path(folder, name))
        sockets = (
            {"transport": "ipc", "ip": str(Path(folder, ".kernel"))} if os.name == "posix" else {}
        )
        runner = _QuietExecute(
            config=Config({"KernelManager": sockets}),
            kernel_name="python3",
            timeout=limits.seconds,
            interrupt_on_timeout=False,
            shutdown_kernel="immediate",
            on_cell_start=lambda cell, cell_index: running.append(cell_index),
        )
        runner.log.disabled = True
        try:
            runner.preprocess(notebook, {"metadata": {"path": folder}})
        except (CellTimeoutError, DeadKernelError) as error:
            why = f"It was still running after {limits.seconds} s."
            why = why if isinstance(error, CellTimeoutError) else "It ended the kernel's process."
            return pieces[running[-1] - 1].exercise if running[-1] else 0, why
    for output in notebook.cells[0].outputs:
        raise OSError(f"the checks cannot be loaded: {output.get('evalue')}")
    pieces[:] = [
        MarkedCell(x.exercise, cell) for x, cell in zip(pieces, notebook.cells[1:], strict=True)
    ]
    return None


def _modules_of(check: str) -> list[str]:
    """The modules that a check cell imports, or imports from."""
    found = re.findall(r"^(?:from|import) ([\w.]+)", check, re.MULTILINE)
    inner = re.findall(r"^from (edutensor\.\w+) import (?:check, )?(\w+)$", check, re.MULTILINE)
    return found + [f"{package}.{name}" for package, name in inner if name != "check"]
