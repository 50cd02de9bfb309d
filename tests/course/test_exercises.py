"""Every check accepts each right answer, and rejects the blank and each stated wrong answer."""

import dataclasses
import importlib
import itertools
import linecache

import pytest

from edutensor.course.sources import lessons

each_lesson = pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.path.stem)
_cell_numbers = itertools.count()


def ask_for_devices(lesson, request):
    """Kernels in OpenCL C cannot be judged without a driver."""
    if lesson.number == 10:
        request.getfixturevalue("opencl")


def run(code, names):
    """Run a cell, and return what each of its checks said: None, or why it refused."""
    verdicts = {}

    def check(judge, *args, **kwargs):
        try:
            assert isinstance(judge(*args, **kwargs), str), "a check returns its sentence"
            verdicts[judge] = None
        except AssertionError as error:
            verdicts[judge] = str(error)

    # Recordings read the student's lines from here, as they do in a notebook.
    file = f"<cell {next(_cell_numbers)}>"
    linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
    names["check"] = check
    exec(compile(code, file, "exec"), names)
    return verdicts


def with_answer(cell, hole, code):
    parts = [code if part is hole else part for part in cell.parts]
    return dataclasses.replace(cell, parts=parts).text(solutions=True)


@each_lesson
def test_checks_accept_solutions_and_name_the_misconception_of_wrong_answers(lesson, request):
    ask_for_devices(lesson, request)
    names, used = {"__name__": "__main__"}, set()
    for cell in lesson.cells():
        if "exercise" in cell.words:
            blank = cell.text(solutions=False)
            refusals = run(blank, names)
            assert refusals and all(refusals.values()), f"a check accepts the blank:\n{blank}"
            for hole in cell.holes:
                partly = with_answer(cell, hole, hole.blank)
                if len(cell.holes) > 1:
                    assert any(run(partly, names).values()), f"a hole is not checked:\n{partly}"
                for words, code in hole.wrong:
                    said = " ".join(
                        filter(None, run(with_answer(cell, hole, code), names).values())
                    )
                    assert words in said, f"the wrong answer\n{code}\nwas told: {said or 'right'}"
                for code in hole.also_right:
                    verdicts = run(with_answer(cell, hole, code), names)
                    assert not any(verdicts.values()), f"the right answer\n{code}\ngot {verdicts}"
        if {"exercise", "setup"} & set(cell.words):
            verdicts = run(cell.text(solutions=True), names)
            assert not any(verdicts.values()), verdicts
            used |= set(verdicts)
    checks = importlib.import_module(f"edutensor.course.lesson{lesson.number:02}")
    public = [getattr(checks, name) for name in checks.__all__]
    assert used == {each for each in public if hasattr(each, "__wrapped__") or each in used}


@each_lesson
def test_a_lesson_has_three_exercises_or_more_each_with_a_wrong_answer(lesson):
    exercises = [cell for cell in lesson.cells() if cell.holes]
    assert len(exercises) >= 3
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
