"""Notebooks as students edit them, and a run of `edutensor grade` on a folder of them."""

import csv
import json

from edutensor.cli import main
from edutensor.course.handouts import guide_of
from edutensor.course.sources import lessons

LESSON = lessons()[0]
PROJECT = guide_of("parallel").path.with_name("exercises")


def code(source, printed=""):
    outputs = [{"output_type": "stream", "name": "stdout", "text": printed}] if printed else []
    cell = {"cell_type": "code", "metadata": {}, "execution_count": None}
    return cell | {"source": source, "outputs": outputs}


def notebook(solved=True, lesson=LESSON, **changes):
    """With some cells changed, by their `grade_id` with `_` for `-`.

    A change is the new source, in which `{}` stands for the old one. In a list, `...` stands for
    the cell as it was, and the rest are new cells.
    """
    made, cells = lesson.notebook(solutions=solved), []
    for cell in made["cells"]:
        name = cell["metadata"].get("nbgrader", {}).get("grade_id", "").replace("-", "_")
        change = changes.pop(name, "{}")
        if isinstance(change, str):
            cells.append(cell | {"source": change.replace("{}", "".join(cell["source"]))})
        else:
            cells += [cell if x is ... else code(x) if isinstance(x, str) else x for x in change]
    assert not changes
    return made | {"cells": cells}


def save(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding)


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))[1:]


def graded(folder, *options, sandbox=False):
    """Mark `in` into `marks`, and return the exit status and the scores."""
    command = ["grade", str(folder / "in"), "--out", str(folder / "marks"), *options]
    status = main(command if sandbox else [*command, "--no-sandbox"])
    rows = table(folder / "marks/grades.csv")
    return status, {(student, lesson): int(score) for student, lesson, score, _ in rows}


def feedback(folder, student):
    return (folder / f"marks/feedback/{student}.txt").read_text("utf-8")
