"""Tools around a model: clipping its gradients, and batching sequences for it."""

from edutensor import absent as _absent
from edutensor.nn.utils import rnn
from edutensor.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn"]

_absent.explain_missing_names(globals())
