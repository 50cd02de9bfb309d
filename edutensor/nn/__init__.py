"""Layers, losses, and the `Module` from which models are built.

Each file in `modules/` holds one family of layers with its functions, which `functional` lists.
"""

from edutensor import absent as _absent
from edutensor.nn import functional, init, parallel, utils
from edutensor.nn.modules.activation import (
    ELU,
    GELU,
    GLU,
    SELU,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Mish,
    PReLU,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from edutensor.nn.modules.attention import MultiheadAttention
from edutensor.nn.modules.batchnorm import (
    BatchNorm1d,
    BatchNorm2d,
    LazyBatchNorm1d,
    LazyBatchNorm2d,
)
from edutensor.nn.modules.container import (
    ModuleDict,
    ModuleList,
    ParameterDict,
    ParameterList,
    Sequential,
)
from edutensor.nn.modules.conv import (
    Conv1d,
    Conv2d,
    ConvTranspose2d,
    LazyConv1d,
    LazyConv2d,
    LazyConvTranspose2d,
)
from edutensor.nn.modules.distance import CosineSimilarity
from edutensor.nn.modules.dropout import Dropout, Dropout2d
from edutensor.nn.modules.flatten import Flatten, Unflatten
from edutensor.nn.modules.instancenorm import InstanceNorm2d
from edutensor.nn.modules.linear import Identity, LazyLinear, Linear
from edutensor.nn.modules.loss import (
    BCELoss,
    BCEWithLogitsLoss,
    CosineEmbeddingLoss,
    CrossEntropyLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MarginRankingLoss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
    TripletMarginLoss,
)
from edutensor.nn.modules.module import Module
from edutensor.nn.modules.normalization import GroupNorm, LayerNorm, RMSNorm
from edutensor.nn.modules.padding import ReflectionPad2d, ZeroPad2d
from edutensor.nn.modules.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AvgPool1d,
    AvgPool2d,
    MaxPool1d,
    MaxPool2d,
)
from edutensor.nn.modules.rnn import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from edutensor.nn.modules.sparse import Embedding
from edutensor.nn.modules.transformer import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)
from edutensor.nn.modules.upsampling import Upsample
from edutensor.nn.parallel import DataParallel
from edutensor.nn.parameter import Parameter, UninitializedParameter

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

_absent.explain_missing_names(globals())
