"""Tools around a model: clipping its gradients, and batching sequences for it."""

import typing as _typing

from edutensor import absent as _absent
from edutensor.nn.utils import rnn
from edutensor.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn"]

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _absent.missing("nn.utils", name, __all__)
