"""The notebooks that a release handed out run on this version, and their checks still judge."""

import pytest

from tests.course.cells import Notebook, released


@pytest.mark.parametrize("name", released("0.1.0"))
@pytest.mark.parametrize("is_solved", [False, True], ids=["student", "staff"])
def test_a_notebook_of_the_first_release_runs_with_its_checks(name, is_solved, request):
    if name.startswith("10"):
        request.getfixturevalue("opencl")
    notebook = Notebook()
    for cell in released("0.1.0")[name]:
        if isinstance(cell, str):
            notebook.run(cell)
            assert "Traceback" not in notebook.output, cell  # lesson 11 starts another Python
        else:
            (refusal,) = notebook.run(cell[is_solved]).values()
            assert (refusal is None) == is_solved, f"{cell[is_solved]}\n{refusal}"
