"""Views as one HTML file, which steps with no kernel and no network."""

from __future__ import annotations

import json
from collections.abc import Mapping
from html import escape
from string import Template
from typing import TYPE_CHECKING

from edutensor.viz.engine.stage import Stage, resource

if TYPE_CHECKING:
    from edutensor.viz.engine.view import View


def to_html(title: str, pages: Mapping[str, View], step: int, interval: int) -> bytes:
    stages = [Stage(view) for view in pages.values()]
    script = {
        "step": step,
        "interval": interval,
        "pages": [
            {"cues": list(map(stage.cue, range(stage.view.steps))), "moments": stage.view._moments}
            for stage in stages
        ],
    }
    tabs = "".join(f'<button role="tab">{escape(name)}</button>' for name in pages)
    page = Template(resource("page.html")).substitute(
        title=escape(title),
        tabs=tabs if len(pages) > 1 else "",
        pictures="".join(f"<section hidden>{stage.picture()}</section>" for stage in stages),
        script=json.dumps(script).replace("<", "\\u003c"),  # Nothing in it can end the script.
    )
    return page.encode()
