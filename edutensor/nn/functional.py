"""The layers and losses as plain functions, which are given their weights and keep no state."""

import typing as _typing

from edutensor import absent as _absent
from edutensor.nn.activations import gelu, relu
from edutensor.nn.attention import scaled_dot_product_attention
from edutensor.nn.convolution import conv2d
from edutensor.nn.dense import linear
from edutensor.nn.embeddings import embedding, one_hot
from edutensor.nn.losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss, nll_loss
from edutensor.nn.normalization import batch_norm, layer_norm
from edutensor.nn.pooling import avg_pool2d, max_pool2d
from edutensor.nn.regularization import dropout
from edutensor.nn.shapes import pad
from edutensor.ops.exponentials import log_softmax, softmax
from edutensor.ops.unary import sigmoid, tanh

__all__ = [
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "layer_norm",
    "linear",
    "log_softmax",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "one_hot",
    "pad",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "softmax",
    "tanh",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _absent.missing("nn.functional", name, __all__)
