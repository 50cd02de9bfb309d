"""Layers, losses, and the `Module` from which models are built.

Each file holds one family: its ops, its functions and its layers. `functional` lists the functions.
"""

import typing as _typing

from edutensor import absent as _absent
from edutensor.nn import functional, init, utils
from edutensor.nn.activations import GELU, LogSoftmax, ReLU, Sigmoid, Softmax, Tanh
from edutensor.nn.containers import (
    ModuleDict,
    ModuleList,
    ParameterDict,
    ParameterList,
    Sequential,
)
from edutensor.nn.convolution import Conv2d
from edutensor.nn.dense import Linear
from edutensor.nn.embeddings import Embedding
from edutensor.nn.losses import BCEWithLogitsLoss, CrossEntropyLoss, MSELoss, NLLLoss
from edutensor.nn.module import Module
from edutensor.nn.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from edutensor.nn.parameter import Parameter
from edutensor.nn.pooling import AvgPool2d, MaxPool2d
from edutensor.nn.regularization import Dropout
from edutensor.nn.shapes import Flatten, Identity

__all__ = [
    "GELU",
    "AvgPool2d",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "Identity",
    "LayerNorm",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ParameterDict",
    "ParameterList",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "functional",
    "init",
    "utils",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _absent.missing("nn", name, __all__)
