"""`edutensor lessons` writes the course as notebooks, and `edutensor lab` also opens them.

A notebook that exists may hold a student's work, so it is never written again.
"""

import argparse
import json
import os
import sysconfig
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from edutensor.course import material
from edutensor.course.handouts import LAB_EXTENSIONS
from edutensor.installing import pip_install
from edutensor.saving import replace_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="made if it does not exist")
    parser.add_argument(
        "--solutions",
        action="store_true",
        help="write the staff's copies, with the exercises solved, as *-solutions.ipynb",
    )
    material.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    _write(args.folder.expanduser(), material.chosen(args.only, args.own), solutions=args.solutions)
    return 0


def _port(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"a port is a number from 1 to 65535, and this is {text}")
    return int(text)


def add_lab_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        nargs="?",
        default=Path("lessons"),
        metavar="DIR",
        help="where your copies are kept (default: ./lessons)",
    )
    parser.add_argument("--port", type=_port, help="the port for JupyterLab to try first")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    material.add_arguments(parser)


def run_lab(args: argparse.Namespace) -> int:
    folder = args.folder.expanduser()
    fresh = _write(folder, material.chosen(args.only, args.own), solutions=False)
    if find_spec("jupyterlab") is None:
        raise FileNotFoundError(
            f"the lessons are in {folder}, but JupyterLab is not installed to open them. Run\n"
            f"  {pip_install('jupyterlab')}"
        )
    # Containers often run as root, where Jupyter refuses to start without --allow-root.
    options = ["--allow-root", f"--ServerApp.root_dir={folder.resolve()}"]
    options.append(f"--LabApp.extra_labextensions_path={LAB_EXTENSIONS}")
    if fresh:  # Otherwise JupyterLab reopens what the student had open.
        options.append(f"--LabApp.default_url=/lab/tree/{fresh[0].name}")
    if args.port is not None:
        options.append(f"--port={args.port}")
    if args.no_browser:
        options.append("--no-browser")
    # The environment need not be active, and `edutensor` and `pip` in a cell must still be its own.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if os.name == "posix":  # A terminal might get a login shell, which sets the PATH anew.
        settings = {"shell_command": [os.environ.get("SHELL") or "sh"]}
        options.append(f"--ServerApp.terminado_settings={settings!r}")
    import_module("jupyterlab.labapp").main(options)
    return 0


def _write(folder: Path, chosen: material.Material, *, solutions: bool) -> list[Path]:
    """Write each notebook that the folder lacks, and return the paths of those."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, so it cannot hold lessons. Name a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    fresh, kept = [], 0
    for name, source in chosen.files.items():
        if not os.path.lexists(folder / name):
            replace_file(folder / name, source.read_bytes())
    for lesson in chosen.lessons:
        path = folder / lesson.filename
        if solutions:
            path = path.with_stem(f"{path.stem}-solutions")
        if os.path.lexists(path):
            kept += 1
            continue
        text = json.dumps(lesson.notebook(solutions=solutions), indent=1, ensure_ascii=False)
        replace_file(path, f"{text}\n".encode())  # or the next run would keep a cut-off notebook
        print(f"wrote {path}", flush=True)
        fresh.append(path)
    if kept:
        print(f"kept {kept} already in {folder}; rename one to get a fresh copy", flush=True)
    chosen.report()
    return fresh
