"""`cuda.amp`, the older spelling of `amp`, whose calls name no device."""

from typing import Any

from edutensor.compat import amp
from edutensor.core.dtypes import DTypeLike

__all__ = ["GradScaler", "autocast"]


class GradScaler(amp.GradScaler):
    """`amp.GradScaler("cuda", ...)`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)


def autocast(
    enabled: bool = True, dtype: DTypeLike | None = None, cache_enabled: bool = True
) -> amp.autocast:
    """`amp.autocast("cuda", ...)`, whose dtype is float16 unless it is given."""
    return amp.autocast("cuda", dtype or "float16", enabled, cache_enabled)
