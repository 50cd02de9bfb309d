"""Mixed precision: `autocast` chooses each op's dtype, and `GradScaler` saves small gradients.

The casts are made in `ops/autocasting.py`, by the lists in `ops/autocast_lists.py`.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

from edutensor import absent
from edutensor.autograd.modes import Switch
from edutensor.compat.grad_scaler import GradScaler
from edutensor.core import dtypes
from edutensor.core.dtypes import DType, DTypeLike
from edutensor.ops import autocasting
from edutensor.registry import Device
from edutensor.registry.handle import cuda_devices

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]

_ONLY_IN_PYTORCH = ("mps", "xpu")


def _types(device_type: str) -> list[str]:
    """The `type` of each device that a name stands for."""
    if not isinstance(device_type, str):
        raise ValueError(
            f"device_type is a string such as 'cpu' or 'cuda', not {device_type!r}. For a tensor's "
            "device, pass x.device.type."
        )
    if device_type.partition(":")[0] == "cuda":
        return list(dict.fromkeys(device.type for device in cuda_devices()))
    if device_type in _ONLY_IN_PYTORCH:
        return []
    return list(dict.fromkeys([Device(device_type).type, device_type]))


def _setting(device_type: str) -> autocasting.Setting | None:
    now = autocasting.settings()
    return next((now[name] for name in _types(device_type) if name in now), None) if now else None


class autocast(Switch):
    """A `with` block or a decorator, in which products run in 16 bits and losses in float32.

    It acts on the tensors whose `device.type` is `device_type`. The dtype is bfloat16 for "cpu" and
    otherwise float16, unless it is given. Call `backward` after the block.
    """

    def __init__(
        self,
        device_type: str,
        dtype: DTypeLike | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        types, is_host = _types(device_type), device_type == "cpu"
        narrow = get_autocast_dtype(device_type) if dtype is None else dtypes.as_dtype(dtype)
        problem = ""
        if not types:
            problem = f"{device_type!r} stands for no device here. Pass a tensor's x.device.type"
        elif narrow not in (dtypes.float16, dtypes.bfloat16) and (
            is_host or not narrow.is_floating_point
        ):
            problem = f"its dtype must be float16 or bfloat16, not {narrow.name}"
        if enabled and problem:
            warnings.warn(f"autocast is switched off, because {problem}.", stacklevel=2)
        if cache_enabled is None:
            cache_enabled = all(each.caches for each in autocasting.settings().values())
        setting = autocasting.Setting(narrow, bool(enabled and not problem), is_host, cache_enabled)
        changes = dict.fromkeys(types, setting)
        super().__init__(autocasting.swap, functools.partial(autocasting.nested, changes))


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether `autocast` is on for a type of device, in this thread."""
    setting = _setting(device_type)
    return setting is not None and setting.is_enabled


def get_autocast_dtype(device_type: str) -> DType:
    """The dtype in which `autocast` runs products on a type of device."""
    if setting := _setting(device_type):
        return setting.dtype
    return dtypes.bfloat16 if device_type == "cpu" else dtypes.float16


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: DType | None = None
) -> Any:
    """Decorates a `Function`'s forward. With `cast_inputs` it runs in that dtype, not autocast."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        is_enabled = is_autocast_enabled(device_type)
        ctx._autocast = get_autocast_dtype(device_type), is_enabled and cast_inputs is None
        if not (cast_inputs and is_enabled):
            return fwd(ctx, *args, **kwargs)
        args = autocasting.cast(args, cast_inputs)
        kwargs = {name: autocasting.cast(x, cast_inputs) for name, x in kwargs.items()}
        with autocast(device_type, enabled=False):
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorates a `Function`'s backward, to run with the autocast that `custom_fwd` noted."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        if not hasattr(ctx, "_autocast"):
            raise RuntimeError("custom_bwd needs custom_fwd on the forward of the same Function.")
        with autocast(device_type, *ctx._autocast):
            return bwd(ctx, *grads)

    return backward


absent.explain_missing_names(globals())
