"""`edutensor projects` writes each project as a folder. A file that exists is never replaced."""

import argparse
import os
from pathlib import Path

from edutensor.course.handouts import NAMES, files_of
from edutensor.saving import replace_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="made if it does not exist")
    parser.add_argument("--only", nargs="+", choices=NAMES, help="just these projects")


def run(args: argparse.Namespace) -> int:
    for name in args.only or NAMES:
        folder, files = args.folder.expanduser() / name, files_of(name)
        folder.mkdir(parents=True, exist_ok=True)
        lacking = [file for file in files if not os.path.lexists(folder / file)]
        for file in lacking:
            replace_file(folder / file, files[file].encode())
        kept = f", and kept {len(files) - len(lacking)}" if len(lacking) < len(files) else ""
        print(f"{folder}: wrote {len(lacking)} files{kept}. Start with {name}.ipynb.")
    return 0
