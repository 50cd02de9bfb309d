"""The files that a student gets: those of a project, and those that go beside a lesson."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from edutensor.course.sources import Lesson, stray_marker
from edutensor.course.starters import starters

NAMES = ("framework", "kernels", "serving", "parallel")
LAB_EXTENSIONS = Path(__file__).with_name("labextensions")
"""For JupyterLab's `extra_labextensions_path`. With it, `.cl` files are edited as C."""
_PROJECTS = Path(__file__).parents[1] / "projects"
_IMPORT = re.compile(r"(?:^|[;:])[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))", re.M)

_TESTS = '''"""The stages' checks, for pytest. `edutensor projects . --check` runs them too."""

from pathlib import Path

import pytest

from edutensor.projects import {name}


@pytest.mark.parametrize("stage", {name}.STAGES, ids=lambda stage: stage.__name__)
def test_stage(stage):
    try:
        print(stage(Path(__file__).parent))
    except AssertionError as verdict:
        raise pytest.fail.Exception(str(verdict), pytrace=False) from None
'''


def guide_of(name: str) -> Lesson:
    return Lesson(_PROJECTS / name / f"{name}.md")


def is_guide(lesson: Lesson) -> bool:
    return lesson in map(guide_of, NAMES)


def starters_of(name: str) -> dict[str, str]:
    return {path.name: text for path, text in starters(name).items()}


def files_of(name: str) -> dict[str, str]:
    notebook = json.dumps(guide_of(name).notebook(solutions=False), indent=1, ensure_ascii=False)
    tests = {f"test_{name}.py": _TESTS.format(name=name)}
    return {f"{name}.ipynb": f"{notebook}\n"} | starters_of(name) | tests


def beside(lesson: Lesson, paths: Iterable[Path]) -> dict[str, Path]:
    """Of the files in the staff's folder, those that the students' notebook names or imports."""
    cells = lesson.cells()
    code, prose = (
        "\n".join(cell.text(solutions=False) for cell in cells if cell.kind == kind)
        for kind in ("code", "markdown")
    )
    # A lesson's source holds its solutions, and a notebook may.
    candidates = {x.name: x for x in paths if x.suffix not in ("", ".md", ".ipynb")}
    files = used_by(code, candidates, prose)
    for path in files.values():
        if path.suffix in (".py", ".cl") and (line := stray_marker(_text_of(path))):
            raise ValueError(f"students get {path.name} whole, and it has the line `{line}`")
    return files


def used_by(code: str, files: Mapping[str, Path], prose: str = "") -> dict[str, Path]:
    """The files and folders that a notebook names or imports, and those that its modules use.

    A module uses only what it imports or has in quotes, since its comments are not for students.
    """
    text, codes = f"{code}\n{prose}", [code]
    named = {x for x in files if "." in x and re.search(_as_a_word(x), text)}
    used: dict[str, Path] = {}
    for code in codes:
        imports = ",".join(map("".join, _IMPORT.findall(code)))
        modules = re.findall(r"(?:^|,) *(\w+)", imports)
        for name, path in files.items():
            is_quoted = re.search(rf"""["'](\./)?{re.escape(name)}["'/]""", code)
            if name not in used and (
                name in named or is_quoted or name.removesuffix(".py") in modules
            ):
                used[name] = path
                if name.endswith(".py") and path.is_file():
                    codes.append(_text_of(path))
    return dict(sorted(used.items()))


def _as_a_word(name: str) -> str:
    """A pattern for a file's name that is not part of a longer name, a path or an address."""
    return rf"(?<![\w.-])(?<!\w/){re.escape(name)}(?![\w-]|\.\w)"


def _text_of(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace")
