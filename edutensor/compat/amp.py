"""Mixed precision is a hint for speed. Here ops keep their dtypes, so no loss needs scaling."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from edutensor import absent
from edutensor.autograd.modes import Switch

__all__ = ["GradScaler", "autocast"]

T = TypeVar("T")


class autocast(Switch):
    """A `with` block or a decorator that changes nothing."""

    def __init__(
        self,
        device_type: str,
        dtype: object = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        super().__init__()


class GradScaler:
    """PyTorch's scaler as it is when it is switched off."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        pass

    def scale(self, outputs: T) -> T:
        """The loss as it is."""
        return outputs

    def unscale_(self, optimizer: object) -> None:
        """Leave the gradients as they are."""

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """`optimizer.step()`."""
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: object = None) -> None:
        """Leave the scale at 1."""

    def get_scale(self) -> float:
        """1."""
        return 1.0

    def is_enabled(self) -> bool:
        """False."""
        return False

    def state_dict(self) -> dict[str, Any]:
        """An empty dict."""
        return {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Ignore a saved state."""


if not TYPE_CHECKING:

    def __getattr__(name):
        raise absent.missing("amp", name, __all__)
