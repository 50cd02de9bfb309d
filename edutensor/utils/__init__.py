"""Tools around a training loop: batches of data, and trading time for memory in backward."""

from edutensor import absent as _absent
from edutensor.utils import checkpoint, data, tensorboard

__all__ = ["checkpoint", "data", "tensorboard"]

_absent.explain_missing_names(globals())
