"""Mixed precision. `autocast` is a hint for speed here, and ops keep their dtypes."""

from __future__ import annotations

from edutensor import absent
from edutensor.autograd.modes import Switch
from edutensor.compat.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast"]


class autocast(Switch):
    """A `with` block or a decorator that changes nothing."""

    def __init__(
        self,
        device_type: str,
        dtype: object = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        super().__init__(lambda value: value, enabled)


absent.explain_missing_names(globals())
