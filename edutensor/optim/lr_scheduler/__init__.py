"""A scheduler changes an optimizer's learning rate as training goes on.

Large steps make quick progress at first, and small ones settle into the minimum.
"""

import typing as _typing

from edutensor import absent as _absent
from edutensor.optim.lr_scheduler.base import LRScheduler
from edutensor.optim.lr_scheduler.combined import ChainedScheduler, SequentialLR
from edutensor.optim.lr_scheduler.factors import (
    ConstantLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiplicativeLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from edutensor.optim.lr_scheduler.plateau import ReduceLROnPlateau
from edutensor.optim.lr_scheduler.waves import (
    CosineAnnealingLR,
    CosineAnnealingWarmRestarts,
    OneCycleLR,
)

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

_LRScheduler = LRScheduler  # the name that older programs derive from

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _absent.missing("optim.lr_scheduler", name, __all__)
