"""Stores the code cells of a release's notebooks. Run it once, with that release's Python.

In `VERSION.json` an exercise is the pair of the students' cell and the staff's.
"""

import json
from pathlib import Path

import edutensor as et
from edutensor.course.sources import lessons


def stored(cell):
    blank, solved = cell.text(solutions=False), cell.text(solutions=True)
    return [blank, solved] if cell.holes else solved


if __name__ == "__main__":
    course = {x.path.stem: [stored(c) for c in x.cells() if c.kind == "code"] for x in lessons()}
    text = json.dumps(course, indent=0, ensure_ascii=False)
    Path(__file__).with_name(f"{et.__version__}.json").write_text(text + "\n", "utf-8")
