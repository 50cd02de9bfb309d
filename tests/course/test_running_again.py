"""A student who scrolls back and runs a cell again sees what the text around it describes."""

import re
from collections import Counter

import pytest

from edutensor.course.sources import lessons
from tests.course.cells import Notebook, cell_with, notebook_of


def steady(output):
    """Less what may rightly differ: the numbers of cells, and of versions and serials."""
    return re.sub(r"<cell \d+>|cell \d+|0x[0-9a-f]+", "", output)


def marked(lesson):
    """Three lessons train a network or size a giant one, and take far longer than the others."""
    marks = [pytest.mark.slow] if lesson.number in (7, 9, 12) else []
    return pytest.param(lesson, id=lesson.name, marks=marks)


@pytest.mark.parametrize("lesson", [marked(lesson) for lesson in lessons()])
def test_any_cell_can_be_run_again_after_any_other(lesson):
    cells = [cell for cell in lesson.cells() if cell.kind == "code"]
    notebook, outputs, setters, borrowed = Notebook(), [], Counter(), set()
    for cell in cells:
        notebook.run(cell.text(solutions=True))
        assert not re.search("Nothing to show|Traceback", notebook.output)
        outputs.append(steady(notebook.output))
        setters.update(notebook.set)
        borrowed |= notebook.found
    # What one cell takes from another must mean one thing, whichever cells have run since.
    assert [name for name in sorted(borrowed) if setters[name] > 1] == []

    for cell, output in reversed(list(zip(cells, outputs, strict=True))):
        code = cell.text(solutions=True)
        assert not any(notebook.run(code).values()), code
        assert "varies" in cell.words or steady(notebook.output) == output, code


def test_the_gradients_of_lesson_one_stay_30_and_10_after_its_debugging_cell():
    notebook = notebook_of(1)
    for text in ("viz.graph(forward)", "buggy_step", "\nviz.graph(rec)"):
        notebook.run(cell_with(text, 1))
    assert (notebook["w"].grad.item(), notebook["b"].grad.item()) == (30, 10)


def test_the_fragmentation_cell_can_be_edited_as_its_text_asks():
    code = cell_with("def fragment", 9)
    notebook = notebook_of(9)
    code = code.replace("viz.memory(", "(").replace(".at(-2)", "")  # the recording, not its view
    for deleted, fits in ((2, False), (1, True), (2, False)):
        notebook.run(code.replace("tensors[2]", f"tensors[{deleted}]"))
        assert ("fragmented" not in notebook.output) == fits
        held = [e.allocated for e in notebook.value.events if e.device == "tiny:0" and e.storage]
        assert held[-1] in (2048, 4096) and max(held) == 4096
