"""`viz.training`: curves of loss and accuracy, beside the model's predictions."""

from edutensor.viz.training_view.view import TrainingView, training

__all__ = ["TrainingView", "training"]
