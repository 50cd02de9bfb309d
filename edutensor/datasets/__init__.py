"""Data to learn from. Each function returns `(inputs, labels)`, and none downloads anything."""

from edutensor.datasets.curves import moons, spirals
from edutensor.datasets.examples import Examples
from edutensor.datasets.handwriting import digits
from edutensor.datasets.idx import mnist

__all__ = ["Examples", "digits", "mnist", "moons", "spirals"]
