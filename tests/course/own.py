"""The instructor's folder that docs/own-lessons.md writes."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/own-lessons.md").read_text("utf-8")
SOLUTION = "log1p"


def write_own_folder(parent):
    (parent / "mine").mkdir()
    for name, _, text in re.findall(r"^`(mine/\S+)`:\n\n(`+)\w+\n(.*?)^\2$", PAGE, re.M | re.S):
        (parent / name).write_text(text, "utf-8")
    return parent / "mine"
