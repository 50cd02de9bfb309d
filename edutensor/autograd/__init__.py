"""Reverse-mode differentiation. Ops leave a graph behind, and a walk carries gradients back.

Read `graph`, `op`, `walk` and `gradients`. The other modules are special cases.
"""

from typing import TYPE_CHECKING

from edutensor import absent
from edutensor.autograd.checks import GradcheckError, gradcheck
from edutensor.autograd.function import Function, FunctionCtx
from edutensor.autograd.gradients import backward, grad
from edutensor.autograd.modes import detect_anomaly

__all__ = [
    "Function",
    "FunctionCtx",
    "GradcheckError",
    "backward",
    "detect_anomaly",
    "grad",
    "gradcheck",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        raise absent.missing("autograd", name, __all__)
