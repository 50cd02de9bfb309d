"""`cuda.amp`, the older spelling of `amp`, whose calls name no device."""

from typing import Any

from edutensor.compat import amp

__all__ = ["GradScaler", "autocast"]


class GradScaler(amp.GradScaler):
    """`amp.GradScaler("cuda", ...)`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)


def autocast(
    enabled: bool = True, dtype: object = None, cache_enabled: bool = True
) -> amp.autocast:
    """A `with` block or a decorator that changes nothing."""
    return amp.autocast("cuda", dtype, enabled, cache_enabled)
