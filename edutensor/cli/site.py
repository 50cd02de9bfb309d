"""`edutensor site` builds the lessons as a folder of static files, which run in a browser's tab."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from edutensor.course import material
from edutensor.installing import pip_install


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new folder, or an earlier site")
    material.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if find_spec("jupyterlite_pyodide_kernel") is None:
        raise FileNotFoundError(
            "the site needs JupyterLite, which is in edutensor's extra `site`. In the clone, run\n"
            f"  {pip_install('.[site]')}"
        )
    from edutensor.course.site.building import build

    folder = args.folder.expanduser().resolve()
    chosen = material.chosen(args.only, args.own)
    chosen.report()
    build(folder, chosen, lambda step: print(step, flush=True))
    print(
        f"Put {folder} on any static host. To try it:\n  python -m http.server -b 127.0.0.1 "
        f"-d {folder}"
    )
    return 0
