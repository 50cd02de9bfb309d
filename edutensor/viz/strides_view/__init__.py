"""`viz.strides`: tensors over the storage that they read."""

from edutensor.viz.strides_view.view import strides

__all__ = ["strides"]
