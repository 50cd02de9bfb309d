"""Builds the notebook that is marked: the staff's setup and checks, with a student's code between.

So it makes no difference what the student did to the other cells, or to their order.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import nbformat

from edutensor.course.sources import Lesson

_DEFINED = re.compile(r"^(?:def|class) +(\w+)|^(\w+(?: *, *\w+)*) *=[^=]", re.MULTILINE)
_OWN_CHECK = re.compile(r"^check\(.*\)[ \t]*$", re.MULTILINE)


class MarkedCell(NamedTuple):
    """A cell, and the exercise that is to blame if it hangs or crashes."""

    exercise: int
    cell: Any


def _defined(code: str) -> set[str]:
    return {name for pair in _DEFINED.findall(code) for name in re.findall(r"\w+", " ".join(pair))}


class GradingNotebook:
    """A lesson's setup cells and checks, into which a student's answers are inserted."""

    def __init__(self, lesson: Lesson) -> None:
        cells = [x for x in lesson.notebook(solutions=False)["cells"] if x["cell_type"] == "code"]
        self._known = {"".join(cell["source"]).strip() for cell in cells}
        self._cells = {
            x["metadata"]["nbgrader"]["grade_id"]: x for x in cells if "nbgrader" in x["metadata"]
        }
        sources = {name: "".join(cell["source"]) for name, cell in self._cells.items()}
        self.checks = {int(name[6:]): text for name, text in sources.items() if name[:5] == "check"}
        self._checked_names = {
            number: _defined(sources.get(f"answer-{number}", "")) & set(re.findall(r"\w+", check))
            for number, check in self.checks.items()
        }

    def _answers(self, cells: Sequence[tuple[str, str]]) -> dict[int, list[str]]:
        """A cell belongs to the exercise that its metadata names, or whose answer it defines. Any
        other that the student wrote or changed is run before the next answer."""
        found: dict[int, list[str]] = defaultdict(list)
        waiting: list[str] = []
        for name, code in cells:
            defined = _defined(code)
            numbers = [n for n in self.checks if name == f"answer-{n}"]
            if not numbers and code.strip() not in self._known:
                numbers = [n for n, names in self._checked_names.items() if names & defined]
            if numbers or code.strip() not in self._known:
                waiting.append(_OWN_CHECK.sub("", code))
            if numbers:
                found[numbers[0]] += waiting
                found.update({n: found[n] for n in numbers[1:]})
                waiting = []
        return found

    def with_answers(
        self, cells: Sequence[tuple[str, str]], left_out: Collection[int]
    ) -> list[MarkedCell]:
        answers, pieces, latest = self._answers(cells), [], 0
        for name, cell in self._cells.items():
            kind, _, digits = name.partition("-")
            latest = latest if kind == "setup" else int(digits)
            codes = ["".join(cell["source"])]
            if kind == "answer" and latest not in left_out:
                codes = answers.get(latest, codes)
            if kind == "setup" or latest not in left_out or kind == "answer":
                metadata = cell["metadata"] if kind == "check" else {}
                new_cell: Any = nbformat.v4.new_code_cell
                pieces += [MarkedCell(latest, new_cell(code, metadata=metadata)) for code in codes]
        return pieces
