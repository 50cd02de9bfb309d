"""Views as one HTML file, which steps with no kernel and no network."""

from __future__ import annotations

import json
from collections.abc import Mapping
from html import escape
from string import Template
from typing import TYPE_CHECKING

from edutensor.viz.player.display import Display, resource

if TYPE_CHECKING:
    from edutensor.viz.player.view import SteppedView


def to_html(title: str, pages: Mapping[str, SteppedView], step: int, interval: int) -> bytes:
    displays = [Display(view) for view in pages.values()]
    script = {
        "step": step,
        "interval": interval,
        "pages": [
            {
                "cues": list(map(display.cue, range(display.view.steps))),
                "moments": display.view._moments,
            }
            for display in displays
        ],
    }
    tabs = "".join(f'<button role="tab">{escape(name)}</button>' for name in pages)
    page = Template(resource("page.html")).substitute(
        title=escape(title),
        tabs=tabs if len(pages) > 1 else "",
        pictures="".join(f"<section hidden>{display.picture()}</section>" for display in displays),
        script=json.dumps(script).replace("<", "\\u003c"),  # Nothing in it can end the script.
    )
    return page.encode()
