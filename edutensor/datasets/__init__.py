"""Data to learn from. Each function returns `(inputs, labels)`, and none downloads anything."""

from edutensor.datasets.curves import moons, spirals
from edutensor.datasets.examples import Examples
from edutensor.datasets.handwriting import digits

__all__ = ["Examples", "digits", "moons", "spirals"]
