"""The layers and losses as plain functions, which are given their weights and keep no state."""

import typing as _typing

from edutensor import absent as _absent
from edutensor.nn.activations import gelu, relu
from edutensor.nn.dense import linear
from edutensor.nn.losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss, nll_loss
from edutensor.nn.shapes import pad
from edutensor.ops.exponentials import log_softmax, softmax
from edutensor.ops.unary import sigmoid, tanh

__all__ = [
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "gelu",
    "linear",
    "log_softmax",
    "mse_loss",
    "nll_loss",
    "pad",
    "relu",
    "sigmoid",
    "softmax",
    "tanh",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _absent.missing("nn.functional", name, __all__)
