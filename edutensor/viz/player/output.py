"""A view as the output of a cell: its page in an iframe, and a still for use without scripts.

The notebook keeps both, so it steps after reopening. An untrusted notebook loses the iframe and
the style rule, and so shows the still.
"""

from __future__ import annotations

import base64
from html import escape
from typing import TYPE_CHECKING, Any

from edutensor.viz.player.page import to_html
from edutensor.viz.scene.svg import to_svg_file

if TYPE_CHECKING:
    from edutensor.viz.player.view import View

_HOW_TO_PLAY = (
    "<p><em>This is a still picture. To get the player, run the cell again, or choose Trust "
    "Notebook in Jupyter's command palette.</em></p>"
)


def wrapped(html: str) -> str:
    """The class tells our HTML from any other, for `edutensor_nbval`."""
    return f'<div class="edutensor-view">{html}</div>'


def iframe(view: View, series: str = "") -> str:
    """The page sets the frame's height. Until then it is a guess, so that cells jump little.

    Views of one `series` replace each other, and each opens at the tab that the last one showed.
    """
    page = to_html(view, view._step).replace("&", "&amp;").replace("'", "&#39;")
    height = 130 + min(round(view._scene.height), 460)
    return (
        f'<iframe title="{escape(view._title)}" data-series="{series}" '
        f"style=\"display:block;width:100%;height:{height}px;border:0\" srcdoc='{page}'></iframe>"
    )


def still(view: View) -> str:
    picture = base64.b64encode(to_svg_file(view._still(view._step))).decode()
    return (
        f'<img alt="{escape(view._caption(view._step))}" style="max-width:100%" '
        f'src="data:image/svg+xml;base64,{picture}">'
    )


def cell_html(view: View, series: str = "") -> str:
    hide = "<style>.edutensor-view > iframe ~ * {display: none}</style>"
    return wrapped(hide + iframe(view, series) + still(view) + _HOW_TO_PLAY)


def widget_form(widget: Any) -> dict[str, Any]:
    """The entry of a cell's output that shows a widget. ipywidgets 7 has no public way to it."""
    reference = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": reference}
