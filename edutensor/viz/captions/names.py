"""Draws names. Long ones often differ only in their ends, so they are cut in the middle."""

from typing import Any

from edutensor.viz.scene import Scene
from edutensor.viz.scene.blocks import Span
from edutensor.viz.scene.fonts import SIZE, printable, shortened


def name_span(
    name: str, width: float = 290, *, bold: bool = False, hover: str | None = None, **style: Any
) -> Span:
    """A name for a table, which fits a phone's line. One that is cut shows whole on hover."""
    text = shortened(name, width, bold=bold)
    return Span(text, bold=bold, hover=hover or (name if text != name else None), **style)


def draw_name(
    scene: Scene,
    x: float,
    y: float,
    name: str,
    width: float,
    *,
    size: float = SIZE,
    bold: bool = False,
    **style: Any,
) -> float:
    """Like `Scene.text`. A name that is cut shows whole on hover."""
    text = shortened(name, width, size, bold)
    hover = name if text != printable(name) else None
    return scene.text(x, y, text, size=size, bold=bold, hover=hover, **style)
