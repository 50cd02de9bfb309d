"""The staff's checks of a lesson, and how to recognise a call of one in a student's notebook."""

import ast
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from edutensor.course.sources import Lesson

_NUMBER = re.compile(r"^\W*Exercise (\w*\d(?:[\w.]*\w)?)", re.MULTILINE)
_VERDICT = re.compile(r"(✓) Right\.|✗ Not yet\.|○ Not answered yet\.")


class Cell(NamedTuple):
    kind: str
    grade_id: str
    source: str
    output: str = ""
    """The printed text that was saved with the cell."""


class Exercise(NamedTuple):
    number: str
    """As the lesson writes it, such as "1.3"."""
    grade_id: str
    """That of its check's cell."""
    preamble: str
    """The staff's code that defines the judge."""
    judge: str
    """The first argument of `check`."""
    call: str
    is_judge_unique: bool
    is_call_unique: bool
    """Whether the lesson uses this judge, and this whole call, only once."""


def exercises_of(lesson: Lesson) -> list[Exercise]:
    """The exercises or stages that are worth a point, in order."""
    cells = cells_of(lesson.notebook(solutions=False)["cells"])
    calls = [call for x in cells if x.kind == "code" for call in _checks_in(x.source)]
    setup = "\n".join(x.source for x in cells if x.grade_id.startswith("setup"))
    found: list[Exercise] = []
    numbers: list[str] = []
    for cell in cells:
        if cell.kind == "markdown":
            numbers += _NUMBER.findall(cell.source)
        elif cell.grade_id.startswith("check"):
            if not (own := _checks_in(cell.source)):
                raise OSError(f"{lesson.path} has a check that is not Python:\n{cell.source}")
            judge, call = ast.unparse(own[0].args[0]), ast.unparse(own[0])
            imports = "\n".join(cell.source.splitlines()[: own[0].lineno - 1])
            is_imported = re.split(r"\W", judge)[0] in re.findall(r"\w+", imports)
            found.append(
                Exercise(
                    numbers[-1] if numbers else str(len(found) + 1),
                    cell.grade_id,
                    imports if is_imported else setup,
                    judge,
                    call,
                    [ast.unparse(x.args[0]) for x in calls].count(judge) == 1,
                    [ast.unparse(x) for x in calls].count(call) == 1,
                )
            )
            numbers = []
    return found


def checked_by(call: ast.Call, grade_id: str, exercises: Sequence[Exercise]) -> int | None:
    """The index of the exercise that a call checks, if it is one.

    The judge decides. Where a lesson uses it twice, the arguments do, or else the cell's metadata.
    """
    if not _is_check(call):
        return None
    judge, text = ast.unparse(call.args[0]), ast.unparse(call)
    alike = {index: x for index, x in enumerate(exercises) if x.judge == judge}
    certain = [
        i for i, x in alike.items() if x.is_judge_unique or (x.is_call_unique and x.call == text)
    ]
    return next(iter(certain or [i for i, x in alike.items() if x.grade_id == grade_id]), None)


def saved_ticks(cells: Sequence[Cell], exercises: Sequence[Exercise]) -> dict[int, bool]:
    """For each exercise whose verdict was saved in a notebook, whether that was a tick."""
    ticks: dict[int, bool] = {}
    for cell in cells:
        if verdicts := _VERDICT.findall(cell.output):
            try:
                checked = [checked_by(x, cell.grade_id, exercises) for x in _checks_in(cell.source)]
            except (ValueError, RecursionError, MemoryError):  # beyond Python's parser
                checked = []
            checked = checked or [i for i, x in enumerate(exercises) if x.grade_id == cell.grade_id]
            for index, tick in zip(checked, verdicts, strict=False):
                if index is not None:
                    ticks[index] = ticks.get(index, False) or bool(tick)
    return ticks


def cells_of(cells: Any) -> list[Cell]:
    """Read a notebook's cells. nbformat would refuse some for faults that do not matter here."""
    return [
        Cell(
            cell["cell_type"],
            str(cell.get("metadata", {}).get("nbgrader", {}).get("grade_id", "")),
            "".join(cell.get("source", "")).replace("\r\n", "\n"),
            "".join("".join(output.get("text", "")) for output in cell.get("outputs") or ()),
        )
        for cell in cells
    ]


def _is_check(call: ast.Call) -> bool:
    match call:
        case ast.Call(func=ast.Name(id="check") | ast.Attribute(attr="check"), args=[_, *_]):
            return True
    return False


def _checks_in(code: str) -> list[ast.Call]:
    try:
        nodes = ast.walk(ast.parse(re.sub(r"(?m)^[%!].*", "", code)))  # without IPython's magic
    except SyntaxError:
        return []
    calls = [node for node in nodes if isinstance(node, ast.Call) and _is_check(node)]
    return sorted(calls, key=lambda call: call.lineno)
