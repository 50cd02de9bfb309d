"""Reverse-mode differentiation. Ops leave a graph behind, and a walk carries gradients back.

Read `graph`, `op`, `walk` and `gradients`. The other modules are special cases.
"""

from typing import TYPE_CHECKING

from edutensor import absent, on_demand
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
_ON_DEMAND = {"Variable": "compat.methods", "set_detect_anomaly": "compat.modes"}
__all__ += _ON_DEMAND

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in _ON_DEMAND:
            return on_demand.load(_ON_DEMAND[name], name)
        raise absent.missing("autograd", name, __all__)
