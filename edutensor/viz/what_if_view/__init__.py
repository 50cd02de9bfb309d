"""`viz.what_if`: controls that run some code again, and show its view."""

from edutensor.viz.what_if_view.view import what_if

__all__ = ["what_if"]
