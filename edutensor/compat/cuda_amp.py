"""`cuda.amp`, the older spelling of `amp`, whose calls name no device."""

from functools import partial

from edutensor.compat import amp

__all__ = ["GradScaler", "autocast"]

GradScaler = partial(amp.GradScaler, "cuda")


def autocast(
    enabled: bool = True, dtype: object = None, cache_enabled: bool = True
) -> amp.autocast:
    """A `with` block or a decorator that changes nothing."""
    return amp.autocast("cuda", dtype, enabled, cache_enabled)
