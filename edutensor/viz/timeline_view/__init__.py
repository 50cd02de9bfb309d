"""`viz.timeline`: the host and each device's queue over time."""

from edutensor.viz.timeline_view.view import TimelineView, timeline

__all__ = ["TimelineView", "timeline"]
