"""A view as one HTML page, which steps with no kernel and no network.

The page is the `scripts` and their data. Each tab, and the inside of each module, is a scene that
is packed by itself, so the browser unpacks only what the reader opens.
"""

from __future__ import annotations

import base64
import gzip
import json
import re
from functools import cache
from html import escape
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, Any, NamedTuple

from edutensor.viz.scene.colors import darkened
from edutensor.viz.scene.fonts import printable
from edutensor.viz.scene.html import Markup
from edutensor.viz.scene.marks import Label, Shape
from edutensor.viz.scene.scene import Scene
from edutensor.viz.scene.svg import least_scale, to_svg

if TYPE_CHECKING:
    from edutensor.viz.analyses.findings import Finding
    from edutensor.viz.player.view import View

PLAY_MILLISECONDS = 1100
_MOST_MARKS = 150_000  # about four seconds' drawing. Past that, modules that lie deeper stay closed
_MODULES = (
    *("state", "edges", "arrow", "sizing", "inspector", "lane_picture", "lanes"),
    *("steps", "pages", "search", "host", "player"),
)
_TOO_LARGE = "The page has reached its size limit, so this cannot be opened."


@cache
def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


@cache
def _script() -> str:
    """The modules as one script, since a page is one file. Comments would only add to its size."""
    text = "".join(_resource(f"scripts/{name}.js") for name in _MODULES)
    text = re.sub(r"/\*\*.*?\*/ ?", "", text, flags=re.DOTALL)
    return re.sub(r"(?m)^(import .*\n|export | *//.*\n|\s+)", "", text)


def to_html(view: View, step: int) -> str:
    """The page opens on its first tab, unless the view stands at a step before its last."""
    pages = _pages(view)
    own = [page["name"] for page in pages].index(printable(view._title))
    first = 0 if step == view.steps - 1 else own
    data = {"first": first, "step": step, "interval": PLAY_MILLISECONDS, "pages": pages}
    return Template(_resource("page.html")).substitute(
        title=escape(view._title),
        style=_resource("page.css"),
        script=_script(),
        data=json.dumps(data).replace("<", "\\u003c"),  # Nothing in it can end the script.
    )


def _drawing(view: View) -> Scene:
    """The view's content if that is one drawing. Blocks have no targets, and count as empty."""
    return view._content if isinstance(view._content, Scene) else Scene()


class _Page(NamedTuple):
    name: str
    view: View
    parent: int | None
    opens: dict[int, int]
    """The page that each target opens."""


def _pages(first: View) -> list[dict[str, Any]]:
    """The tabs, and then what their targets open, level by level."""
    pages = [_Page(name, make(), None, {}) for name, make in first._pages().items()]
    marks = sum(len(_drawing(page.view).marks) for page in pages)
    for index, page in enumerate(pages):  # which grows meanwhile
        for number, target in enumerate(_drawing(page.view).targets):
            if target.opens and marks < _MOST_MARKS:
                page.opens[number] = len(pages)
                inner = target.opens()
                pages.append(_Page(inner._title, inner, index, {}))
                marks += len(_drawing(inner).marks)
    written = []
    for name, view, parent, opens in pages:  # a link may add a page too
        targets = enumerate(_drawing(view).targets)
        links = [link for finding in view._links() if (link := _link(pages, finding))]
        words = [[n, printable(t.label)] for n, t in targets if t.findable]
        words += [[n, link["label"]] for n, link in enumerate(links)]
        entry = {"name": printable(name), "parent": parent, "words": words, "links": links}
        written.append(entry | {"scene": _packed(view, opens)})
    return written


def _link(pages: list[_Page], finding: Finding) -> dict[str, Any] | None:
    """See `Place` in `state.js`. A list that is shown without the other tabs leads nowhere."""
    tabs = {page.name: index for index, page in enumerate(pages) if page.parent is None}
    if (index := tabs.get(finding.tab)) is None:
        return None
    while (closer := (place := pages[index].view._locate(finding)).closer) is not None:
        target, make = closer
        if target not in pages[index].opens:  # no target opens it, or the page was full
            inner = make()
            pages[index].opens[target] = len(pages)
            pages.append(_Page(inner._title, inner, index, {}))
        index = pages[index].opens[target]
    link = {"page": index, "step": place.step, "words": printable(place.words)}
    link |= {"isBar": place.is_bar, "label": printable(f"{finding.title} at {finding.source}")}
    return link if place.target is None else link | {"target": place.target}


def _packed(view: View, opens: dict[int, int]) -> str:
    """See `Scene` in `state.js`."""
    scene, markup = _drawing(view), Markup(view.steps)
    layouts = [scene, scene.narrow()] if scene.narrow else [scene]
    if is_drawing := scene is view._content:
        sidebar, main, least = _panes(scene, view.steps)
        main += "".join(_panes(each, view.steps)[1] for each in layouts[1:])
    else:
        sidebar, main, least = "", markup.of(view._content), (1.0, 1.0)
    content = {
        "sidebar": sidebar,
        "main": main,
        "least": least,
        "flows": not is_drawing,
        "lanes": markup.lanes,
        "dark": _dark_theme([*layouts, *markup.drawings]),
        "sentences": view._sentences,
        "moments": view._moments,
        "focus": [each.focus for each in layouts],
        "targets": [
            {
                "label": printable(target.label),
                "about": [*map(printable, target.about)]
                + ([_TOO_LARGE] if target.opens and number not in opens else []),
                "steps": target.steps,
                "opens": opens.get(number),
                "cards": () if number in opens else target.cards,
            }
            for number, target in enumerate(scene.targets)
        ],
    }
    text = json.dumps(content, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()


def _panes(scene: Scene, steps: int) -> tuple[str, str, tuple[float, float]]:
    """The sidebar and the rest, as two pictures, so that one stays while the other scrolls. Then
    the least scale of each."""
    panes: tuple[list[Any], list[Any]] = [], []
    for mark in scene.marks:
        panes[not scene.sidebar or bool(mark.x >= scene.sidebar)].append(mark)
    targets: tuple[dict[int, Any], dict[int, Any]] = {}, {}
    for number, target in enumerate(scene.targets):
        targets[target.frame[0] >= scene.sidebar][number] = target
    frame = scene.sidebar, 0, scene.width, scene.height
    main = to_svg(panes[1], frame, steps, targets[1], scene.pinned)
    least = least_scale(panes[0]), least_scale(panes[1])
    if not panes[0]:
        return "", main, least
    bottom = min(scene.height, max(mark.bounds()[3] for mark in panes[0]) + 8)
    return to_svg(panes[0], (0, 0, scene.sidebar, bottom), steps, targets[0]), main, least


def _dark_theme(scenes: list[Scene]) -> str:
    paints: set[tuple[str, str | None]] = set()
    for mark in (mark for scene in scenes for mark in scene.marks):
        if isinstance(mark, Shape):
            paints.update((("fill", mark.fill), ("stroke", mark.edge)))
        elif isinstance(mark, Label):
            paints.add(("fill", mark.color))
    rules = (f'.dark [{paint}="{x}"]{{{paint}:{darkened(x)}}}' for paint, x in paints if x)
    return "".join(sorted(rules))
