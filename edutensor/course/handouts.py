"""The files of a project as a student gets them."""

import json
from pathlib import Path

from edutensor.course.sources import Lesson
from edutensor.course.starters import starters

NAMES = ("framework", "kernels", "serving", "parallel")
_PROJECTS = Path(__file__).parents[1] / "projects"

_TESTS = '''"""The stages' checks, for pytest. `pytest -x` stops at the first that fails."""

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
