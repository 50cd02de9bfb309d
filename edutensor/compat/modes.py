"""PyTorch's other names for the switches of autograd."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self, cast

from edutensor.autograd.modes import Switch


class inference_mode(Switch):
    """`no_grad`. Its results are ordinary tensors, which a later graph may use."""

    def __new__(cls, mode: bool | Callable[..., Any] = True) -> Self:
        return cast(Self, cls()(mode)) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: bool = True) -> None:
        super().__init__(grad=not mode)


class set_detect_anomaly(Switch):
    """`detect_anomaly`, by a flag. Without `with`, it holds until the next call."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        super().__init__(anomaly=mode and check_nan)
        super().__enter__()

    def __enter__(self) -> None:
        """The switch is set already."""
