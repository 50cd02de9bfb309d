"""`edutensor projects` writes each project as a folder, or checks the work in such a folder.

A file that exists is never replaced.
"""

import argparse
import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from edutensor.course.checking import Unanswered
from edutensor.course.handouts import NAMES, files_of, starters_of
from edutensor.saving import replace_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="made if it does not exist")
    parser.add_argument("--only", nargs="+", choices=NAMES, help="just these projects")
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and run the checks on the work in DIR"
    )


def run(args: argparse.Namespace) -> int:
    root, names = args.folder.expanduser(), args.only or NAMES
    if args.check:
        return _check(root, names)
    for name in names:
        folder, files = root / name, files_of(name)
        folder.mkdir(parents=True, exist_ok=True)
        lacking = [file for file in files if not os.path.lexists(folder / file)]
        for file in lacking:
            replace_file(folder / file, files[file].encode())
        kept = f", and kept {len(files) - len(lacking)}" if len(lacking) < len(files) else ""
        print(f"{folder}: wrote {len(lacking)} files{kept}. Start with {name}.ipynb.")
    return 0


def _check(root: Path, names: Sequence[str]) -> int:
    """Check one project's folder, or each project in a folder. It needs no pytest."""
    projects = [
        (name, folder)
        for name in names
        for folder in (root, root / name)
        if any((folder / file).is_file() for file in starters_of(name))
    ]
    if not projects:
        raise FileNotFoundError(
            f"{root.resolve()} holds no project's files. Name a project's folder, or write the "
            "projects first, without --check."
        )
    status = 0
    for name, folder in projects:
        for number, stage in enumerate(import_module(f"edutensor.projects.{name}").STAGES, 1):
            try:
                verdict = f"passes. {stage(folder)}"
            except AssertionError as rejection:
                outcome = "is not answered yet" if isinstance(rejection, Unanswered) else "fails"
                verdict, status = f"{outcome}. {rejection}", 1
            print(f"{name}: stage {number} {verdict}", flush=True)
    return status
