"""`viz.placement`: which storages live on which device."""

from edutensor.viz.placement_view.view import placement

__all__ = ["placement"]
