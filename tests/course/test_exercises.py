"""Every check accepts each right answer, and rejects the blank and each stated wrong answer."""

import importlib
import re

import pytest

from tests.course.cells import Notebook, ask_for_devices, each_lesson, with_answers


def complaints(verdicts):
    return " ".join(filter(None, verdicts.values()))


@each_lesson
@pytest.mark.filterwarnings("ignore:.*is not a leaf")
def test_checks_accept_solutions_and_name_the_misconception_of_wrong_answers(lesson, request):
    ask_for_devices(lesson, request)
    notebook, used, faults = Notebook(), set(), []
    for cell in lesson.cells():
        if "exercise" in cell.words:
            blank = cell.text(solutions=False)
            refusals = notebook.run(blank)
            assert refusals and all(refusals.values()), f"a check accepts the blank:\n{blank}"
        for hole in cell.holes:
            if len(cell.holes) > 1:
                partly = with_answers(cell, {hole: hole.blank})
                assert complaints(notebook.run(partly)), f"a hole is not checked:\n{partly}"
            for words, code in hole.wrong:
                said = complaints(notebook.run(with_answers(cell, {hole: code})))
                wanted, *unwanted = words.split(", never: ")
                if wanted not in said or any(each in said for each in unwanted):
                    faults.append(f"{words}\n{code}was told: {said or 'right'}")
            for code in hole.also_right:
                if said := complaints(notebook.run(with_answers(cell, {hole: code}))):
                    faults.append(f"the right answer\n{code}was told: {said}")
        if {"exercise", "setup"} & set(cell.words):
            verdicts = notebook.run(cell.text(solutions=True))
            assert not complaints(verdicts)
            used |= set(verdicts)
    assert not faults, "\n\n".join(faults)
    checks = importlib.import_module(f"edutensor.course.lesson{lesson.number:02}")
    public = [getattr(checks, name) for name in checks.__all__]
    assert used == {each for each in public if hasattr(each, "__wrapped__") or each in used}


def is_prediction(cell):
    return "exercise" in cell.words and "..." in cell.holes[0].blank


def is_in_a_function(cell):
    return cell.holes and re.search(r"^ *def ", cell.parts[0], re.MULTILINE)


@each_lesson
def test_a_wild_guess_gets_the_expected_and_the_actual_and_no_error_of_pythons(lesson):
    notebook = Notebook()
    for cell in lesson.cells():
        if "setup" in cell.words:
            notebook.run(cell.text(solutions=True))
        for guess in ("987", "'seven'", "None", "[[]]") if is_prediction(cell) else ():
            (hole,) = cell.holes
            code = with_answers(cell, {hole: hole.blank.replace("...", guess)})
            said = complaints(notebook.run(code))
            assert "Error" not in said
            assert guess in said or re.match("Answer with|Write a dtype|The test passes", said)


@each_lesson
def test_a_function_that_raises_or_returns_nothing_is_told_so_and_stops_no_cell(lesson):
    notebook, cells = Notebook(), [cell for cell in lesson.cells() if cell.kind == "code"]
    affected = run_with_a_slip(notebook, cells, "raise ValueError('a slip')")
    run_with_a_slip(notebook, affected, "return None")


def run_with_a_slip(notebook, cells, slip):
    """Returns the cells that hold the slip, or use anything that comes of it."""
    affected, names = [], set()
    for cell in cells:
        if is_in_a_function(cell):
            indents = {hole: re.match(" *", hole.blank)[0] for hole in cell.holes}
            code = with_answers(cell, {hole: f"{x}{slip}\n" for hole, x in indents.items()})
            said = complaints(notebook.run(code))
            assert said and "NoneType" not in said, code
            is_named = f"line `{slip}` raised ValueError" in said or "Finish exercise" in said
            assert slip == "return None" or is_named, code
        else:
            notebook.run(cell.text(solutions=True))
        if is_in_a_function(cell) or names & notebook.found:
            affected.append(cell)
            names |= notebook.set
    return affected


@each_lesson
def test_each_exercise_has_a_wrong_answer_to_try(lesson):
    exercises = [cell for cell in lesson.cells() if cell.holes]
    assert exercises
    for cell in exercises:
        assert any(hole.wrong for hole in cell.holes), cell.text(solutions=True)


@each_lesson
def test_no_solution_leaks_into_the_student_copy(lesson):
    cells = lesson.notebook(solutions=False)["cells"]
    assert not any(cell.get("outputs") for cell in cells)
    text = "\n".join("".join(cell["source"]) for cell in cells)
    assert "# -- " not in text
    for hole in (hole for cell in lesson.cells() for hole in cell.holes):
        assert hole.solution.strip() not in text
        lines = {line.strip() for line in hole.solution.splitlines()}
        assert not [
            line for line in lines if len(line) >= 12 and line in text and line not in hole.blank
        ]
