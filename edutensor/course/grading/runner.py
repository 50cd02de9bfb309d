"""Runs one notebook in IPython, cell by cell, with the staff's checks in place of the student's.

This is the program inside the sandbox. It reports on its standard output, one JSON list to a line:
`["cell", index]` before each cell, `["failed", index, why]`, `["verdict", exercise, passed, text]`
and `["done"]`. All that the notebook prints is dropped.
"""

import ast
import builtins
import inspect
import json
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edutensor.course import checking, comparing
from edutensor.course.grading.exercises import Cell, Exercise, checked_by


class Runner(ast.NodeTransformer):
    """IPython passes it each cell's syntax tree, in which it replaces the calls of `check`."""

    def __init__(self, job: dict[str, Any], shell: Any, staff_folder: Path) -> None:
        self._cells = [Cell(*cell) for cell in job["cells"]]
        self._exercises = [Exercise(*exercise) for exercise in job["exercises"]]
        self._skipped, self._seconds = set(job["skipped"]), job["seconds"]
        self._passed: dict[int, bool] = dict(job["passed"])
        self._shell, self._grade_id, self._is_late = shell, "", False
        self._reports = os.fdopen(os.dup(1), "w", encoding="utf-8")
        self._load_judges(staff_folder)
        vars(builtins)["_staff_check"] = self._check

    def _load_judges(self, folder: Path) -> None:
        """Import the checks before any file or cell of the student's can take their place."""
        self._staff_names: dict[str, Any] = {}
        sys.path.insert(0, str(folder))
        for preamble in dict.fromkeys(x.preamble for x in self._exercises):
            exec(self._shell.transform_cell(preamble), self._staff_names)
        sys.path.remove(str(folder))
        heads = (self._staff_names.get(re.split(r"\W", x.judge)[0]) for x in self._exercises)
        modules = {checking, comparing, *map(inspect.getmodule, heads)}
        self._originals = [(vars(x), dict(vars(x))) for x in modules if x]

    def run(self) -> None:
        """Run the cells, for as long as one of them may still change a mark."""
        last_check = max((i for i, x in enumerate(self._cells) if "check" in x.source), default=-1)
        for index, cell in enumerate(self._cells):
            is_complete = len(self._passed) == len(self._exercises)
            if is_complete and (index > last_check or all(self._passed.values())):
                break
            self._run_cell(index, cell)
            self._run_missing_checks(cell.grade_id)
        self._run_missing_checks()
        self._report("done")

    def _run_missing_checks(self, grade_id: str | None = None) -> None:
        """A check that the notebook does not call runs after its own cell, or else at the end."""
        for index, exercise in enumerate(self._exercises):
            if index not in self._passed and grade_id in (None, exercise.grade_id):
                cell = Cell("code", exercise.grade_id, exercise.call)
                self._run_cell(len(self._cells) + index, cell)

    def _run_cell(self, index: int, cell: Cell) -> None:
        if index in self._skipped:
            return
        self._report("cell", index)
        self._grade_id, self._is_late = cell.grade_id, False
        self._shell.ast_transformers = [self]  # IPython drops it if a cell is too deep to visit
        self._set_alarm(self._seconds)
        result = self._shell.run_cell(cell.source, store_history=True)
        self._set_alarm(0)
        if error := result.error_before_exec or result.error_in_exec:
            self._report("failed", index, self._describe(error))

    def _set_alarm(self, seconds: int) -> None:
        """A cell that runs out of time is interrupted as by the Stop button, so its work stays."""

        def interrupt(*_: object) -> None:
            self._is_late = True
            raise KeyboardInterrupt

        if sys.platform != "win32":
            signal.signal(signal.SIGALRM, interrupt)
            signal.alarm(seconds)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        index = checked_by(node, self._grade_id, self._exercises)
        if index is None:
            return self.generic_visit(node)
        exercise = self._exercises[index]
        call: Any = ast.parse(exercise.call, mode="eval").body
        # The student could bind the lesson's variables to anything, so may as well pass others.
        if all(
            isinstance(x, ast.Name) for x in [*call.args[1:], *(k.value for k in call.keywords)]
        ):
            call = node
        arguments = ", ".join(map(ast.unparse, [*call.args[1:], *call.keywords]))
        code = f"_staff_check({index}, {ast.unparse(call)!r}, lambda _judge: _judge({arguments}))"
        replacement = ast.parse(code, mode="eval").body
        for part in ast.walk(replacement):
            ast.copy_location(part, node)
        return replacement

    def _check(self, index: int, call: str, apply: Callable[[Any], object]) -> None:
        for table, names in self._originals:
            table.update(names)
        try:
            with checking.tried():
                judge = eval(self._exercises[index].judge, self._shell.user_ns | self._staff_names)
                apply(checking.exercise(judge))
        except AssertionError as mistake:
            self._give(index, False, str(mistake))
        except BaseException as error:
            self._give(index, False, self._describe(error))
            raise
        else:
            self._give(index, True, call)

    def _give(self, index: int, passed: bool, text: str) -> None:
        self._passed[index] = passed or self._passed.get(index, False)
        self._report("verdict", index, passed, text[:2000])

    def _describe(self, error: BaseException) -> str:
        if self._is_late:
            where = f", at the line `{line}`" if (line := checking.students_line(error)) else ""
            return f"It was still running after {self._seconds} s{where}."[:2000]
        text = checking.describe(error, str(error))
        return text[0].upper() + text[1:2000]

    def _report(self, *message: object) -> None:
        print(f"\n{json.dumps(message)}", file=self._reports, flush=True)


def _new_shell() -> Any:
    """IPython as a notebook has it, except that it shows nothing and never exits."""
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell: Any = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.display_formatter.format = lambda *_, **__: ({}, {})
    shell.showtraceback = shell.showsyntaxerror = shell.ask_exit = lambda *_, **__: None
    shell.enable_matplotlib = lambda *_: (None, "agg")
    return shell


def main(given: Path) -> None:
    """`given` holds `job.json`, the notebook's folder `work`, and the staff's files in `staff`."""
    job = json.loads((given / "job.json").read_bytes())
    os.chdir(shutil.copytree(given / "work", "work", dirs_exist_ok=True))
    runner = Runner(job, _new_shell(), given / "staff")
    # As in Jupyter, a module beside the notebook hides an installed one, but not one of Python's.
    installed = (i for i, folder in enumerate(sys.path) if folder.endswith("-packages"))
    sys.path.insert(next(installed, 0), "")
    if sys.platform == "linux":
        import resource

        for limit in (resource.RLIMIT_DATA, resource.RLIMIT_FSIZE):
            resource.setrlimit(limit, (job["memory"], job["memory"]))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    runner.run()
