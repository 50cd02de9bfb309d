"""Writes the files that students start from: each of `solutions/`, with its solutions cut out."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOLUTION = re.compile(r"^( *)(#|//) -- solution\n((?:.*\n)*?) *\2 -- end\n", re.MULTILINE)
BLANKS = {"#": "raise NotImplementedError", "//": "// Your code goes here."}


def starters():
    """For each starter's path, its text."""
    return {
        ROOT
        / "edutensor/projects"
        / path.parent.name
        / "starter"
        / f"{path.name}.in": SOLUTION.sub(
            lambda hole: f"{hole[1]}{BLANKS[hole[2]]}\n", path.read_text("utf-8")
        )
        for path in sorted(ROOT.glob("solutions/*/*"))
        if path.suffix in (".py", ".cl")
    }


if __name__ == "__main__":
    for path, text in starters().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, "utf-8")
