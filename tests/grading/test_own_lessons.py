"""The walk-through of docs/own-lessons.md, command by command."""

import re
import shutil

import pytest

from edutensor.cli import main
from tests.course.own import PAGE, SOLUTION, write_own_folder
from tests.grading.classes import feedback, graded, save


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_own_folder(tmp_path)


def test_an_exercise_is_tried_handed_out_with_no_solution_and_marked(mine, tmp_path):
    shutil.copy(mine / "softplus.md", mine / "softplus.md~")
    commands = [x.split() for x in re.findall(r"^edutensor (.*)", PAGE, re.M)]
    *first, marking = ([*x, "--no-sandbox"] if x[0] == "grade" else x for x in commands)
    assert list(map(main, first)) == [0, 0, 0]
    assert "me,softplus,1,1" in (tmp_path / "trial/grades.csv").read_text()
    handout = {x.name: x.read_text("utf-8") for x in (tmp_path / "handout").iterdir()}
    assert handout.keys() == {"softplus.ipynb", "softplus_checks.py"}
    assert SOLUTION not in str(handout)

    blank = "raise NotImplementedError"
    answers = {"a": "return (1 + x.exp()).log()", "b": blank, "c": "return x.logaddexp(0 * x)"}
    for student, answer in answers.items():
        (folder := tmp_path / "submissions" / student).mkdir(parents=True)
        (folder / "mine.ipynb").write_text(
            handout["softplus.ipynb"].replace(blank, answer), "utf-8"
        )
    (tmp_path / "submissions/a/softplus_checks.py").write_text("stable = repr")
    assert main(marking) == 1
    assert 'a/softplus_checks.py,"it differs' in (tmp_path / "marks/unmarked.csv").read_text()
    grades = (tmp_path / "marks/grades.csv").read_text().split()[1:]
    assert grades == ["a,softplus,0,1", "b,softplus,0,1", "c,softplus,1,1"]
    assert "At 500 it overflows" in (tmp_path / "marks/feedback/a.txt").read_text("utf-8")


def test_a_choice_mixes_the_course_with_ones_own(mine, tmp_path, capsys):
    assert main(["lessons", "out", "--from", "mine", "--only", "02", "softplus"]) == 0
    assert sorted(x.stem for x in tmp_path.glob("out/*.ipynb")) == ["02-storage", "softplus"]
    assert main(["lessons", "out", "--only", "14"]) == 2
    assert "there is no lesson 14" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("python exercise", "python"),
        ("# -- end", ""),
        ("```python e", "``` python e"),
        ("# -- ", "# --"),
    ],
)
def test_a_slip_that_would_show_a_solution_hands_nothing_out(mine, tmp_path, capsys, old, new):
    source = mine / "softplus.md"
    source.write_text(source.read_text("utf-8").replace(old, new), "utf-8")
    assert main(["lessons", "out", "--from", "mine"]) == 2
    assert "softplus.md" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_students_get_only_the_files_that_the_lesson_names_or_imports(mine, tmp_path, capsys):
    files = {
        "points.csv": "",
        "curve.png": "",
        "plots.py": "import math, shapes as s\nopen('cases.json')  # as in answers.py",
        "shapes.py": "",
        "cases.json": "",
        "grades.csv": "",
        "answers.py": "",
        "key.npy": "",
        "exam.csv": "",
        "next.md": "# Next\n\nRead `exam.csv`.\n",
    }
    for name, text in files.items():
        (mine / name).write_text(text)
    source = (mine / "softplus.md").read_text("utf-8")
    source = source.replace("-- solution\n", "-- solution\n    import answers; open('key.npy')\n")
    source += "\n![](curve.png) No old-grades.csv, softplus.md or answers. Import answers later.\n"
    source += "\n```python\nfrom plots import draw\n!head points.csv\n```\n"
    (mine / "softplus.md").write_text(source, "utf-8")
    assert main(["lessons", "out", "--from", "mine", "--only", "softplus"]) == 0
    given = "cases.json, curve.png, plots.py, points.csv, shapes.py, softplus_checks.py"
    assert {x.name for x in tmp_path.glob("out/*")} == {"softplus.ipynb", *given.split(", ")}
    said = capsys.readouterr().out
    assert f"Students also get: {given}\nNot handed out: answers.py, exam.csv, grades.csv" in said


def test_a_module_with_a_hole_is_not_handed_out(mine, tmp_path, capsys):
    with (mine / "softplus_checks.py").open("a") as module:
        module.write("# -- solution\nx = 1\n# -- end\n")
    assert main(["lessons", "out", "--from", "mine"]) == 2
    assert "students get softplus_checks.py whole" in capsys.readouterr().err


def test_the_staffs_constants_and_judges_count_and_the_lessons_numbers_are_used(mine, tmp_path):
    (mine / "softplus.md").write_text(
        "# Sums\n```python setup\nfrom edutensor.course import check, require\n"
        "def equals(a, b):\n    require(a == b, 'No.')\n```\n**Exercise 7b.** Add 2 and 2.\n"
        "```python exercise\n# -- solution\nn = 4\n# -- blank\nn = 0\n# -- end\n"
        "check(equals, n, 4)\n```\n"
    )
    assert main(["lessons", "out", "--from", "mine"]) == 0
    blank = (tmp_path / "out/softplus.ipynb").read_text("utf-8")
    edits = {"right": ("n = 0", "n = 4"), "constant": ("n, 4", "n, 0"), "judge": ("a == b", "1")}
    for student, edit in edits.items():
        save(tmp_path / f"in/{student}.ipynb", blank.replace(*edit))
    scores = graded(tmp_path, "--from", "mine")[1]
    assert [scores[student, "softplus"] for student in edits] == [1, 0, 0]
    assert "7b: No." in feedback(tmp_path, "judge")
