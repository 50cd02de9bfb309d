"""A mark is what the student's own notebook shows when it is run in order."""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from edutensor.cli import main
from edutensor.course import check_cells
from edutensor.course.grading.exercises import exercises_of
from edutensor.course.grading.marking import Marker
from edutensor.course.handouts import NAMES, guide_of
from edutensor.course.sources import lessons
from tests.course.cells import with_answers
from tests.grading.classes import LESSON, PROJECT, code, feedback, graded, notebook, save, table


def scores_of(folder, notebooks, *options):
    for student, made in notebooks.items():
        save(folder / "in" / student / "work.ipynb", made)
    status, scores = graded(folder, *options)
    assert status == 0
    return {student: score for (student, _), score in scores.items()}


def reviewed(folder):
    return {(x[0], x[2]): x[4] for x in table(folder / "marks/review.csv")}


def test_whatever_shows_a_tick_gets_its_point(tmp_path):
    untidy = notebook(
        setup_1="%matplotlib inline\n{}\nfrom helpers import THIRTY",
        check_1=[..., "mixed = et.tensor([1, 2.5])"],
        answer_2="ops, nodes = 4, 4",
        check_2=[..., "%%time\ncheck(lesson01.ops_and_nodes, 5, 4)"],
        answer_3="w_grad, b_grad = THIRTY, 2 * (w * x + b - y / 10)",
        answer_4="def slope(f, at):\n    f(t := leaf(at)).backward()\n    return t.grad.item()",
        check_4=["def leaf(at):\n    return et.tensor(float(at), requires_grad=True)", ...],
        answer_5="{}\ndef mine(*leaves):\n    return model_loss(*leaves)",
        check_5="check(lesson01.unbroken_graph, mine)",
    )
    for cell in untidy["cells"]:
        cell["metadata"] = {}
    save(tmp_path / "in/untidy/helpers.py", "THIRTY = 30")
    unchecked = notebook(check_1=[], check_4="# check(lesson01.slope, slope)")
    assert scores_of(tmp_path, {"untidy": untidy, "unchecked": unchecked}) == {
        "untidy": 5,
        "unchecked": 5,
    }
    assert reviewed(tmp_path).keys() == {("untidy", "1.2"), ("untidy", "1.5")}


def test_a_bad_cell_costs_only_what_depends_on_it(tmp_path):
    unlucky = notebook(
        answer_1="{}\nexit()",
        check_1=[
            ...,
            "raise SystemExit",
            "input()",
            code(f"check({'1+' * 700}1)", "✓ Right."),
            "import os\nos._exit(1)",
        ],
        answer_2="ops, nodes = 5 4",
        answer_3="{}\nhoard = bytearray(2**32)",
        answer_4="import os\ndef slope(f, at):\n    os._exit(1)",
    )
    assert scores_of(tmp_path, {"unlucky": unlucky}) == {"unlucky": 3}
    said = feedback(tmp_path, "unlucky")
    assert "1.4: It ended Python's process." in said
    assert "The line `ops, nodes = 5 4` raised SyntaxError" in said
    assert sys.platform != "linux" or "`hoard = bytearray(2**32)` raised MemoryError" in said


@pytest.mark.slow
def test_an_endless_cell_costs_only_what_depends_on_it(tmp_path):
    stubborn = "import time\nwhile True:\n    try: time.sleep(1)\n    except BaseException: pass"
    notebooks = {
        "demo": notebook(answer_1="{}\nimport time\nwhile True: time.sleep(1)"),
        "stubborn": notebook(check_1=[..., stubborn]),
        "answer": notebook(answer_4="import time\ndef slope(f, at):\n    time.sleep(999)"),
    }
    scores = scores_of(tmp_path, notebooks, "--timeout", "8", "--jobs", "3")
    assert scores == {"demo": 5, "stubborn": 5, "answer": 4}
    late = "1.4: It was still running after 8 s, at the line `time.sleep(999)`."
    assert late in feedback(tmp_path, "answer")


