"""The live form of a view, from stock ipywidgets: controls, a sentence and the picture.

The picture goes to the browser once. After that a step sends only its cue. The cue also says which
tab's picture shows, so the reader never sees two pictures, or one with another's sentence.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from edutensor.viz.player.display import Display

if TYPE_CHECKING:
    from edutensor.viz.player.view import SteppedView


def widget_form(widget: Any) -> dict[str, Any]:
    """The entry of a cell's output that shows a widget. ipywidgets 7 has no public way to it."""
    reference = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": reference}


class Player:
    """One slider over one view, or over several as tabs. A tab is drawn when it is first opened."""

    def __init__(
        self, pages: Mapping[str, Callable[[], SteppedView]], step: int, interval: int
    ) -> None:
        self.pages = list(pages.values())
        self.displays: dict[int, Display] = {}
        self.pictures = [widgets.HTML(layout={"margin": "0"}) for _ in pages]
        self.display = self._display(0)
        self.moment = self.display.view._moment_at(step)
        """The event of the recording that the reader last stepped to. Every tab opens there."""
        self.switching = False

        last = self.display.view.steps - 1
        self.cue = widgets.HTML(self._cue(step))
        self.slider = widgets.IntSlider(step, 0, last, readout=False, layout={"flex": "1 1 auto"})
        self.slider.observe(self._stepped, "value")
        self.play = widgets.Play(value=step, max=last, interval=interval, show_repeat=False)
        self.play.layout.flex = "none"
        widgets.jslink((self.slider, "value"), (self.play, "value"))
        controls = [
            self._button("First", "fast-backward", lambda: 0),
            self._button("Back", "step-backward", lambda: self.slider.value - 1),
            self.play,
            self._button("Next", "step-forward", lambda: self.slider.value + 1),
            self._button("Last", "fast-forward", lambda: self.slider.max),
            self.slider,
        ]
        rows = [self.cue, *self.pictures]
        if last > 0 or len(pages) > 1:
            rows.insert(0, widgets.HBox(controls))
        if len(pages) > 1:
            self.tabs = widgets.ToggleButtons(options=list(pages), style={"button_width": "auto"})
            self.tabs.observe(self._switched, "index")
            rows.insert(0, self.tabs)
        self.box = widgets.VBox(rows, layout={"width": "100%"}).add_class("edutensor-player")
        self.box.add_class(self.displays[0].id)

    def _button(self, name: str, icon: str, target: Callable[[], int]) -> Any:
        layout = {"width": "auto", "flex": "none"}
        button = widgets.Button(description=name, icon=icon, tooltip=name, layout=layout)
        button.on_click(lambda _: setattr(self.slider, "value", target()))
        return button

    def _display(self, index: int) -> Display:
        if index not in self.displays:
            self.displays[index] = Display(self.pages[index]())
            self.pictures[index].value = self.displays[index].picture()
        return self.displays[index]

    def _cue(self, step: int) -> str:
        others = f".{self.displays[0].id} .edutensor-picture:not(#{self.display.id})"
        return f"<style>{others}{{display:none}}</style>{self.display.cue(step)}"

    def _stepped(self, change: Any) -> None:
        if not self.switching:
            self.moment = self.display.view._moment_at(change.new)
            self.cue.value = self._cue(change.new)

    def _switched(self, change: Any) -> None:
        self.display = self._display(change.new)
        step = self.display.view._step_at(self.moment)
        self.switching = True
        try:
            # The value changes just once. The browser would send any other one back as a move.
            self.play.max = self.slider.max = max(step, self.slider.max)
            self.slider.value = self.play.value = step
            self.play.max = self.slider.max = self.display.view.steps - 1
        finally:
            self.switching = False
        self.cue.value = self._cue(step)
