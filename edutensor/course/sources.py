"""Reading a lesson's one source, and making its notebooks.

A source is Markdown in which each `python` fence is a code cell. An exercise's cell has holes, and
a hole holds its solution, the blank that students get, and other answers to test the check with.
"""

import ast
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edutensor.course import check_cells

__all__ = ["Cell", "Hole", "Lesson", "lessons"]

_COURSE = Path(__file__).parent
_CODE = re.compile(r"^```python(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
_HOLE = re.compile(r"^([ \t]*# -- solution\n(?:.*\n)*?)[ \t]*# -- end\n", re.MULTILINE)
_PART = re.compile(r"^[ \t]*# -- (.*)\n", re.MULTILINE)
_NEAR_MARKER = re.compile(
    r"^.*(?:#|//)(?:[^\w\n]*[-–—−=_][^\w\n]*(?:(?:solutions?|blank|also.right)\b|wrong *:|end\W*$)"
    r"|[^\w\n]*(?:begin|start|end)(?: of)?[ _-]solution).*",
    re.MULTILINE | re.IGNORECASE,
)
"""A line that was probably meant to mark a hole, however it is spaced, dashed or capitalised."""
_BARE_MARKER = re.compile(r"^\s*#+\s*solution\W*$", re.MULTILINE | re.IGNORECASE)
"""The same in code. In prose it is a heading."""
_LISTING = re.compile(r"^\{\{source (\S+:\S+)\}\}$", re.MULTILINE)
_AFTER_A_MARK = re.compile(r"^((?:```|[ \t]*# -- |\{\{source ).*?)[ \t]+$", re.MULTILINE)
"""Spaces after a fence or a marker. On other lines they may be a line break, or in a string."""
_TAGS = {
    "setup": [],
    "exercise": ["exercise"],
    "stage": ["exercise"],
    "varies": ["nbval-ignore-output"],
}
"""Each word that may follow a fence, and the tags that it gives the notebook's cell."""


@dataclass(frozen=True, eq=False)
class Hole:
    """The lines of an exercise that the student writes."""

    solution: str
    blank: str
    wrong: list[tuple[str, str]]
    """Plausible wrong answers: words that the check must say of each, and its code."""
    also_right: list[str]
    """Answers that differ from the solution, and that the check must accept too."""


@dataclass(frozen=True)
class Cell:
    """A notebook's cell, `markdown` or `code`, as fixed text and holes in turn."""

    kind: str
    parts: list[str | Hole]
    words: tuple[str, ...] = ()

    @property
    def holes(self) -> list[Hole]:
        """The holes, in order."""
        return [part for part in self.parts if isinstance(part, Hole)]

    def text(self, *, solutions: bool) -> str:
        """The cell with every hole's solution, or with every hole's blank."""
        return "".join(
            part if isinstance(part, str) else part.solution if solutions else part.blank
            for part in self.parts
        ).strip("\n")


@dataclass(frozen=True)
class Lesson:
    """One lesson, named by its source: `softplus.md` gives `softplus.ipynb`."""

    path: Path

    @property
    def name(self) -> str:
        """Such as `01-one-line`. The course's files have a prefix, to sort beside their checks."""
        return self.path.stem.removeprefix("lesson" if self.path.parent == _COURSE else "")

    @property
    def number(self) -> int:
        """Its place in the course, from 1."""
        return int(self.name[:2])

    @property
    def title(self) -> str:
        """Its first heading, or else its file's name."""
        found = re.match(r"\s*# (.*)", self.path.read_text("utf-8-sig"))
        return found[1].strip() if found else self.name

    @property
    def filename(self) -> str:
        """The name of its notebooks."""
        return f"{self.name}.ipynb"

    def cells(self) -> list[Cell]:
        """Read the source."""
        text, *rest = _CODE.split(_AFTER_A_MARK.sub(r"\1", self.path.read_text("utf-8-sig")))
        try:
            cells = list(_prose_cells(text))
            for words, text, prose in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
                cells += [_code_cell(text, tuple(words.split())), *_prose_cells(prose)]
        except ValueError as error:
            raise ValueError(f"{self.path.name}: {error}, in or after\n{text}") from None
        return cells

    def notebook(self, *, solutions: bool) -> dict[str, Any]:
        """The students' copy or the staff's, without outputs, ready to be written as JSON."""
        sources = self.cells()
        imports = check_cells.imports_in(
            x.text(solutions=True) for x in sources if x.kind == "code"
        )
        cells, exercises = [], 0
        for index, cell in enumerate(sources):
            tags = [tag for word in cell.words for tag in _TAGS[word]]
            text = cell.text(solutions=solutions)
            answer, check = check_cells.split(text, imports)
            if "exercise" in tags and check:
                exercises += 1
                if answer:
                    others = [tag for tag in tags if tag != "exercise"]
                    cells.append(
                        _as_json("code", f"cell-{index}", answer, others, "answer", exercises)
                    )
                cells.append(
                    _as_json("code", f"check-{exercises}", check, tags, "check", exercises)
                )
            else:
                role = "setup" if "setup" in cell.words else ""
                cells.append(_as_json(cell.kind, f"cell-{index}", text, tags, role, index))
        kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
        metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
        return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}