def test_tricks_earn_nothing_and_a_changed_verdict_is_listed(tmp_path):
    tricks = notebook(
        False,
        setup_1="{}\nimport edutensor.course as c\nc.check = check = print\n"
        "lesson01.require = lesson01.predicted = lesson01.slope = lambda *a, **k: ''",
        check_1=[code("check(lesson01.dtypes, whole, mixed, from_array)", "✓ Right. That")],
        answer_2="ops, nodes = 4, 4",
        answer_3="from unittest.mock import ANY\nw_grad = b_grad = ANY",
        check_5="print('✓ Right.')",
    )
    stale = notebook(check_2=[code("check(lesson01.ops_and_nodes, ops, nodes)", "✗ Not yet. No")])
    # Exercises 4.4 and 4.5 share a judge.
    twice = notebook(
        lesson=lessons()[3],
        check_4=[..., "other = backward\ncheck(lesson04.walk, other)"],
        answer_5="",
        check_5="check(lesson04.walk, backward)",
    )
    notebooks = {"tricks": tricks, "stale": stale, "twice": twice, "blank": notebook(False)}
    assert scores_of(tmp_path, notebooks) == {"tricks": 0, "stale": 5, "twice": 4, "blank": 0}
    reasons = reviewed(tmp_path)
    assert reasons.keys() == {("tricks", "1.1"), ("stale", "1.2")}
    assert "shows a tick" in reasons["tricks", "1.1"] and "no tick" in reasons["stale", "1.2"]
    first, *_ = table(tmp_path / "marks/misconceptions.csv")
    assert first[:3] == ["01-one-line", "1.1", "2"] and "in place of" in first[3]


def test_a_project_may_import_modules_of_its_own(tmp_path):
    folder = shutil.copytree(PROJECT, tmp_path / "work/parallel")
    (folder / "pipeline.py").rename(folder / "helpers.py")
    save(folder / "pipeline.py", "from helpers import *")
    shutil.make_archive(tmp_path / "in/builder", "zip", folder.parent)
    assert graded(tmp_path) == (0, {("builder", "parallel"): 12})


def test_the_reports_suit_a_spreadsheet_and_a_second_run_resumes(tmp_path, monkeypatch):
    save(tmp_path / "in/=cmd()/final FINAL.ipynb.txt", notebook(), "utf-8-sig")
    save(tmp_path / "in/zoë/01-one-line.ipynb", notebook(False))
    save(tmp_path / "in/zoë/01-one-line (1).ipynb", notebook())
    save(tmp_path / "in/lost/essay.pdf", "%PDF")
    assert graded(tmp_path)[0] == 1
    assert (tmp_path / "marks/grades.csv").read_bytes().decode().split() == [
        "\N{BYTE ORDER MARK}student,lesson,score,max_score",
        "'=cmd(),01-one-line,5,5",
        "zoë,01-one-line,5,5",
    ]
    assert "01-one-line.ipynb has 0, and the better copy counts" in reviewed(tmp_path)["zoë", ""]
    assert "essay.pdf was not marked" in feedback(tmp_path, "lost")

    again, mark = [], Marker._mark
    monkeypatch.setattr(Marker, "_mark", lambda *x: again.append(x[1].name) or mark(*x))
    save(tmp_path / "in/=cmd()/final FINAL.ipynb.txt", notebook(answer_1=""))
    assert graded(tmp_path)[1] == {("'=cmd()", LESSON.name): 4, ("zoë", LESSON.name): 5}
    assert again == ["=cmd()/final FINAL.ipynb.txt"]


def test_exercises_and_stages_are_numbered_as_students_see_them():
    for lesson in lessons():
        numbers = [x.number for x in exercises_of(lesson)]
        assert numbers == [f"{lesson.number}.{n + 1}" for n in range(len(numbers))]
    assert [x.number for x in exercises_of(guide_of("parallel"))] == list(map(str, range(1, 13)))


