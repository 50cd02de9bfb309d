"""The layers and losses as plain functions, which are given their weights and keep no state."""

from edutensor import absent as _absent
from edutensor.nn.modules.activation import (
    elu,
    gelu,
    glu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    logsigmoid,
    mish,
    prelu,
    relu,
    relu6,
    selu,
    silu,
    softplus,
)
from edutensor.nn.modules.attention import scaled_dot_product_attention
from edutensor.nn.modules.batchnorm import batch_norm
from edutensor.nn.modules.conv import conv1d, conv2d, conv_transpose2d
from edutensor.nn.modules.distance import cosine_similarity, normalize, pairwise_distance
from edutensor.nn.modules.dropout import dropout, dropout2d
from edutensor.nn.modules.linear import linear
from edutensor.nn.modules.loss import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cosine_embedding_loss,
    cross_entropy,
    huber_loss,
    kl_div,
    l1_loss,
    margin_ranking_loss,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
    triplet_margin_loss,
)
from edutensor.nn.modules.normalization import group_norm, layer_norm, rms_norm
from edutensor.nn.modules.padding import pad
from edutensor.nn.modules.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from edutensor.nn.modules.sparse import embedding, one_hot
from edutensor.nn.modules.upsampling import interpolate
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

for _function in map(globals().__getitem__, __all__):  # pickles then name this public path
    if _function.__module__.startswith("edutensor.nn."):
        _function.__module__ = __name__

_absent.explain_missing_names(globals())
