"""Draws names. Long ones often differ only in their ends, so they are cut in the middle."""

from typing import Any

from edutensor.viz.scene import Scene, measure
from edutensor.viz.scene.fonts import SIZE, fit, printable


def shortened(name: str, width: float, size: float = SIZE, bold: bool = False) -> str:
    """`TransformerEncoderLayer (layers.2)` becomes `Transfor… (layers.2)`."""
    name = printable(name)
    if measure(name, size, bold=bold) <= width + 1e-6:
        return name
    tail = fit(name[::-1], 0.65 * width, size, bold=bold).removesuffix("…")[::-1]
    start = next((tail.index(mark) for mark in (" (", ".") if mark in tail[:-6]), 0)
    tail = tail[start:].removeprefix(".")
    return fit(name, width - measure(tail, size, bold=bold), size, bold=bold) + tail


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
