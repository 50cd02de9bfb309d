"""PyTorch keeps each layer in a module below `nn.modules`. Every such path leads here."""

import sys
from typing import Any

from edutensor import nn
from edutensor.nn.convolution import Convolution as _ConvNd
from edutensor.nn.dense import Linear as NonDynamicallyQuantizableLinear
from edutensor.nn.losses import Loss as _Loss
from edutensor.nn.normalization import _BatchNorm

__path__: list[str] = []  # PyTorch has modules below this one, and Python looks only in packages
__all__ = ["NonDynamicallyQuantizableLinear", "_BatchNorm", "_ConvNd", "_Loss"]
__all__ += nn.__all__

_FAMILIES = (
    "activation batchnorm container conv distance dropout flatten instancenorm lazy linear loss "
    "module normalization padding pooling rnn sparse transformer upsampling"
)
for _family in _FAMILIES.split():
    sys.modules[f"{__name__}.{_family}"] = globals()[_family] = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(nn, name)
