"""The pieces of picture that views of a recording share, so that each looks the same in all."""

from collections.abc import Iterable, Sequence
from typing import Any

from edutensor.recording.log import Source
from edutensor.viz.captions.event_groups import runs
from edutensor.viz.scene import Scene, colors, device_color, tint
from edutensor.viz.scene.blocks import NARROW, Changing, Column, Deck, Span, Text, When
from edutensor.viz.scene.marks import Align


def legend(entries: Iterable[tuple[str, str]]) -> Text:
    """A row of meanings with their colours."""
    return Text(*(Span(text, key=color) for text, color in entries), size=13)


def changing(texts: Iterable[str | None], align: Align = "right", **style: Any) -> Changing:
    """A cell with a text for each step, in the `style` of a `Span`. None leaves it empty."""
    return Changing([Text(Span(x, **style), align=align, steps=steps) for x, steps in runs(texts)])


def empty_scene(text: str) -> Scene:
    """The picture of a view that has nothing to show."""
    scene = Scene(NARROW)
    scene.height = scene.paragraph(16, 16, NARROW - 32, text, size=16, color=colors.MUTED) + 16
    return scene


def device_badge(device: str, name: str = "") -> Span:
    """A device's name, or another `name`, in a frame of the device's colour."""
    color = device_color(device)
    return Span(name or device, bold=True, fill=tint(color, 0.3), edge=color)


def heading(title: str, note: str = "", steps: When = None) -> Text:
    return Text(Span(title, bold=True), Span(note, color=colors.MUTED), size=15, steps=steps)


def code_strip(places: Sequence[Source | str]) -> Column:
    """A strip with each step's line of the program, or else its heading."""
    lines = [
        heading(place, steps=steps)
        if isinstance(place, str)
        else Text(Span(place[0], color=colors.MUTED), Span(place[1], mono=True), steps=steps)
        for place, steps in runs(x if isinstance(x, str) else (str(x), x.text) for x in places)
    ]
    return Column([Deck(lines)], fill=colors.PANEL)


def code_line(text: str, size: float) -> Text:
    """A line of code that keeps its indentation where it wraps."""
    indent = min(20, len(text) - len(text.lstrip()))
    return Text(Span(text.strip(), mono=True), size=size, indent=indent)
