"""`viz.tabs`: all the views of a recording under one slider."""

from edutensor.viz.tabs_view.view import tabs

__all__ = ["tabs"]
