"""All the views of a recording as tabs under one slider. Each tab opens at the same moment."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from edutensor import viz
from edutensor.viz.captions.event_groups import log_of
from edutensor.viz.gradients_view import has_layers
from edutensor.viz.graph_view.view import GraphView
from edutensor.viz.player import View
from edutensor.viz.scene import Scene
from edutensor.viz.scene.blocks import NARROW

if TYPE_CHECKING:
    from edutensor.recording.core import Recording

_OTHERS = ("placement", "conversions", "memory", "timeline")


def tabs(rec: Recording, depth: int | None = None) -> View:
    """Graph, placement, conversions, memory, timeline and gradients in one player.

    A recording shows this as a cell's last expression. An HTML file holds all the tabs; stills
    and text are those of the graph, whose `depth` this is.
    """
    return _Tabs(rec, depth)


class _Tabs(GraphView):
    def __init__(self, recording: Recording, depth: int | None = None) -> None:
        super().__init__(log_of(recording), depth)
        self._recording = recording

    def _pages(self) -> dict[str, Callable[[], View]]:
        names = [*_OTHERS, "gradients"] if has_layers(self._diagram.log) else _OTHERS
        return super()._pages() | {name: partial(self._open, name) for name in names}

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