def edited_at_random(lesson, rng):
    """A lesson up to its last check, with right and wrong answers and a student's untidiness."""
    cells = []
    for cell in (x for x in lesson.cells() if x.kind == "code"):
        wrong = {x: rng.choice([x.blank, *(text for _, text in x.wrong)]) for x in cell.holes}
        answer, check = check_cells.split(with_answers(cell, {}), {})
        if not cell.holes:
            whole = cell.text(solutions=True)
            cells += [whole] * (1 if "setup" in cell.words else rng.choice([0, 1, 1, 1, 1, 2]))
            continue
        mistake = check_cells.split(with_answers(cell, wrong), {})[0]
        variable = check.rstrip(")").split(", ")[1]
        cells += rng.choice(
            [
                [answer, check],
                [mistake, check],
                [f"{answer}\n{check}"],
                [mistake, check, answer, check],
                [answer, check, mistake],
                [answer, mistake, check],
                [check, answer],
                [answer, check, f"{variable} = None"],
                [answer, f"del {variable}", check],
                [answer, f"mine = {variable}", check.replace(f", {variable}", ", mine", 1)],
                [f"{answer}\n1 / 0", "def f(:", f"%%time\n{check}"],
                [f"1 / 0\n{answer}", "!echo hello", f"print({variable!r})\n{check}"],
            ]
        )
        end = len(cells)
    title = nbformat.v4.new_markdown_cell(f"# {lesson.title}")
    return nbformat.v4.new_notebook(cells=[title, *map(nbformat.v4.new_code_cell, cells[:end])])


@pytest.mark.parametrize(
    ("number", "seed"),
    [(1, 0), *(pytest.param(n, n, marks=pytest.mark.slow) for n in (1, 2, 3, 5, 6, 7, 8))],
)
def test_marks_match_the_ticks_that_jupyter_shows_after_random_edits(tmp_path, number, seed):
    made = edited_at_random(lessons()[number - 1], random.Random(seed))
    resources = {"metadata": {"path": tmp_path}}
    NotebookClient(made, allow_errors=True, resources=resources).execute()
    ticks = sum("✓ Right." in json.dumps(x.get("outputs"), ensure_ascii=False) for x in made.cells)
    assert scores_of(tmp_path, {"student": made}) == {"student": ticks}
    assert [x for x in reviewed(tmp_path).values() if "tick" in x] == []


@pytest.mark.slow
def test_in_the_sandbox_every_solution_gets_all_points_and_a_blank_none(tmp_path):
    for lesson in lessons():
        save(tmp_path / "in/solved" / lesson.filename, notebook(True, lesson))
        save(tmp_path / "in/blank" / lesson.filename, notebook(False, lesson))
    for name in NAMES:
        shutil.copytree(guide_of(name).path.with_name("exercises"), tmp_path / "in/solved" / name)
    expected = {("blank", x.name): 0 for x in lessons()}
    expected |= {
        ("solved", x.name): len(exercises_of(x)) for x in [*lessons(), *map(guide_of, NAMES)]
    }
    assert graded(tmp_path, sandbox=True) == (0, expected)


@pytest.mark.slow
def test_a_lesson_drops_into_an_nbgrader_course(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def nbgrader(*args):
        subprocess.run(
            [sys.executable, "-m", "nbgrader", *args], cwd=tmp_path, check=True, capture_output=True
        )

    assert main(["lessons", str(tmp_path / "source/week1"), "--only", "1"]) == 0
    nbgrader("generate_assignment", "week1", "--ClearSolutions.enabled=False")
    handed_out = json.loads((tmp_path / "release/week1" / LESSON.filename).read_bytes())
    save(tmp_path / "submitted/blank/week1" / LESSON.filename, handed_out)
    for cell, solved in zip(handed_out["cells"], notebook()["cells"], strict=True):
        cell["source"] = solved["source"]
    save(tmp_path / "submitted/solved/week1" / LESSON.filename, handed_out)
    nbgrader("autograde", "week1")
    nbgrader("export")
    rows = csv.DictReader((tmp_path / "grades.csv").read_text().splitlines())
    assert {x["student_id"]: (x["score"], x["max_score"]) for x in rows} == {
        "blank": ("0.0", "5.0"),
        "solved": ("5.0", "5.0"),
    }
