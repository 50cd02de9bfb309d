"""The committed notebooks are their sources' solutions, run; and the student copies run too."""

import copy
import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.course.test_exercises import each_lesson

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
REFRESH = "out of date: run `python scripts/refresh_notebooks.py`"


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


@pytest.mark.slow
@each_lesson
@pytest.mark.parametrize("solutions", [False, True], ids=["student", "staff"])
def test_run_all_reaches_the_end_with_every_cell_run_twice(lesson, solutions, tmp_path):
    notebook = nbformat.reads(json.dumps(lesson.notebook(solutions=solutions)), as_version=4)
    nbformat.validate(notebook)
    notebook.cells = [copy.deepcopy(cell) for cell in notebook.cells for _ in range(2)]
    NotebookClient(notebook).execute(cwd=tmp_path)
    for cell in notebook.cells:
        if "exercise" in cell.metadata.get("tags", []):
            said = "".join(output.get("text", "") for output in cell.outputs)
            assert ("✓" in said) == solutions, f"{cell.source}\n{said}"
            assert ("✗" in said or "○" in said) != solutions, f"{cell.source}\n{said}"
