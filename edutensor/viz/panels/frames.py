"""The pieces of picture that views of a recording share, so that each looks the same in all."""

from collections.abc import Iterable, Sequence

from edutensor.recording.log import Source
from edutensor.viz.captions.event_groups import runs
from edutensor.viz.scene import Scene, colors, device_color, measure, tint
from edutensor.viz.scene.blocks import NARROW, Column, Deck, Span, Text, When
from edutensor.viz.scene.scene import Steps


def draw_device(
    scene: Scene,
    frame: tuple[float, float, float, float],
    device: str,
    steps: Steps = None,
    hover: str | None = None,
) -> float:
    """A panel in a device's colour, given its x, y, width and height. Its name is in the corner,
    with its middle 22 below the top. Returns the x at which the name ends."""
    (x, y, width, _), color = frame, device_color(device)
    scene.box(*frame, fill=tint(color, 0.07), edge=color, thickness=2, radius=10, steps=steps)
    room = min(width - 130, 200)
    name = scene.badge(x + 10, y + 22, device, color, size=15, width=room, steps=steps, hover=hover)
    return x + 10 + name


def draw_code(scene: Scene, places: Sequence[Source | str]) -> None:
    """A strip along the top with each step's line of the program, or else its heading."""
    scene.box(16, 6, scene.width - 32, 30, fill=colors.PANEL, radius=6)
    for place, steps in runs(x if isinstance(x, str) else (str(x), x.text) for x in places):
        if isinstance(place, str):
            scene.text(28, 21, place, size=15, bold=True, width=scene.width - 56, steps=steps)
            continue
        x = 42 + scene.text(28, 21, place[0], color=colors.MUTED, width=260, steps=steps)
        scene.text(x, 21, place[1], size=15, mono=True, width=scene.width - 28 - x, steps=steps)


def draw_legend(scene: Scene, x: float, y: float, entries: Iterable[tuple[str, str]]) -> float:
    """A row of colours with their meanings. Returns the x at which it ends."""
    for text, color in entries:
        scene.box(x, y - 7, 14, 14, fill=color, radius=3)
        scene.text(x + 20, y, text, size=13)
        x += 38 + measure(text, 13)
    return x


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
