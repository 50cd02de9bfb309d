"""The packages work outside the checkout, in fresh environments, however they are installed."""

import json
import os
import re
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from edutensor.course.starters import starters

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SEPARATE = ("opencl", "webgpu")  # the plugins that are packages of their own


def run(*command, cwd):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "EDUTENSOR"))}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """`build` makes an sdist first, and the wheel from that."""
    folder = tmp_path_factory.mktemp("dist")
    for project in (ROOT, *(ROOT / "plugins" / name for name in SEPARATE)):
        run(sys.executable, "-m", "build", "--outdir", folder, project, cwd=folder)
    names = "edutensor", *(f"edutensor_{name}" for name in SEPARATE)
    return [next(folder.glob(f"{name}-*.whl")) for name in names]


def test_the_wheels_are_typed_and_require_no_sibling(wheels):
    marked, required = set(), set()
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            marked |= {n.split("/")[0] for n in archive.namelist() if n.endswith("/py.typed")}
            metadata = archive.read(next(n for n in archive.namelist() if n.endswith("METADATA")))
            required |= set(re.findall(r"^Requires-Dist: ([\w-]+)", metadata.decode(), re.M))
    plugins = "cpu", "meta", "sim", "nbval", *SEPARATE
    assert marked == {"edutensor", *(f"edutensor_{x}" for x in plugins)}
    assert {name for name in required if name.startswith("edutensor")} == set()
    assert "numpy" in required


def test_the_wheel_has_the_projects_starters_and_no_solution(wheels):
    with zipfile.ZipFile(wheels[0]) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    cut = {path.relative_to(ROOT).as_posix(): text.encode() for path, text in starters().items()}
    assert len(cut) == 31
    assert {name: data for name, data in files.items() if "/exercises/" in name} == cut


def test_pip_builds_the_same_wheels_from_a_git_address(wheels, tmp_path):
    """This reads the last commit, so commit a new file before you run it."""

    def files(wheel):
        with zipfile.ZipFile(wheel) as archive:
            return sorted(archive.namelist())

    address = f"git+{ROOT.as_uri()}"
    addresses = address, *(f"{address}#subdirectory=plugins/{name}" for name in SEPARATE)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", *addresses, cwd=tmp_path)
    assert [files(tmp_path / wheel.name) for wheel in wheels] == list(map(files, wheels))


def test_demo_doctor_and_lessons_run_without_the_plugins_and_with_them(wheels, tmp_path):
    core, *plugins = wheels
    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")

    def call(program, *arguments):
        return run(scripts / program, *arguments, cwd=tmp_path)

    devices = ["cpu", "sim:0", "sim:1"]
    for packages in ([core, "nbclient", "ipykernel"], plugins):
        call("pip", "install", "--quiet", "--no-compile", *packages)
        accuracies = dict(re.findall(r"^(\S+) +([\d.]+)%", call("edutensor", "demo"), re.M))
        assert set(devices) <= set(accuracies)
        assert all((f"{name}:0" in accuracies) == (f"{name}:0" in devices) for name in SEPARATE)
        assert min(map(float, accuracies.values())) >= 95
        if "webgpu:0" in devices:
            assert abs(float(accuracies["webgpu:0"]) - float(accuracies["cpu"])) < 0.6
        (tmp_path / "edutensor-demo.html").unlink()
        report = json.dumps(json.loads(call("edutensor", "doctor", "--json")))
        assert [device for device in devices if f'"{device}"' not in report] == []
        call("edutensor", "lessons", "lessons")
        lessons = sorted((tmp_path / "lessons").glob("*.ipynb"))
        assert len(lessons) == 13
        call("jupyter-execute", lessons[0], lessons[9])  # the two that use OpenCL if it is there
        devices += [f"{name}:0" for name in SEPARATE]
    call("edutensor", "projects", "projects")
    for path, text in starters().items():
        assert (tmp_path / "projects" / path.parts[-3] / path.name).read_text("utf-8") == text
