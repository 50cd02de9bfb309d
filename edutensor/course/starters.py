"""Makes the files that a student starts from, by cutting the solutions out of a project's files.

The repository has them solved, in each project's `exercises/`. A wheel and the site have them cut,
under the same names. The wheel's build runs this file alone, so it imports nothing of ours.
"""

import re
from pathlib import Path

SOLUTION = re.compile(r"^( *)(#|//) -- solution\n((?:.*\n)*?) *\2 -- end\n", re.MULTILINE)
_BLANKS = {"#": "raise NotImplementedError", "//": "// Your code goes here."}
_PROJECTS = Path(__file__).parents[1] / "projects"


def starters(project: str = "*") -> dict[Path, str]:
    """The path of each file of a project, or of all projects, and its text without solutions."""
    paths = sorted(_PROJECTS.glob(f"{project}/exercises/*"))
    return {path: _blanked(path) for path in paths if path.suffix in (".py", ".cl")}


def _blanked(path: Path) -> str:
    text = SOLUTION.sub(lambda hole: f"{hole[1]}{_BLANKS[hole[2]]}\n", path.read_text("utf-8"))
    if re.search(r"(#|//) *-- *(solution|end)", text):
        raise ValueError(f"{path} has a solution that is not between `-- solution` and `-- end`.")
    return text
