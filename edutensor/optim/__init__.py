"""Optimizers, and schedules for their learning rates."""

from edutensor import absent as _absent
from edutensor.optim import lr_scheduler
from edutensor.optim.adadelta import Adadelta
from edutensor.optim.adagrad import Adagrad
from edutensor.optim.adam import Adam, AdamW
from edutensor.optim.lbfgs import LBFGS
from edutensor.optim.optimizer import Optimizer
from edutensor.optim.rmsprop import RMSprop
from edutensor.optim.sgd import SGD

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "lr_scheduler",
]

_absent.explain_missing_names(globals())
