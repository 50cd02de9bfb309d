"""All the views of a recording as tabs under one slider. Each tab opens at the same moment."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from edutensor import viz
from edutensor.viz.captions.event_groups import log_of
from edutensor.viz.findings_view import FindingsView
from edutensor.viz.gradients_view import has_layers
from edutensor.viz.graph_view.view import GraphView
from edutensor.viz.player import View
from edutensor.viz.scene import Scene
from edutensor.viz.scene.blocks import NARROW, Column
from edutensor.viz.scene.flatten import flatten

if TYPE_CHECKING:
    from edutensor.recording.core import Recording

_OTHERS = ("placement", "conversions", "memory", "timeline")


def tabs(rec: Recording, depth: int | None = None) -> View:
    """Findings, graph, placement, conversions, memory, timeline and gradients in one player.

    A recording shows this as a cell's last expression. It opens on the findings, if there are any.
    An HTML file holds all the tabs. Stills and text have the findings and the graph, whose steps
    and `depth` these are.
    """
    return _Tabs(rec, depth)


class _Tabs(GraphView):
    def __init__(self, recording: Recording, depth: int | None = None) -> None:
        super().__init__(log_of(recording), depth)
        self._recording, self._findings = recording, FindingsView(self._diagram.log)

    def text(self, step: int | None = None) -> str:
        graph = super().text(step)
        return f"{self._findings.text()}\n\n{graph}" if self._findings._links() else graph

    def _still(self, step: int, is_frame: bool = False) -> Scene:
        graph = super()._still(step, is_frame)
        if not self._findings._links():
            return graph
        return flatten(Column([self._findings._content, graph]))

    def _pages(self) -> dict[str, Callable[[], View]]:
        names = [*_OTHERS, "gradients"] if has_layers(self._diagram.log) else _OTHERS
        first = {"findings": lambda: self._findings} if self._findings._links() else {}
        return {**first, **super()._pages()} | {name: partial(self._open, name) for name in names}

    def _open(self, name: str) -> View:
        try:
            view: View = getattr(viz, name)(self._recording)
        except ValueError as refusal:
            return _Placeholder(name, [str(refusal)])
        return view


class _Placeholder(View):
    """Replaces a view that cannot show a recording. Its one sentence says why."""

    def _draw(self) -> Scene:
        return Scene(NARROW, 20)
