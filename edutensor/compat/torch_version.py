"""`torch.__version__`: the PyTorch that edutensor follows, as text that compares as a version."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

PYTORCH_VERSION = "2.13.0+edutensor"


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[str, Any], bool]:
    def method(self: str, other: Any) -> bool:
        from packaging.version import InvalidVersion, Version

        text = ".".join(map(str, other)) if isinstance(other, tuple | list) else str(other)
        try:
            return compare(Version(self), Version(text))
        except InvalidVersion:
            return compare(str(self), other)

    return method


class TorchVersion(str):
    """Compares with text, a tuple or a `Version` number by number, so that 2.13 is after 2.9."""

    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __hash__ = str.__hash__
