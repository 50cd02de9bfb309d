"""`viz.gradients`: the norm of each layer's gradient, on a logarithmic scale."""

from edutensor.viz.gradients_view.view import gradients

__all__ = ["gradients"]
