"""The committed notebooks are their sources' solutions, run; and the student copies run too."""

import copy
import json
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from edutensor.course.sources import lessons
from tests.course.cells import ask_for_devices, each_lesson

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
REFRESH = "out of date: run `python tools/scripts/refresh_notebooks.py`"


def committed(lesson):
    return json.loads((NOTEBOOKS / lesson.filename).read_text("utf-8"))


@each_lesson
def test_the_committed_notebook_matches_its_source(lesson):
    notebook = committed(lesson)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            # nbval compares nothing in a cell that has no execution count.
            assert cell["execution_count"], REFRESH
            cell.update(execution_count=None, outputs=[])
    assert notebook == lesson.notebook(solutions=True), REFRESH


@each_lesson
def test_the_committed_notebook_is_small_with_pictures_and_no_widgets(lesson):
    text = (NOTEBOOKS / lesson.filename).read_text("utf-8")
    assert len(text) < 500_000
    assert '"image/png"' in text
    assert "vnd.jupyter.widget" not in text


@each_lesson
def test_a_cell_whose_output_is_ignored_asserts_its_result(lesson):
    for cell in lesson.cells():
        if "varies" in cell.words:
            code = cell.text(solutions=True)
            assert "assert" in code or "check(" in code, code


def test_a_wrong_gradient_makes_nbval_fail(tmp_path):
    notebook = nbformat.read(NOTEBOOKS / lessons()[0].filename, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    forward = next(cell for cell in code if "viz.graph(forward)" in cell.source)
    backward = next(cell for cell in code if "viz.graph(rec)" in cell.source)
    fault = "import edutensor.ops.arithmetic as ops\nops.MUL.rules[0] = lambda grad, b: grad / b"
    notebook.cells = [nbformat.v4.new_code_cell(fault), code[0], forward, backward]
    nbformat.write(notebook, tmp_path / "faulty.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "faulty.ipynb"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert "1 failed, 3 passed" in result.stdout, result.stdout
    assert "w.grad = 3.33" in result.stdout


@pytest.mark.parametrize("lesson", lessons()[:6], ids=lambda lesson: lesson.name)
def test_the_example_in_pytorchs_terms_runs_in_pytorch(lesson):
    pytest.importorskip("torch")
    text = lesson.path.read_text("utf-8")
    (example,) = re.findall(r"^```py\n(import torch\n.*?)^```$", text, re.MULTILINE | re.DOTALL)
    exec(example, {"__name__": "__main__"})


@pytest.mark.slow
@each_lesson
def test_the_student_copy_reaches_the_end_with_every_cell_run_twice(lesson, tmp_path, request):
    ask_for_devices(lesson, request)
    notebook = nbformat.reads(json.dumps(lesson.notebook(solutions=False)), as_version=4)
    nbformat.validate(notebook)
    notebook.cells = [copy.deepcopy(cell) for cell in notebook.cells for _ in range(2)]
    NotebookClient(notebook).execute(cwd=tmp_path)
    for cell in notebook.cells:
        if "exercise" in cell.metadata.get("tags", []):
            said = "".join(output.get("text", "") for output in cell.outputs)
            assert "✓" not in said, f"{cell.source}\n{said}"
            assert "✗" in said or "○" in said, f"{cell.source}\n{said}"
