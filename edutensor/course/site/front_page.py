"""The page that a link opens: what the course is, a view to step through, and the lessons."""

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
    return iframe(et.viz.graph(names["rec"]))  # type: ignore[arg-type]


def _address(lesson: Lesson) -> str:
    return f"lite/notebooks/index.html?path={quote(lesson.filename, safe='')}"


def front_page(lessons: Sequence[Lesson]) -> str:
    links = (f'<li><a href="{_address(x)}">{escape(x.title)}</a></li>' for x in lessons)
    return Template(Path(__file__).with_name("front.html").read_text("utf-8")).substitute(
        count="one lesson" if len(lessons) == 1 else f"{len(lessons)} lessons",
        first_address=_address(lessons[0]),
        first_title=escape(lessons[0].title),
        view=_first_view(),
        lessons="\n".join(links),
    )
