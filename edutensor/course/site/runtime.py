"""Python for the browser: Pyodide from npm, wheels from pip, and this edutensor as a wheel.

Pyodide's lock file is replaced by one that lists only these, so it contacts no other host.
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from edutensor.course.starters import starters

PYODIDE = "pyodide@314.0.8"
_TARGET = ["--platform", "pyemscripten_2026_0_wasm32", "--python-version", "3.14"]
_FILES = (
    "pyodide.mjs",
    "pyodide.asm.mjs",
    "pyodide.asm.wasm",
    "python_stdlib.zip",
    "pyodide-lock.json",
)


def plugins() -> list[str]:
    """The devices of a tab. WebGPU's is a package of its own, which may not be installed."""
    return [name for name in ("cpu", "meta", "sim", "webgpu") if find_spec(f"edutensor_{name}")]


def call(what: str, command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(f"{what} failed:\n{(done.stdout + done.stderr)[-2000:]}")


def assemble(folder: Path, scratch: Path) -> list[str]:
    """Fill a folder, and give the names of its packages."""
    if not (npm := shutil.which("npm")):
        raise FileNotFoundError("building the site needs npm, which comes with Node.js.")
    folder.mkdir(parents=True)
    call(f"Fetching {PYODIDE} with npm", [npm, "pack", PYODIDE], scratch)
    with tarfile.open(*scratch.glob("pyodide-*.tgz")) as archive:  # type: ignore[call-overload]
        for name in _FILES:
            (folder / name).write_bytes(archive.extractfile(f"package/{name}").read())
    wheels = [
        "--no-deps",
        "--only-binary",
        ":all:",
        "-r",
        str(Path(__file__).with_name("wheels.txt")),
    ]
    call(
        "Fetching wheels with pip",
        [sys.executable, "-m", "pip", "download", *_TARGET, *wheels],
        folder,
    )
    ours = _pack_edutensor(folder)
    # Its version stays the same between builds, and a browser must not take it from its cache.
    ours.rename(folder / ours.name.replace("-py3-", f"-0{digest(ours.read_bytes())}-py3-"))
    lock = json.loads((folder / "pyodide-lock.json").read_bytes())
    lock["packages"] = {entry["name"]: entry for entry in map(_entry, sorted(folder.glob("*.whl")))}
    (folder / "pyodide-lock.json").write_text(json.dumps(lock), "utf-8")
    return list(lock["packages"])


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _entry(wheel: Path) -> dict[str, object]:
    name, release, *_ = wheel.name.split("-")
    return {
        "name": name.replace("_", "-"),
        "version": release,
        "file_name": wheel.name,
        "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
        "install_dir": "site",
        "package_type": "package",
        "imports": [],
        "depends": [],
    }


def _pack_edutensor(folder: Path) -> Path:
    """Make a wheel from the installed files, as there may be no source tree to build from."""
    name, cut = f"edutensor-{version('edutensor')}", starters()
    target = folder / f"{name}-py3-none-any.whl"
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as wheel:
        for package in ("edutensor", *(f"edutensor_{x}" for x in plugins())):
            root = Path(getattr(find_spec(package), "origin", "")).parent
            for path in sorted(root.rglob("*")):
                # A lesson's source holds its solutions, and nothing in a tab reads it.
                is_left_out = path.match("*.pyc") or path.match("course/*.md")
                name_in_wheel = path.relative_to(root.parent)
                if path in cut:
                    wheel.writestr(name_in_wheel.as_posix(), cut[path])
                elif path.is_file() and not is_left_out and "exercises" not in name_in_wheel.parts:
                    wheel.writestr(name_in_wheel.as_posix(), path.read_bytes())
        metadata = f"Metadata-Version: 2.1\nName: edutensor\nVersion: {version('edutensor')}\n"
        wheel.writestr(f"{name}.dist-info/METADATA", metadata)
        points = "".join(f"{x} = edutensor_{x}:plugin\n" for x in plugins())
        wheel.writestr(f"{name}.dist-info/entry_points.txt", f"[edutensor.devices]\n{points}")
    return target
