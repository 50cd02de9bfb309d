"""Layers, losses, and the `Module` from which models are built.

Each file holds one family: its ops, its functions and its layers. `functional` lists the functions.
"""

import typing as _typing

from edutensor import absent as _absent
from edutensor import on_demand as _on_demand
from edutensor.nn import functional, init, parallel, utils
from edutensor.nn.activations import GELU, LogSoftmax, ReLU, Sigmoid, Softmax, Tanh
from edutensor.nn.containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from edutensor.nn.convolution import Conv2d
from edutensor.nn.dense import Linear
from edutensor.nn.distances import (
    CosineEmbeddingLoss,
    CosineSimilarity,
    MarginRankingLoss,
    TripletMarginLoss,
)
from edutensor.nn.embeddings import Embedding
from edutensor.nn.example_norms import GroupNorm, InstanceNorm2d, RMSNorm
from edutensor.nn.lazy import (
    LazyBatchNorm1d,
    LazyBatchNorm2d,
    LazyConv1d,
    LazyConv2d,
    LazyConvTranspose2d,
    LazyLinear,
    UninitializedParameter,
)
from edutensor.nn.losses import BCEWithLogitsLoss, CrossEntropyLoss, MSELoss, NLLLoss
from edutensor.nn.module import Module
from edutensor.nn.multihead import MultiheadAttention
from edutensor.nn.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from edutensor.nn.parallel import DataParallel
from edutensor.nn.parameter import Parameter
from edutensor.nn.pooling import AvgPool2d, MaxPool2d
from edutensor.nn.probability_losses import BCELoss, KLDivLoss
from edutensor.nn.rectifiers import (
    ELU,
    GLU,
    SELU,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    Mish,
    PReLU,
    ReLU6,
    SiLU,
    Softplus,
)
from edutensor.nn.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from edutensor.nn.regularization import Dropout, Dropout2d
from edutensor.nn.resizing import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    Upsample,
)
from edutensor.nn.robust_losses import HuberLoss, L1Loss, SmoothL1Loss
from edutensor.nn.sequences import AvgPool1d, Conv1d, MaxPool1d
from edutensor.nn.shapes import Flatten, Identity, ReflectionPad2d, Unflatten, ZeroPad2d
from edutensor.nn.transformer import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)
from edutensor.nn.transposed_convolution import ConvTranspose2d

__all__ = [
    "ELU",
    "GELU",
    "GLU",
    "GRU",
    "LSTM",
    "RNN",
    "SELU",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "CosineEmbeddingLoss",
    "CosineSimilarity",
    "CrossEntropyLoss",
    "DataParallel",
    "Dropout",
    "Dropout2d",
    "Embedding",
    "Flatten",
    "GRUCell",
    "GroupNorm",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "HuberLoss",
    "Identity",
    "InstanceNorm2d",
    "KLDivLoss",
    "L1Loss",
    "LSTMCell",
    "LayerNorm",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConvTranspose2d",
    "LazyLinear",
    "LeakyReLU",
    "Linear",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "MarginRankingLoss",
    "MaxPool1d",
    "MaxPool2d",
    "Mish",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiheadAttention",
    "NLLLoss",
    "PReLU",
    "Parameter",
    "ParameterDict",
    "ParameterList",
    "RMSNorm",
    "RNNCell",
    "ReLU",
    "ReLU6",
    "ReflectionPad2d",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "SmoothL1Loss",
    "Softmax",
    "Softplus",
    "Tanh",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "TripletMarginLoss",
    "Unflatten",
    "UninitializedParameter",
    "Upsample",
    "ZeroPad2d",
    "functional",
    "init",
    "parallel",
    "utils",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        if name == "modules":
            return _on_demand.load("nn.modules", "")
        raise _absent.missing("nn", name, __all__)
