"""A view is drawn once, and that one scene serves every output.

Each mark of a `Scene` knows the steps at which it shows. The marks are painted as SVG, as pixels
or as a matplotlib figure. Text and tables that must wrap are `blocks`, around such drawings.
"""

from edutensor.viz.scene import colors
from edutensor.viz.scene.colors import device_color, tint
from edutensor.viz.scene.fonts import fit, measure, wrap
from edutensor.viz.scene.scene import WIDTH, Point, Scene, since

__all__ = [
    "WIDTH",
    "Point",
    "Scene",
    "colors",
    "device_color",
    "fit",
    "measure",
    "since",
    "tint",
    "wrap",
]
