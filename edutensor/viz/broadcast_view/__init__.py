"""`viz.broadcast`: how two shapes are lined up and stretched."""

from edutensor.viz.broadcast_view.view import broadcast

__all__ = ["broadcast"]
