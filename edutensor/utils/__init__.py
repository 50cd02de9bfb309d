"""Tools around a training loop: batches of data, and trading time for memory in backward."""

import typing as _typing

from edutensor import absent as _absent
from edutensor.utils import checkpoint, data

__all__ = ["checkpoint", "data"]

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _absent.missing("utils", name, __all__)
