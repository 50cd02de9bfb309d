"""The page that a link opens: a view to step through at once, and the lessons."""

import linecache
import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template
from urllib.parse import quote, urlencode

import edutensor as et
from edutensor.course.sources import Lesson
from edutensor.viz.player.output import iframe

_PROGRAM = """w = et.tensor(2.0, requires_grad=True)
with et.record() as rec:
    h = w.to("sim:0") * 3
    loss = h * h + h
    loss.backward()
"""


def _first_view() -> str:
    names = {"et": et}
    linecache.cache["<example>"] = len(_PROGRAM), None, _PROGRAM.splitlines(True), "<example>"
    with et.device("cpu"):
        exec(compile(_PROGRAM, "<example>", "exec"), names)
    return iframe(et.viz.graph(names["rec"]).at(0))  # type: ignore[arg-type]


def _link(lesson: Lesson) -> str:
    """In one shared workspace, every earlier lesson would reopen, and start a Python of its own."""
    workspace = re.sub(r"\W", "-", lesson.name, flags=re.ASCII)
    query = urlencode({"path": lesson.filename, "workspace": workspace}, quote_via=quote)
    return f'<li><a href="lite/lab/index.html?{escape(query)}">{escape(lesson.title)}</a></li>'


def front_page(lessons: Sequence[Lesson]) -> str:
    template = Template(Path(__file__).with_name("front.html").read_text("utf-8"))
    return template.substitute(view=_first_view(), lessons="\n".join(map(_link, lessons)))
