"""Lesson 11 ends with a package of the student's own code."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.course.cells import cell_with, notebook_of

PACKAGE = Path("edutensor-slate")
OWN_ANSWER = """
from functools import partial

SUMS = {"sum": np.sum, "max": np.max, "min": np.min, "argmax": np.argmax, "argmin": np.argmin}


def along_rows(op):
    return partial(SUMS[op], axis=-1)


@np.errstate(all="ignore")
def reduce(op, out, x):
    store(out, along_rows(op)(load(x).reshape(*out.shape, -1)))
"""


@pytest.fixture
def notebook():
    notebook = notebook_of(11)
    notebook.run(OWN_ANSWER)
    notebook.run(cell_with("def make_backend", 11).replace("My own device", "Ada's slate"))
    for text in ("report = check_device", "%%writefile", "write_files"):
        notebook.run(cell_with(text, 11))
    return notebook


def test_a_fresh_python_finds_the_students_device_with_their_own_functions(notebook):
    notebook.run(cell_with("def install", 11))
    asking = "print(x.grad, x.device.backend.description.name)"
    notebook.run(cell_with("PROGRAM =", 11).replace("print(x.grad)", asking))
    assert "tensor([2., 4., 6.], device='slate:0') Ada's slate" in notebook.output


def test_running_the_cell_again_updates_the_package_but_loses_no_edit(notebook, capsys):
    module = PACKAGE / "edutensor_slate.py"
    notebook.run(cell_with("def reduce", 11))
    notebook.run(cell_with("write_files", 11))
    assert "along_rows" not in module.read_text("utf-8")

    module.write_text(mine := module.read_text("utf-8") + "# a note\n", "utf-8")
    notebook.run(cell_with("write_files", 11))
    assert module.read_text("utf-8") == mine
    assert "Nothing was written" in capsys.readouterr().err


@pytest.mark.slow
def test_pip_installs_the_package_and_its_device_passes_the_whole_kit(notebook):
    pip = [sys.executable, "-m", "pip", "install", "--target", "site", f"./{PACKAGE}"]
    subprocess.run(pip, check=True)
    check = [Path(sys.executable).with_name("edutensor"), "check", "slate"]
    subprocess.run(check, env=os.environ | {"PYTHONPATH": "site"}, check=True)
