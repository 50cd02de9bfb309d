"""Runs JupyterLite's build on the lessons and the runtime, and puts the front page before it."""

import json
import shutil
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jupyter_core.paths import jupyter_path

from edutensor.course.handouts import LAB_EXTENSIONS
from edutensor.course.material import Material
from edutensor.course.site import runtime
from edutensor.course.site.front_page import front_page
from edutensor.course.sources import Lesson

_EXTENSIONS = ("@jupyterlite/pyodide-kernel-extension", "@jupyter-widgets/jupyterlab-manager")
_APPS = ("notebooks", "edit", "tree", "consoles")
_HERE = Path(__file__).parent
_HEAD = """<head>
<link rel="icon" href="favicon.ico"><link rel="stylesheet" href="../page/page.css">
<script src="../page/patches.js"></script><script type="module" src="../page/main.js"></script>"""
_TO_THE_FRONT = '<!doctype html><meta http-equiv="refresh" content="0; url=../../index.html?lab">'
_NOT_IN_TOOLBAR = ("save", "cut", "copy", "paste", "kernelName", "executionProgress")
"""Without these, the rest fits on a phone. The menus have them all."""
_SETTINGS = {
    "@jupyter-notebook/application-extension:top": {"visible": "no"},  # bar.html takes its place
    "@jupyterlab/docmanager-extension:plugin": {"autosave": False},  # page/storing.js saves
    "@jupyterlab/notebook-extension:panel": {
        "toolbar": [{"name": name, "disabled": True} for name in _NOT_IN_TOOLBAR]
    },
}
_DISABLED = [
    "@jupyter-notebook/application-extension:dirty",  # it would ask before a quick reload
    "@jupyter-notebook/notebook-extension:tab-icon",  # JupyterLite lacks its icons
]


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
        if "webgpu" not in runtime.plugins():
            report("edutensor-webgpu is not installed, so the site will not use a student's GPU")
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
        _add_our_page(scratch / "lite", material.lessons)
        _let_widgets_wait(scratch / "lite")
        target.mkdir(exist_ok=True)
        if (target / "lite").exists():
            (target / "lite").rename(scratch / "old")
        (scratch / "lite").rename(target / "lite")
        (target / "index.html").write_text(front_page(material.lessons), "utf-8")


def _write_source(source: Path, material: Material, packages: list[str]) -> None:
    (source / "files").mkdir()
    for name, path in material.files.items():
        shutil.copyfile(path, source / "files" / name)
    lock = "static/pyodide/pyodide-lock.json"
    address = f"{lock}?{runtime.digest((source / lock).read_bytes())}"  # never a cached one
    pyodide = {"packages": packages, "lockFileURL": address}
    kernel = {"disablePyPIFallback": True, "loadPyodideOptions": pyodide}
    data = {
        "appName": "edutensor",
        "appUrl": "./tree",
        "faviconUrl": "./tree/favicon.ico",
        "disabledExtensions": _DISABLED,
        "exposeAppInBrowser": True,
        "litePluginSettings": {f"{_EXTENSIONS[0]}:kernel": kernel},
    }
    options = {
        "apps": _APPS,
        "no_sourcemaps": True,
        "no_unused_shared_packages": True,
        "ignore_sys_prefix": True,  # or every extension of this environment would come along
        "federated_extensions": [
            *map(_installed, _EXTENSIONS),
            *map(str, LAB_EXTENSIONS.iterdir()),
        ],
    }
    documents = {
        "jupyter_lite_config.json": {"LiteBuildConfig": options},
        "jupyter-lite.json": {"jupyter-lite-schema-version": 0, "jupyter-config-data": data},
        "overrides.json": _SETTINGS,
    }
    documents |= {f"files/{lesson.filename}": _notebook(lesson) for lesson in material.lessons}
    for name, document in documents.items():
        (source / name).write_text(json.dumps(document), "utf-8")


def _notebook(lesson: Lesson) -> dict[str, Any]:
    """The digests tell page/documents.js which cells of a student's copy have been corrected."""
    notebook, seen = lesson.notebook(solutions=False), Counter[str]()
    for cell in notebook["cells"]:
        seen[text := "".join(cell["source"])] += 1
        cell["metadata"]["origin"] = runtime.digest(f"{seen[text]} {text}".encode())
    notebook["metadata"]["edition"] = runtime.digest(json.dumps(notebook["cells"]).encode())
    notebook["metadata"]["kernelspec"] |= {"name": "python", "display_name": "Python (Pyodide)"}
    return notebook


def _add_our_page(lite: Path, lessons: list[Lesson]) -> None:
    shutil.copytree(_HERE / "page", lite / "page")
    facts = {
        "lessons": [{"file": lesson.filename, "title": lesson.title} for lesson in lessons],
        "runtime": sorted(path.name for path in (lite / "static/pyodide").iterdir()),
    }
    (lite / "page/site.json").write_text(json.dumps(facts), "utf-8")
    bar = (_HERE / "bar.html").read_text("utf-8")
    for app in _APPS:
        page = lite / app / "index.html"
        html = page.read_text("utf-8").replace("<head>", _HEAD, 1)
        page.write_text(html.replace("</body>", f"{bar}</body>"), "utf-8")
    (lite / "lab").mkdir(exist_ok=True)  # students may have a bookmark of JupyterLab
    (lite / "lab/index.html").write_text(_TO_THE_FRONT, "utf-8")


def _let_widgets_wait(lite: Path) -> None:
    """The kernel calls a widget's callback in a way that cannot be suspended, as a GPU's read is.

    A browser with JSPI has another way, which the kernel uses for cells.
    """
    plain = "this._kernel.comm_manager.comm_msg("
    waiting = (
        'await((f,...x)=>"Suspending"in WebAssembly?f.callPromising(...x):f(...x))'
        "(this._kernel.comm_manager.comm_msg,"
    )
    for worker in lite.glob(f"extensions/{_EXTENSIONS[0]}/static/*.worker.*.js"):
        worker.write_text(worker.read_text("utf-8").replace(plain, waiting), "utf-8")


def _installed(extension: str) -> str:
    for folder in jupyter_path("labextensions", extension):
        if Path(folder).is_dir():
            return folder
    raise FileNotFoundError(f"{extension} is missing. Install edutensor with its extra `site`.")
