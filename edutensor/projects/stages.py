"""Loads a student's files for a check, with stand-ins for what belongs to other stages.

So a check blames only its own stage, and a student who is stuck can go on. A stand-in leaves the
work to numpy or edutensor, which the student is asked not to do.
"""

from __future__ import annotations

import ast
import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from edutensor.course.checking import Unanswered, exercise, require, solved, tried
from edutensor.course.comparing import contrast, plain
from edutensor.projects.trials import Trial, run_trial

if TYPE_CHECKING:
    from edutensor.viz import View

Folder: TypeAlias = str | os.PathLike[str]
Code: TypeAlias = Any
"""All the names of a student's files, as the attributes of one object."""
Check: TypeAlias = Callable[..., str]


class Stages:
    """The stages of one project, whose Python files may each import those before it."""

    def __init__(self, *files: str) -> None:
        self._files = files
        self._checks: dict[int, Check] = {}
        self._trials: dict[Check, Callable[[Folder], Trial]] = {}
        self._stand_ins: dict[int, Sequence[Callable[..., Any]]] = {}

    @property
    def checks(self) -> list[Check]:
        """The checks, in the order of their stages."""
        return [self._checks[number] for number in sorted(self._checks)]

    def stage(
        self, number: int, *stand_ins: Callable[..., Any], is_last: bool = False
    ) -> Callable[[Callable[[Code], str]], Check]:
        """Turn a check that takes code into one that takes a folder. A stand-in takes the code
        first, and is named after what it replaces: `Cache__append` replaces `Cache.append`."""

        def add(judge: Callable[[Code], str]) -> Check:
            def trial_of(folder: Folder) -> Trial:
                others = self._unsolved(folder) if is_last else sorted({*self._checks} - {number})
                note = _note(others) if is_last else ""
                trial = run_trial(lambda: judge(self._load(folder, others)) + note)
                if trial.overruns and not trial.mistake:
                    # Printing a tensor waits for its device, and copies it. That is not charged.
                    return run_trial(lambda: judge(self._load(folder, others, prints=False)) + note)
                return trial

            def check(folder: Folder = ".") -> str:
                trial = trial_of(folder)
                if rejection := trial.rejection:
                    raise rejection
                return trial.praise

            check.__name__ = check.__qualname__ = judge.__name__
            check.__doc__, check.__module__ = judge.__doc__, judge.__module__
            self._checks[number], self._stand_ins[number] = exercise(check), stand_ins
            self._trials[self._checks[number]] = trial_of
            return self._checks[number]

        return add

    def stand_in(self, name: str) -> Callable[..., Any]:
        """The stand-in of a name, whose results are the right ones."""
        return next(x for each in self._stand_ins.values() for x in each if x.__name__ == name)

    def load(self, folder: Folder = ".") -> Code:
        """Your code as it is on disk now, with a stand-in for each stage that does not pass yet."""
        if unsolved := self._unsolved(folder):
            print(_note(unsolved).strip())
        return self._load(folder, unsolved)

    def view(self, stage: Check, folder: Folder = ".") -> View | None:
        """Draw your code on the case that fails a stage's check, or else on one that passes."""
        trials = []

        @exercise  # for the settings and the random numbers that the check has
        def run() -> str:
            trials.append(self._trials[stage](folder))
            return ""

        with redirect_stdout(io.StringIO()):
            run()
        (trial,) = trials
        if isinstance(trial.rejection, Unanswered):
            print("Nothing to show: this stage is not written yet.")
        elif (picture := trial.picture()) is None:
            print("Nothing to show: there is no picture of what the check rejects.")
        else:
            case, draw = picture
            print(f"{case}, which {'fails' if trial.rejection else 'passes'}:")
            return draw()
        return None

    def _unsolved(self, folder: Folder) -> list[int]:
        stages = sorted(self._checks.items())
        with redirect_stdout(io.StringIO()):
            return [n for n, check in stages if self._stand_ins[n] and not solved(check, folder)]

    def _load(self, folder: Folder, replaced: Sequence[int], prints: bool = True) -> Code:
        modules, before = [], {name: sys.modules.pop(name, None) for name in self._files}
        try:
            for name in self._files:
                path = Path(folder, f"{name}.py")
                modules.append(module := sys.modules.setdefault(name, ModuleType(name)))
                module.__file__ = str(path)
                with tried(f"In {path.name}"):
                    tree = ast.parse(contents(path), path)
                    tree = tree if prints else _WithoutPrints().visit(tree)
                    exec(compile(tree, path, "exec", dont_inherit=True), vars(module))
        finally:
            for name, old in before.items():
                sys.modules.pop(name, None)
                sys.modules.update({name: old} if old else {})
        code = SimpleNamespace(**{k: v for each in modules for k, v in vars(each).items()})
        for number in replaced:
            for stand_in in self._stand_ins[number]:
                _replace(code, modules, stand_in)
        return code


class _WithoutPrints(ast.NodeTransformer):
    """Replaces each call of `print` by None, so that its arguments are not computed either."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and node.func.id == "print":
            return ast.copy_location(ast.Constant(None), node)
        return self.generic_visit(node)


def _replace(code: Code, modules: Sequence[ModuleType], stand_in: Callable[..., Any]) -> None:
    def bound(*args: Any, **kwargs: Any) -> Any:
        return stand_in(code, *args, **kwargs)

    owner, _, method = stand_in.__name__.partition("__")
    if not hasattr(code, owner):
        raise AssertionError(f"`{owner}` is missing from your files. Put it back, under that name.")
    if method:
        setattr(getattr(code, owner), "__init__" if method == "init" else method, bound)
        return
    old = getattr(code, owner)
    for table in map(vars, (code, *modules)):
        table.update({key: bound for key, value in table.items() if value is old})


def _note(unsolved: Sequence[int]) -> str:
    numbers = ", ".join(map(str, unsolved))
    return f" Stand-ins did the work of stage {numbers}." if unsolved else ""


def contents(path: Path) -> bytes:
    if not path.is_file():
        raise Unanswered(
            f"There is no {path.name} in {path.parent.resolve()}. Work in the project's folder; "
            "`edutensor projects` writes any file that is missing."
        )
    return path.read_bytes()


def agrees(what: str, found: Any, expected: Any, hint: str = "", tolerance: float = 1e-4) -> None:
    """Reject numbers that differ in shape, or name the first element that differs."""
    require(found is not None, f"{what} is None. Is a `return` missing?")
    ours, theirs = (np.asarray(plain(x), np.float64) for x in (found, expected))
    if ours.shape != theirs.shape:
        facts = contrast(f"{what}: the shape", ours.shape, theirs.shape)
        raise AssertionError(f"{facts} {hint}".strip())
    for place in np.argwhere(~np.isclose(ours, theirs, tolerance, tolerance))[:1]:
        where = f", at {place.tolist()}," if len(place) else ""
        figures = (float(f"{x[tuple(place)]:.5g}") for x in (ours, theirs))
        raise AssertionError(f"{contrast(what + where, *figures)} {hint}".strip())


def several(count: int, noun: str, ending: str = "s") -> str:
    return f"{count} {noun}{ending if count > 1 else ''}"
