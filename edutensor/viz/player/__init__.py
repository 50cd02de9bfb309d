"""Shows a scene step by step.

A `View` adds a sentence for each step to a scene. From the two come the page that
the scripts play, the still picture and the text.
"""

from edutensor.viz.player.view import Place, View

__all__ = ["Place", "View"]
