"""A notebook with views in it passes nbval's strict mode, until one of its numbers is wrong."""

import subprocess
import sys

import nbformat
import pytest

pytestmark = pytest.mark.slow

CELLS = [
    "import edutensor as et\nfrom edutensor import viz",
    "%%edutensor rec\nx = et.tensor(3.0, requires_grad=True)\n(x * x).backward()",
    "viz.graph(rec).at(1)",
    "def moved(x):\n    return x.to('sim:0')",
    "with et.record() as two_cells:\n    moved(x).cpu()\nviz.conversions(two_cells)",
    "progress = viz.training()\nfor loss in (3, 2, 1):\n    progress.add(loss)\nprogress",
]


def test_the_outputs_of_views_are_the_same_on_every_run(tmp_path):
    from nbclient import NotebookClient  # It comes with JupyterLab, which quick tests do without.

    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    NotebookClient(notebook, kernel_name="python3").execute()
    forms = set(notebook.cells[2].outputs[0].data)
    assert forms == {"text/plain", "text/html"}

    def nbval(text):
        (tmp_path / "views.ipynb").write_text(text, encoding="utf-8")
        command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "views.ipynb"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    text = nbformat.writes(notebook)
    assert "6 passed" in nbval(text)
    assert "1 failed, 5 passed" in nbval(text.replace("x.grad = 6", "x.grad = 7"))
