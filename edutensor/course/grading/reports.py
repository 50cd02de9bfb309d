"""What a marking run writes: the grades, each student's feedback, and the common mistakes."""

from __future__ import annotations

import csv
import hashlib
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from edutensor.course.grading.marking import Verdict
from edutensor.course.grading.submissions import Submission, Unmarked
from edutensor.saving import replace_file

_MOST_COMMON = 5


def _write_table(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", x) if isinstance(x, str) else f"{x:g}" for x in row]
        for row in rows
    )
    replace_file(path, text.getvalue().encode(errors="backslashreplace"))


def _pattern_of(said: str) -> str:
    """A verdict without its figures and quoted lines, so that similar mistakes count together."""
    said = re.sub(r"the line `.*?`", "a line", said)
    return re.sub(r"but it is .*?\.(?= [A-Z`]|$)|-?\d[\d.,e]*", "#", " ".join(said.split()))


def _file_name(student: str) -> str:
    safe = re.sub(r"[^\w .,@()-]", "_", student)[:80]
    mark = hashlib.sha256(student.encode(errors="backslashreplace")).hexdigest()[:6]
    return f"{safe}.txt" if safe == student else f"{safe}-{mark}.txt"


def write(
    folder: Path, marked: Sequence[tuple[Submission, Path]], unmarked: Sequence[Unmarked]
) -> None:
    """A submission comes with the file of its verdicts. Of two copies, the better counts."""
    students: dict[str, list[tuple[Submission, Path]]] = {x.student: [] for x in unmarked}
    for entry in marked:
        students.setdefault(entry[0].student, []).append(entry)
    (folder / "feedback").mkdir(exist_ok=True)
    grades: list[Sequence[Any]] = [("student", "lesson", "score", "max_score")]
    mistakes: defaultdict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    examples: dict[str, str] = {}
    for student, entries in sorted(students.items()):
        copies = defaultdict(list)
        for submission, path in entries:
            verdicts = [Verdict(*each) for each in json.loads(path.read_bytes())]
            copies[submission.lesson.name].append(
                (sum(x.score for x in verdicts), submission.name, verdicts)
            )
        lines = [f"Feedback for {student}"]
        for lesson, found in sorted(copies.items()):
            (score, name, verdicts), *others = sorted(found, reverse=True)
            grades.append((student, lesson, score, most := sum(x.points for x in verdicts)))
            lines += ["", f"{lesson}: {score:g} of {most:g}, from {name}"]
            lines += [
                f"  {other} has {points:g}, and the better copy counts."
                for points, other, _ in others
            ]
            for number, score, points, said in verdicts:
                lines.append(
                    f"  {number}. {'Right.' if score == points else said}".replace("\n", "\n     ")
                )
                if score < points:
                    mistakes[lesson, number][kind := _pattern_of(said)] += 1
                    examples.setdefault(kind, said)
        lines += [
            f"\n{x.name} was not marked: {x.cause}." for x in unmarked if x.student == student
        ]
        text = "\n".join([*lines, ""]).encode(errors="backslashreplace")
        replace_file(folder / "feedback" / _file_name(student), text)
    common = [
        (*exercise, count, examples[kind])
        for exercise, kinds in sorted(mistakes.items())
        for kind, count in kinds.most_common(_MOST_COMMON)
    ]
    _write_table(folder / "grades.csv", grades)
    _write_table(folder / "unmarked.csv", [("student", "file", "cause"), *unmarked])
    _write_table(
        folder / "misconceptions.csv", [("lesson", "exercise", "students", "verdict"), *common]
    )