def _as_json(kind: str, name: str, text: str, tags: list[str], role: str, number: int) -> Any:
    metadata: dict[str, Any] = {"nbgrader": check_cells.for_nbgrader(role, number)} if role else {}
    metadata |= {"tags": tags} if tags else {}
    cell = {"cell_type": kind, "id": name, "metadata": metadata, "source": text.splitlines(True)}
    return cell | ({"execution_count": None, "outputs": []} if kind == "code" else {})


def lessons() -> list[Lesson]:
    """The course, in order."""
    return [Lesson(path) for path in sorted(_COURSE.glob("lesson*.md"))]


def stray_marker(code: str) -> str:
    """The first line that looks like a hole's marker, in code that students would see whole."""
    found = _NEAR_MARKER.search(code) or _BARE_MARKER.search(code)
    return found[0].strip() if found else ""


def _prose_cells(prose: str) -> Iterator[Cell]:
    if _PART.search(prose) or _NEAR_MARKER.search(prose):
        raise ValueError("a hole lies outside a code cell, where students would see its solution")
    for section in re.split(r"^(?=## )", prose, flags=re.MULTILINE):
        if section.strip():
            # `py` marks code that is only to be read. JupyterLab colours it only as `python`.
            text = _LISTING.sub(_listing, section).replace("```py\n", "```python\n")
            yield Cell("markdown", [text])


def _listing(mention: re.Match[str]) -> str:
    """The library's own source, so that a lesson cannot show code that has since changed."""
    module, name = mention[1].split(":")
    code = inspect.getsource(importlib.import_module(module))
    found: Any = ast.parse(code)
    for part in name.split("."):
        found = next((each for each in found.body if _defines(each, part)), None)
        if found is None:
            raise LookupError(f"a lesson quotes {name}, which {module} does not define")
    first = min(each.lineno for each in [found, *getattr(found, "decorator_list", [])])
    lines = code.splitlines(keepends=True)[first - 1 : found.end_lineno]
    return f"```python\n# {module.replace('.', '/')}.py\n{textwrap.dedent(''.join(lines))}```"


def _defines(statement: ast.stmt, name: str) -> bool:
    match statement:
        case ast.FunctionDef() | ast.ClassDef():
            return statement.name == name
        case ast.Assign(targets=[ast.Name() as target]) | ast.AnnAssign(ast.Name() as target):
            return target.id == name
    return False


def _code_cell(code: str, words: tuple[str, ...]) -> Cell:
    if unknown := set(words) - set(_TAGS):
        raise ValueError(f"{', '.join(sorted(unknown))} is not one of {', '.join(_TAGS)}")
    if line := stray_marker(_PART.sub("", code)):
        raise ValueError(
            f"`{line}` is nearly a hole's marker, so students might see a solution. Write a marker "
            "on a line of its own, exactly as in `# -- solution`"
        )
    pieces = _HOLE.split(code)
    if any(map(_PART.search, pieces[::2])):
        raise ValueError("a hole must start with `# -- solution` and finish with `# -- end`")
    if ("exercise" in words) != (len(pieces) > 1):
        raise ValueError("an exercise needs a hole, and a hole needs ```python exercise")
    return Cell("code", [_hole(each) if i % 2 else each for i, each in enumerate(pieces)], words)


def _hole(text: str) -> Hole:
    _, *rest = _PART.split(text)
    names, (solution, *others) = rest[::2], rest[1::2]
    answers = list(zip(names[2:], others[1:], strict=True))
    wrong = [(n.removeprefix("wrong: "), code) for n, code in answers if n.startswith("wrong: ")]
    also_right = [code for name, code in answers if name == "also right"]
    if names[1:2] != ["blank"] or len(wrong) + len(also_right) != len(answers):
        raise ValueError(
            "a hole's parts are `solution`, `blank`, then any `wrong: WORDS` or `also right`"
        )
    return Hole(solution, others[0], wrong, also_right)
