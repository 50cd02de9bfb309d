"""The page that a link opens: a view to step through at once, and the lessons."""

import linecache
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template
from urllib.parse import quote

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


def front_page(lessons: Sequence[Lesson]) -> str:
    links = (
        f'<li><a href="lite/lab/index.html?path={quote(lesson.filename)}">'
        f"{escape(lesson.title)}</a></li>"
        for lesson in lessons
    )
    template = Template(Path(__file__).with_name("front.html").read_text("utf-8"))
    return template.substitute(view=_first_view(), lessons="\n".join(links))
