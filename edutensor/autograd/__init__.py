"""Reverse-mode differentiation. Ops leave a graph behind, and a walk carries gradients back.

Read `graph`, then `op`, then `walk`.
"""

from typing import TYPE_CHECKING

from edutensor import absent
from edutensor.autograd.checks import GradcheckError, gradcheck
from edutensor.autograd.function import Function, FunctionCtx
from edutensor.autograd.modes import detect_anomaly
from edutensor.autograd.requests import backward, grad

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
