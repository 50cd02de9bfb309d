"""The layers and losses as plain functions, which are given their weights and keep no state."""

from edutensor import absent as _absent
from edutensor.nn.modules.activation import elu as elu
from edutensor.nn.modules.activation import gelu as gelu
from edutensor.nn.modules.activation import glu as glu
from edutensor.nn.modules.activation import hardsigmoid as hardsigmoid
from edutensor.nn.modules.activation import hardswish as hardswish
from edutensor.nn.modules.activation import hardtanh as hardtanh
from edutensor.nn.modules.activation import leaky_relu as leaky_relu
from edutensor.nn.modules.activation import log_softmax as log_softmax
from edutensor.nn.modules.activation import logsigmoid as logsigmoid
from edutensor.nn.modules.activation import mish as mish
from edutensor.nn.modules.activation import prelu as prelu
from edutensor.nn.modules.activation import relu as relu
from edutensor.nn.modules.activation import relu6 as relu6
from edutensor.nn.modules.activation import selu as selu
from edutensor.nn.modules.activation import silu as silu
from edutensor.nn.modules.activation import softmax as softmax
from edutensor.nn.modules.activation import softplus as softplus
from edutensor.nn.modules.attention import (
    scaled_dot_product_attention as scaled_dot_product_attention,
)
from edutensor.nn.modules.batchnorm import batch_norm as batch_norm
from edutensor.nn.modules.conv import conv1d as conv1d
from edutensor.nn.modules.conv import conv2d as conv2d
from edutensor.nn.modules.conv import conv_transpose2d as conv_transpose2d
from edutensor.nn.modules.distance import cosine_similarity as cosine_similarity
from edutensor.nn.modules.distance import normalize as normalize
from edutensor.nn.modules.distance import pairwise_distance as pairwise_distance
from edutensor.nn.modules.dropout import dropout as dropout
from edutensor.nn.modules.dropout import dropout2d as dropout2d
from edutensor.nn.modules.linear import linear as linear
from edutensor.nn.modules.loss import binary_cross_entropy as binary_cross_entropy
from edutensor.nn.modules.loss import (
    binary_cross_entropy_with_logits as binary_cross_entropy_with_logits,
)
from edutensor.nn.modules.loss import cosine_embedding_loss as cosine_embedding_loss
from edutensor.nn.modules.loss import cross_entropy as cross_entropy
from edutensor.nn.modules.loss import huber_loss as huber_loss
from edutensor.nn.modules.loss import kl_div as kl_div
from edutensor.nn.modules.loss import l1_loss as l1_loss
from edutensor.nn.modules.loss import margin_ranking_loss as margin_ranking_loss
from edutensor.nn.modules.loss import mse_loss as mse_loss
from edutensor.nn.modules.loss import nll_loss as nll_loss
from edutensor.nn.modules.loss import smooth_l1_loss as smooth_l1_loss
from edutensor.nn.modules.loss import triplet_margin_loss as triplet_margin_loss
from edutensor.nn.modules.normalization import group_norm as group_norm
from edutensor.nn.modules.normalization import layer_norm as layer_norm
from edutensor.nn.modules.normalization import rms_norm as rms_norm
from edutensor.nn.modules.padding import pad as pad
from edutensor.nn.modules.pixelshuffle import pixel_shuffle as pixel_shuffle
from edutensor.nn.modules.pooling import adaptive_avg_pool1d as adaptive_avg_pool1d
from edutensor.nn.modules.pooling import adaptive_avg_pool2d as adaptive_avg_pool2d
from edutensor.nn.modules.pooling import adaptive_avg_pool3d as adaptive_avg_pool3d
from edutensor.nn.modules.pooling import adaptive_max_pool1d as adaptive_max_pool1d
from edutensor.nn.modules.pooling import adaptive_max_pool2d as adaptive_max_pool2d
from edutensor.nn.modules.pooling import avg_pool1d as avg_pool1d
from edutensor.nn.modules.pooling import avg_pool2d as avg_pool2d
from edutensor.nn.modules.pooling import max_pool1d as max_pool1d
from edutensor.nn.modules.pooling import max_pool2d as max_pool2d
from edutensor.nn.modules.sparse import embedding as embedding
from edutensor.nn.modules.sparse import one_hot as one_hot
from edutensor.nn.modules.upsampling import interpolate as interpolate
from edutensor.nn.modules.vision import affine_grid as affine_grid
from edutensor.nn.modules.vision import grid_sample as grid_sample
from edutensor.ops.unary import sigmoid as sigmoid
from edutensor.ops.unary import tanh as tanh

_absent.export_imports(globals())

for _function in map(globals().__getitem__, globals()["__all__"]):  # pickles name this path
    if _function.__module__.startswith("edutensor.nn."):
        _function.__module__ = __name__
