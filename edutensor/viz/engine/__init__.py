"""The scene engine: a view is drawn once, and that one scene serves every output.

Each mark of a `Scene` knows the steps at which it shows. A `View` adds a sentence for each step,
and from the two come the live widget, the still picture, the HTML file and the text.
"""

from edutensor.viz.engine import colors
from edutensor.viz.engine.colors import device_color, tint
from edutensor.viz.engine.fonts import fit, measure, wrap
from edutensor.viz.engine.scene import WIDTH, Point, Scene, since
from edutensor.viz.engine.view import View

__all__ = [
    "WIDTH",
    "Point",
    "Scene",
    "View",
    "colors",
    "device_color",
    "fit",
    "measure",
    "since",
    "tint",
    "wrap",
]
