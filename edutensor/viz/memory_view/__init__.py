"""`viz.memory`: each device's footprint, as a chart and as a map of addresses."""

from edutensor.viz.memory_view.view import memory

__all__ = ["memory"]
