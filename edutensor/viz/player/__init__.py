"""Shows a scene step by step.

A `SteppedView` adds a sentence for each step to a scene. From the two come the page that
`player.js` plays, the still picture and the text.
"""

from edutensor.viz.player.view import SteppedView

View = SteppedView
"""Its public name, `viz.View`."""

__all__ = ["SteppedView", "View"]
