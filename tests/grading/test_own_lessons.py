"""The walk-through of docs/own-lessons.md, command by command."""

import re
import shutil

import pytest

from edutensor.cli import main
from tests.course.own import PAGE, SOLUTION, write_own_folder


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_own_folder(tmp_path)


def test_an_exercise_is_tried_handed_out_with_no_solution_and_marked(mine, tmp_path):
    shutil.copy(mine / "softplus.md", mine / "softplus.md~")
    *first, marking = (x.split() for x in re.findall(r"^edutensor (.*)", PAGE, re.M))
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
    assert "a,softplus_checks.py" in (tmp_path / "marks/unmarked.csv").read_text()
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
    [("python exercise", "python"), ("# -- end", ""), ("```python e", "``` python e")],
)
def test_a_slip_that_would_show_a_solution_hands_nothing_out(mine, tmp_path, capsys, old, new):
    source = mine / "softplus.md"
    source.write_text(source.read_text("utf-8").replace(old, new), "utf-8")
    assert main(["lessons", "out", "--from", "mine"]) == 2
    assert "softplus.md" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
