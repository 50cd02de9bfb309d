"""What a marking run writes: the grades, each student's feedback, and what to look at by hand."""

import csv
import hashlib
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from edutensor.course.grading.exercises import Exercise, saved_ticks
from edutensor.course.grading.marking import Result
from edutensor.course.grading.submissions import Submission, Unmarked
from edutensor.saving import replace_file

_MOST_COMMON, _MOST_FAILURES = 5, 20
_Row = Sequence[str | int]


class Marked(NamedTuple):
    submission: Submission
    exercises: Sequence[Exercise]
    result: Result

    @property
    def score(self) -> int:
        return sum(passed for passed, _ in self.result.verdicts)

    def verdicts(self) -> Iterator[tuple[Exercise, bool, str]]:
        for exercise, (passed, text) in zip(self.exercises, self.result.verdicts, strict=True):
            yield exercise, passed, text


def write(folder: Path, marked: Iterable[Marked], unmarked: Sequence[Unmarked]) -> int:
    """Write every report, and return how many rows there are to review."""
    copies: defaultdict[tuple[str, str], list[Marked]] = defaultdict(list)
    for each in sorted(marked, key=lambda x: (-x.score, x.submission.name)):
        copies[each.submission.student, each.submission.lesson.name].append(each)
    grades: list[_Row] = []
    review: list[_Row] = []
    feedback = defaultdict(list)
    for (student, lesson), (best, *others) in sorted(copies.items()):
        notes = [f"{x.submission.name} has {x.score}, and the better copy counts." for x in others]
        doubts = [*(("", note) for note in notes), *_doubts(best)]
        grades.append((student, lesson, best.score, len(best.exercises)))
        review += [(student, lesson, number, best.submission.name, why) for number, why in doubts]
        feedback[student].append("\n  ".join(_feedback(best, notes)))
    for student, name, cause in unmarked:
        feedback[student].append(f"{name} was not marked: {cause}.")
    _write_feedback(folder / "feedback", feedback)
    mistakes = _mistakes(best for best, *_ in copies.values())
    _write_table(folder / "grades.csv", "student lesson score max_score", grades)
    _write_table(folder / "review.csv", "student lesson exercise file reason", review)
    _write_table(folder / "unmarked.csv", "student file cause", unmarked)
    _write_table(folder / "misconceptions.csv", "lesson exercise students verdict", mistakes)
    return len(review)


def _doubts(marked: Marked) -> Iterator[tuple[str, str]]:
    """Each exercise whose mark may surprise the student or the staff, and why."""
    ticks = saved_ticks(marked.submission.code_cells(), marked.exercises)
    for index, (exercise, passed, text) in enumerate(marked.verdicts()):
        if ticks.get(index, passed) and not passed:
            yield exercise.number, f"The notebook shows a tick, but it gets no point. {text}"
        elif passed and not ticks.get(index, True):
            yield exercise.number, "The notebook shows no tick, but it gets the point."
        elif passed and text != exercise.call:
            yield exercise.number, f"It passed as `{text}`, and the lesson has `{exercise.call}`."


def _feedback(marked: Marked, notes: list[str]) -> list[str]:
    submission, most = marked.submission, len(marked.exercises)
    lines = [f"{submission.lesson.name}: {marked.score} of {most}, from {submission.name}", *notes]
    lines += [f"{x.number}: {'Right.' if ok else text}" for x, ok, text in marked.verdicts()]
    if marked.score < most:
        lines += marked.result.failures[:_MOST_FAILURES]
    return [line.replace("\n", "\n       ") for line in lines]


def _write_feedback(folder: Path, parts: dict[str, list[str]]) -> None:
    """A name gets a hash if it was changed, or if some file systems could not tell it apart."""
    folder.mkdir(exist_ok=True)
    spellings = Counter(map(str.casefold, parts))
    for student in parts:
        name = re.sub(r"[^\w .,@()-]", "_", student)[:60]
        if name != student or spellings[student.casefold()] > 1:
            name += f"-{hashlib.sha256(ascii(student).encode()).hexdigest()[:6]}"
        text = "\n\n".join([f"Feedback for {student}", *parts[student]])
        replace_file(folder / f"{name}.txt", f"{text}\n".encode(errors="backslashreplace"))


def _mistakes(marked: Iterable[Marked]) -> Iterator[_Row]:
    kinds: defaultdict[tuple[str, int, str], dict[str, list[str]]] = defaultdict(dict)
    for each in marked:
        for index, (exercise, passed, text) in enumerate(each.verdicts()):
            if not passed:
                key = each.submission.lesson.name, index, exercise.number
                kinds[key].setdefault(_pattern_of(text), []).append(text)
    for (lesson, _, number), texts in sorted(kinds.items()):
        for alike in sorted(texts.values(), key=len, reverse=True)[:_MOST_COMMON]:
            yield lesson, number, len(alike), alike[0]


def _pattern_of(verdict: str) -> str:
    """A verdict without its figures and quoted lines, so that similar mistakes count together."""
    verdict = re.sub(r"[Tt]he line `.*?`", "a line", verdict)
    return re.sub(r"but it is .*?\.(?= [A-Z`]|$)|-?\d[\d.,e]*", "#", " ".join(verdict.split()))


def _write_table(path: Path, columns: str, rows: Iterable[_Row]) -> None:
    """Excel needs the byte order mark to read UTF-8, and an apostrophe not to run a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", str(x)) for x in row]
        for row in [columns.split(), *rows]
    )
    replace_file(path, text.getvalue().encode("utf-8-sig", errors="backslashreplace"))
