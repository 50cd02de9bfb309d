"""`viz.compare`: the costs of two recordings, side by side."""

from edutensor.viz.compare_view.view import compare

__all__ = ["compare"]
