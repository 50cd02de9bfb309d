import importlib
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from xml.etree import ElementTree

import pytest

from edutensor.cli import main
from edutensor.testing import check_device

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_entry_point_leads_to_a_simulated_device_that_passes_the_kit(tmp_path, monkeypatch):
    assert main(["new-device", "Slide-Rule"]) == 0
    folder = tmp_path / "edutensor-Slide-Rule"
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    module, name = project["entry-points"]["edutensor.devices"]["slide-rule"].split(":")
    monkeypatch.syspath_prepend(folder)
    [backend] = getattr(importlib.import_module(module), name).backends()
    assert backend.description.kind == "simulated"
    check_device(backend, quick=True).assert_passed()


@pytest.mark.parametrize("there", ["a folder with work", "an empty folder", "a file"])
def test_nothing_is_ever_overwritten(there, tmp_path, capsys):
    target = tmp_path / "edutensor-abacus"
    if there != "a file":
        target.mkdir()
        target /= "README.md"
    if there != "an empty folder":
        target.write_text("mine")
    before = list(tmp_path.rglob("*"))
    assert main(["new-device", "abacus"]) == 2
    assert "edutensor-abacus exists already" in capsys.readouterr().err
    assert list(tmp_path.rglob("*")) == before
    assert all(path.read_text() == "mine" for path in before if path.is_file())


@pytest.mark.parametrize(
    "name", ["cpu", "SIM", "gpu", "", "1st", "a b", "../up", "a:0", "a-", 'a"']
)
def test_a_name_that_could_not_work_is_refused(name, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["new-device", name])
    assert "Choose another" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_new_device_works_after_pip_install_in_a_fresh_environment(tmp_path):
    venv.create("env", with_pip=True)
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "EDUTENSOR"))}

    def run(program, *arguments):
        command = [scripts / program, *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("pip", "install", "--quiet", "--no-compile", REPOSITORY, "pytest")
    run("edutensor", "new-device", "abacus")
    run("pip", "install", "--quiet", "./edutensor-abacus")

    rows = [line.split()[:6] for line in run("edutensor", "doctor").splitlines()]
    assert ["abacus", "edutensor-abacus", "0.1.0", "ok", "abacus:0", "simulated"] in rows
    assert "abacus:0 passed" in run("edutensor", "check", "abacus")
    assert "1 passed" in run("pytest", "edutensor-abacus")
    readme = Path("edutensor-abacus", "README.md").read_text()
    assert "[2., 4., 6.]" in run("python", "-c", readme.split("```python")[1].split("```")[0])
    Path("train.py").write_text((Path(__file__).parent / "train_on_abacus.py").read_text())
    accuracy, *lanes = run("python", "train.py").split()
    assert float(accuracy) >= 0.95
    assert lanes == ["cpu", "abacus:0"]
    assert "abacus:0" in ElementTree.parse("step.svg").getroot().itertext()


def test_the_printed_command_installs_into_this_python(capsys):
    assert main(["new-device", "abacus"]) == 0
    command = capsys.readouterr().out.splitlines()[-2]
    assert sys.executable in command and command.endswith(" -m pip install -e ./edutensor-abacus")
