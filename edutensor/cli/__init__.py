"""The `edutensor` command.

Each subcommand is a module with `add_arguments(parser)` and `run(args)`, which returns the exit
status. Only the chosen one is imported, so a broken part cannot keep `doctor` from running.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NamedTuple

from edutensor.plugin import DeviceError

__all__ = ["main"]


class _Command(NamedTuple):
    summary: str
    module: str
    add_arguments: str = "add_arguments"
    run: str = "run"


_COMMANDS = {
    "lab": _Command("open the lessons in JupyterLab", "lessons", "add_lab_arguments", "run_lab"),
    "lessons": _Command("write the lessons into a folder", "lessons"),
    "projects": _Command("write the projects into a folder, or check the work there", "projects"),
    "site": _Command("build the course as a static site that runs in a browser", "site"),
    "grade": _Command("mark a folder of submissions", "grade"),
    "demo": _Command("train the digits classifier on each device", "demo"),
    "run": _Command("run a PyTorch program on edutensor, as it is", "run"),
    "doctor": _Command("list the plugins and devices, and say why any is unavailable", "doctor"),
    "check": _Command("run the conformance kit on a device", "check"),
    "new-device": _Command("write a package with a small, working device", "new_device"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status: 2 if the command could not be done."""
    if arguments is None:
        arguments = sys.argv[1:]
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    parser = argparse.ArgumentParser(
        prog="edutensor", description="An autograd tensor library for teaching."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('edutensor')}")
    choices = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        sentence = f"{command.summary[0].upper()}{command.summary[1:]}."
        subparser = choices.add_parser(name, help=command.summary, description=sentence)
        if name in arguments[:1]:
            module = import_module(f"edutensor.cli.{command.module}")
            getattr(module, command.add_arguments)(subparser)
            run = getattr(module, command.run)
    parsed = parser.parse_args(arguments or ["--help"])
    try:
        return int(run(parsed))
    except (DeviceError, OSError) as error:
        print(f"edutensor {arguments[0]}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
