"""What PyTorch's `autograd` adds to the backward pass in `edutensor.core`."""

from edutensor import absent
from edutensor.autograd import functional
from edutensor.autograd.anomalies import detect_anomaly, set_detect_anomaly
from edutensor.autograd.checks import GradcheckError, gradcheck
from edutensor.autograd.function import Function, FunctionCtx
from edutensor.autograd.gradients import Variable, backward, grad

__all__ = [
    "Function",
    "FunctionCtx",
    "GradcheckError",
    "Variable",
    "backward",
    "detect_anomaly",
    "functional",
    "grad",
    "gradcheck",
    "set_detect_anomaly",
]

absent.explain_missing_names(globals())
