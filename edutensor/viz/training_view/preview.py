"""The picture of a training run while its cell is running.

It is a widget that is redrawn in place. When the cell ends, in any way, the whole run takes its
place as an ordinary output, which a saved notebook keeps.
"""

import time
from collections.abc import Callable
from typing import Any

from edutensor.viz.player import View, output

_REDRAW_SECONDS = 0.25
_TEXT = {"text/plain": "Training…"}  # throughout, so that a notebook's test sees no change


class Preview:
    """`view` gives the run so far, in at most so many steps."""

    def __init__(self, view: Callable[..., View], shell: Any) -> None:
        import ipywidgets
        from IPython.display import display

        self.view, self.shell, self.due, self.is_open = view, shell, 0.0, True
        self.widget = ipywidgets.HTML()
        self.handle = display(output.widget_form(self.widget) | _TEXT, raw=True, display_id=True)  # type: ignore[no-untyped-call]
        shell.events.register("post_execute", self.close)

    def changed(self) -> None:
        if time.monotonic() >= self.due:
            self.widget.value = output.still(self.view(1))
            self.due = time.monotonic() + _REDRAW_SECONDS

    def close(self, keep: bool = True) -> None:
        """Without `keep`, the cell is about to show the view itself."""
        if self.is_open:
            self.is_open = False
            self.shell.events.unregister("post_execute", self.close)
            html = output.cell_html(self.view()) if keep else output.wrapped("")
            self.handle.update(_TEXT | {"text/html": html}, raw=True)
            self.widget.close()
