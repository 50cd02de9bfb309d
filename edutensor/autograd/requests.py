"""The earlier name of `edutensor.autograd.gradients`, which stored pickles may hold."""

from edutensor.autograd.gradients import backward, grad

__all__ = ["backward", "grad"]
