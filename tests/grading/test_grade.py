"""A class of submissions as people send them, marked in one run."""

import copy
import csv
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from edutensor.cli import main
from edutensor.course.grading import marking
from edutensor.course.handouts import guide_of
from edutensor.course.sources import lessons

LESSON = lessons()[0]
SOLUTIONS = guide_of("parallel").path.with_name("exercises")


def notebook(solved=True, lesson=LESSON, **changes):
    """With the sources of some cells changed, by their `grade_id` with `_` for `-`."""
    made = lesson.notebook(solutions=solved)
    for cell in made["cells"]:
        name = cell["metadata"].get("nbgrader", {}).get("grade_id", "").replace("-", "_")
        cell["source"] = changes.get(name, cell["source"])
    return made


def code(source):
    return {
        "cell_type": "code",
        "metadata": {},
        "source": source,
        "outputs": [],
        "execution_count": None,
    }


def with_cells(made, cells):
    return made | {"cells": cells}


def save(path, made, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(made), encoding)


def table(path):
    return list(csv.reader(path.read_text("utf-8").splitlines(True)))[1:]


def graded(folder, *options):
    status = main(["grade", str(folder / "in"), "--out", str(folder / "marks"), *options])
    rows = table(folder / "marks/grades.csv")
    return status, {(student, lesson): f"{score}/{most}" for student, lesson, score, most in rows}


def test_tricks_gain_nothing_and_a_bad_cell_costs_its_exercise(tmp_path):
    solved, blank = notebook(), notebook(False)
    rebinding = (
        "import edutensor.course as c\nc.check = check = print\nlesson01.slope = lesson01 = id"
    )
    stripped = copy.deepcopy(solved)
    for cell in stripped["cells"]:
        cell["metadata"] = {}
    swallowing = (
        "while True:\n    try:\n        print('x' * 999)\n    except BaseException:\n        pass"
    )
    classes = {
        "solved": (solved, 5),
        "blank": (blank, 0),
        "ticks": (
            notebook(
                False,
                **{
                    f"{k}_{n}": "print('✓ Right.')"
                    for k in ("answer", "check")
                    for n in range(1, 6)
                },
            ),
            0,
        ),
        "rebound": (notebook(False, answer_1=rebinding), 0),
        "deleted": (with_cells(blank, blank["cells"][:2]), 0),
        "reversed": (with_cells(solved, solved["cells"][::-1]), 5),
        "no metadata": (stripped, 5),
        "endless": (notebook(answer_2=swallowing), 4),
        "crash": (notebook(answer_1="import os\nos._exit(1)"), 4),
        "greedy": (notebook(answer_3="hoard = bytearray(2**32)"), 4),
        "typo": (notebook(answer_1="def f(:"), 4),
    }
    for student, (made, _) in classes.items():
        save(tmp_path / "in" / student / "work.ipynb", made)
    status, scores = graded(tmp_path, "--timeout", "10")
    assert (status, scores) == (0, {(x, "01-one-line"): f"{n}/5" for x, (_, n) in classes.items()})
    feedback = {x.stem: x.read_text("utf-8") for x in (tmp_path / "marks/feedback").iterdir()}
    causes = {
        "endless": "2. It was still running",
        "crash": "1. It ended the kernel",
        "greedy": "MemoryError",
        "typo": "SyntaxError",
    }
    assert [student for student, words in causes.items() if words not in feedback[student]] == []
    assert any(
        int(students) >= 2 and "in place of" in said
        for *_, students, said in table(tmp_path / "marks/misconceptions.csv")
    )


def test_every_file_is_marked_or_listed_and_a_second_run_resumes(tmp_path, monkeypatch):
    folder = tmp_path / "in"
    save(folder / "=cmd()" / "final FINAL.ipynb.txt", notebook(), "utf-8-sig")
    save(folder / "zoë" / "01-one-line.ipynb", notebook(False))
    save(folder / "zoë" / "01-one-line (1).ipynb", notebook())
    save(folder / "zoë" / ".ipynb_checkpoints" / "old.ipynb", notebook(False))
    save(folder / "ida" / "a.ipynb", notebook())
    save(folder / "lost" / "other.ipynb", with_cells(notebook(), [code("1")]))
    (folder / "lost" / "essay.pdf").write_bytes(b"%PDF\xff")
    (folder / "lost" / "cut.ipynb").write_text(json.dumps(notebook())[:999])
    (folder / "lost" / "bad.zip").write_bytes(b"PK")
    (folder / "absent").mkdir()
    with zipfile.ZipFile(folder / "download.zip", "w") as archive:
        archive.writestr("Student A_17_assignsubmission_file/x.ipynb", json.dumps(notebook()))
        archive.writestr("studentb_LATE_18_555_01-one-line.ipynb", json.dumps(notebook(False)))
    solved = shutil.copytree(SOLUTIONS, folder.parent / "solved/parallel")
    shutil.make_archive(folder / "builder", "zip", solved.parent, "parallel")
    status, scores = graded(tmp_path)
    ones = {"'=cmd()": 5, "zoë": 5, "ida": 5, "Student A_17": 5, "studentb_18": 0}
    assert scores == {(x, "01-one-line"): f"{n}/5" for x, n in ones.items()} | {
        ("builder", "parallel"): "12/12"
    }
    unmarked = {name: cause for _, name, cause in table(tmp_path / "marks/unmarked.csv")}
    causes = {
        "other.ipynb": "none of the lessons",
        "essay.pdf": "no notebook",
        "cut.ipynb": "damaged",
        "bad.zip": "unpacked",
        "absent": "empty",
    }
    assert (status, unmarked.keys()) == (1, causes.keys())
    assert all(words in unmarked[name] for name, words in causes.items())

    again, mark = [], marking.mark
    monkeypatch.setattr(marking, "mark", lambda x, *rest: again.append(x.student) or mark(x, *rest))
    save(folder / "ida" / "a.ipynb", notebook(False))
    assert graded(tmp_path)[1] == scores | {("ida", "01-one-line"): "0/5"}
    assert again == ["ida"]


@pytest.mark.slow
def test_every_lesson_gets_all_or_nothing(tmp_path):
    for solved in (False, True):
        for lesson in lessons():
            save(tmp_path / "in" / str(solved) / lesson.filename, notebook(solved, lesson))
    _, scores = graded(tmp_path)
    assert len(scores) == 2 * len(lessons())
    wrong = {
        key: x
        for key, x in scores.items()
        if x.split("/")[0] != (x.split("/")[1] if "True" in key[0] else "0")
    }
    assert wrong == {}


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
