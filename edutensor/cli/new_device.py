"""`edutensor new-device NAME`: a package to start from, whose device already passes the kit."""

import argparse
import os
from importlib.resources import files
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from edutensor.installing import pip_install
from edutensor.registry import discovery

_FILES = {
    "pyproject.toml": "pyproject.toml.in",
    "README.md": "README.md.in",
    "$package/__init__.py": "plugin.py.in",
    "$package/allocator.py": "allocator.py.in",
    "$package/kernels.py": "kernels.py.in",
    "tests/test_conformance.py": "test_conformance.py.in",
}
"""Each file of the package, and its template in `device_template`."""


def _free_name(text: str) -> str:
    name = text.lower()
    problem = discovery.name_problem(name)
    if not problem and not name[-1].isalnum():
        problem = f"The name {name!r} must end in a letter or a digit, as a package's name does."
    for entry in discovery.installed():
        if entry.name.replace("-", "_") == name.replace("-", "_"):
            problem = f"The name {name!r} is taken by {entry.distribution}."
    if problem:
        raise argparse.ArgumentTypeError(f"{problem} Choose another, such as 'abacus'.")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        type=_free_name,
        metavar="NAME",
        help="the device will be NAME:0, and its package is written to ./edutensor-NAME",
    )


def run(args: argparse.Namespace) -> int:
    name, folder = args.name.lower(), Path(f"edutensor-{args.name}")
    words = {"name": name, "package": f"edutensor_{name.replace('-', '_')}"}
    if os.path.lexists(folder):
        raise FileExistsError(
            f"{folder} exists already, so nothing was written. Move it, or choose another name."
        )
    targets = {Template(target).substitute(words): source for target, source in _FILES.items()}
    try:
        # The package is moved into place only once every file is written.
        with TemporaryDirectory(prefix=".edutensor-", dir=".") as draft:
            for target, source in targets.items():
                template = files("edutensor.cli") / "device_template" / source
                path = Path(draft, folder, target)
                path.parent.mkdir(exist_ok=True)
                path.write_text(Template(template.read_text("utf-8")).substitute(words), "utf-8")
            Path(draft, folder).rename(folder)
    except OSError as error:
        raise OSError(f"{error.strerror}, so {folder} was not written.") from None
    for target in targets:
        print(f"wrote {folder / target}")
    print(f"\nNext:\n  {pip_install('-e', f'./{folder}')}\n  edutensor check {name}")
    return 0
