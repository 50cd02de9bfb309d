"""Runs JupyterLite's build on the lessons and the runtime, and puts the front page before it."""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from jupyter_core.paths import jupyter_path

from edutensor.course.material import Material
from edutensor.course.site import runtime
from edutensor.course.site.front_page import front_page

_EXTENSIONS = ("@jupyterlite/pyodide-kernel-extension", "@jupyter-widgets/jupyterlab-manager")
_DOWNLOAD = {"name": "download", "command": "docmanager:download", "label": "Download", "rank": 45}
_ICON = b'<link rel="icon" href="favicon.ico">'
_SETTINGS = {
    "@jupyterlab/docmanager-extension:plugin": {"autosaveInterval": 5},
    "@jupyterlab/notebook-extension:panel": {"toolbar": [_DOWNLOAD]},
}


def build(target: Path, material: Material, report: Callable[[str], None]) -> None:
    """The site is made beside `target`, so a failed build leaves the last one whole."""
    if (
        target.exists()
        and any(target.iterdir())
        and not (target / "lite/jupyter-lite.json").exists()
    ):
        raise FileExistsError(f"{target} holds other files than a site. Name a new folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="site-", dir=target.parent) as name:
        scratch, source = Path(name), Path(name, "source")
        report("fetching Python for the browser")
        packages = runtime.assemble(source / "static/pyodide", scratch)
        _write_source(source, material, packages)
        report("building JupyterLite")
        command = [
            sys.executable,
            "-m",
            "jupyterlite_core",
            "build",
            "--output-dir",
            str(scratch / "lite"),
        ]
        runtime.call("JupyterLite's build", command, source)
        page = scratch / "lite/lab/index.html"  # with no icon, a browser asks the host's root
        page.write_bytes(page.read_bytes().replace(b"<head>", b"<head>" + _ICON, 1))
        target.mkdir(exist_ok=True)
        if (target / "lite").exists():
            (target / "lite").rename(scratch / "old")
        (scratch / "lite").rename(target / "lite")
        (target / "index.html").write_text(front_page(material.lessons), "utf-8")


def _write_source(source: Path, material: Material, packages: list[str]) -> None:
    (source / "files").mkdir()
    for name, path in material.files.items():
        shutil.copyfile(path, source / "files" / name)
    kernel = {"disablePyPIFallback": True, "loadPyodideOptions": {"packages": packages}}
    data = {
        "appName": "edutensor",
        "exposeAppInBrowser": True,
        "litePluginSettings": {f"{_EXTENSIONS[0]}:kernel": kernel},
    }
    options = {
        "apps": ["lab"],
        "no_sourcemaps": True,
        "no_unused_shared_packages": True,
        "ignore_sys_prefix": True,  # or every extension of this environment would come along
        "federated_extensions": list(map(_installed, _EXTENSIONS)),
    }
    documents = {
        "jupyter_lite_config.json": {"LiteBuildConfig": options},
        "jupyter-lite.json": {"jupyter-lite-schema-version": 0, "jupyter-config-data": data},
        "overrides.json": _SETTINGS,
    }
    for lesson in material.lessons:
        notebook = lesson.notebook(solutions=False)
        notebook["metadata"]["kernelspec"] |= {"name": "python", "display_name": "Python (Pyodide)"}
        documents[f"files/{lesson.filename}"] = notebook
    for name, document in documents.items():
        (source / name).write_text(json.dumps(document), "utf-8")


def _installed(extension: str) -> str:
    for folder in jupyter_path("labextensions", extension):
        if Path(folder).is_dir():
            return folder
    raise FileNotFoundError(f"{extension} is missing. Install edutensor with its extra `site`.")
