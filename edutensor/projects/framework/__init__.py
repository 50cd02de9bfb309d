"""The checks of the project "A framework of your own". Each takes the project's folder."""

from edutensor.projects.framework.bridge import recorded, strided
from edutensor.projects.framework.check_arrays import broadcasting, layout, reductions, views
from edutensor.projects.framework.check_autograd import convolution, ops, walk
from edutensor.projects.framework.check_layers import adam, digits, layers
from edutensor.projects.framework.harness import stages

__all__ = [
    "STAGES",
    "adam",
    "broadcasting",
    "convolution",
    "digits",
    "layers",
    "layout",
    "load",
    "ops",
    "recorded",
    "reductions",
    "strided",
    "views",
    "walk",
]

STAGES, load = stages.checks, stages.load
