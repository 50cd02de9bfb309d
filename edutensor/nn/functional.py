"""The layers and losses as plain functions, which are given their weights and keep no state."""

import typing as _typing

from edutensor import absent as _absent
from edutensor.nn.activations import gelu, relu
from edutensor.nn.attention import scaled_dot_product_attention
from edutensor.nn.convolution import conv2d
from edutensor.nn.dense import linear
from edutensor.nn.distances import (
    cosine_embedding_loss,
    cosine_similarity,
    margin_ranking_loss,
    normalize,
    pairwise_distance,
    triplet_margin_loss,
)
from edutensor.nn.embeddings import embedding, one_hot
from edutensor.nn.example_norms import group_norm, rms_norm
from edutensor.nn.losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss, nll_loss
from edutensor.nn.normalization import batch_norm, layer_norm
from edutensor.nn.pooling import avg_pool2d, max_pool2d
from edutensor.nn.probability_losses import binary_cross_entropy, kl_div
from edutensor.nn.rectifiers import (
    elu,
    glu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    logsigmoid,
    mish,
    prelu,
    relu6,
    selu,
    silu,
    softplus,
)
from edutensor.nn.regularization import dropout, dropout2d
from edutensor.nn.resizing import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    interpolate,
)
from edutensor.nn.robust_losses import huber_loss, l1_loss, smooth_l1_loss
from edutensor.nn.sequences import avg_pool1d, conv1d, max_pool1d
from edutensor.nn.shapes import pad
from edutensor.nn.transposed_convolution import conv_transpose2d
from edutensor.ops.exponentials import log_softmax, softmax
from edutensor.ops.unary import sigmoid, tanh

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "cosine_embedding_loss",
    "cosine_similarity",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "glu",
    "group_norm",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "huber_loss",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "margin_ranking_loss",
    "max_pool1d",
    "max_pool2d",
    "mish",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "pairwise_distance",
    "prelu",
    "relu",
    "relu6",
    "rms_norm",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "tanh",
    "triplet_margin_loss",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _absent.missing("nn.functional", name, __all__)
