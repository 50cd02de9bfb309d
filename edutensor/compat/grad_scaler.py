"""Loss scaling. Small gradients round to 0 in float16, so backward starts from a larger loss.

The gradients are scaled back before the step. If any has overflowed, the step is skipped and the
scale shrinks. After a run of good steps it grows again.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import edutensor as et
from edutensor.ops import Tensor
from edutensor.registry.handle import cuda_devices


class GradScaler:
    """Scales the loss up and the gradients down, and skips a step whose gradients are not finite.

    For each batch call `scale(loss).backward()`, `step(optimizer)` and `update()`.
    """

    _enabled = False  # an older pickle is of a scaler that was always off

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device == "cuda" and not cuda_devices():
            warnings.warn(
                "GradScaler is switched off, because it is for 'cuda', which stands for no device "
                "here. To scale on any device, write GradScaler('cpu').",
                stacklevel=2,
            )
            enabled = False
        if enabled and not backoff_factor < 1 < growth_factor:
            raise AssertionError("growth_factor must be above 1, and backoff_factor below 1.")
        self._enabled, self._growth_interval = enabled, growth_interval
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_tracker = 0  # the good steps since the scale last changed
        self._rounds: dict[Any, dict[str, Any]] = {}  # what each optimizer has met since `update`
        self._scales: dict[et.Device, Tensor] = {}
        self._set_scale(init_scale)

    def _set_scale(self, scale: float) -> None:
        """The tensors are filled in place, so that a captured forward pass sees the new scale."""
        self._value = float(np.float32(scale))
        for x in self._scales.values():
            x.fill_(self._value)

    def _watched_by_capture(self, signature: Any) -> None:
        """A step that only calls `scale` is replayed whatever the scale and the count are."""
        only_scales = signature.names.isdisjoint({*dir(self)} - {"scale", "__class__"})
        signature.visit("scaler", (self._enabled, self._scales) if only_scales else vars(self))

    def scale(self, outputs: Any) -> Any:
        """A loss, or each of several, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            if (place := outputs.device) not in self._scales:
                self._scales[place] = et.full((), self._value, dtype=et.float32, device=place)
            return outputs * self._scales[place]
        if isinstance(outputs, str) or not isinstance(outputs, Iterable):
            raise ValueError(f"scale takes tensors, not {type(outputs).__name__}.")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, list | tuple) else scaled

    def unscale_(self, optimizer: Any) -> None:
        """Divide the gradients by the scale now, as before clipping. `step` then does not."""
        if not self._enabled:
            return
        if optimizer in self._rounds:
            raise RuntimeError(
                "These gradients have been unscaled already, by unscale_() or step(). "
                "Call update() at the end of each batch."
            )
        if not self._scales:
            raise AssertionError("No loss has been scaled. Call scaler.scale(loss).backward().")
        inverse = et.tensor(1 / self._value if self._value else np.inf, device="cpu")
        found = self._unscale_grads_(optimizer, inverse, et.zeros((), device="cpu"), False)
        self._rounds[optimizer] = {"found_inf_per_device": found, "has_stepped": False}

    @et.no_grad()
    def _unscale_grads_(
        self, optimizer: Any, inv_scale: Tensor, found_inf: Tensor, allow_fp16: bool
    ) -> dict[et.Device, Tensor]:
        """For each device, whether a gradient there is infinite or NaN."""
        params = (p for group in optimizer.param_groups for p in group["params"])
        grads = [p.grad for p in params if p.grad is not None]
        if not allow_fp16 and any(grad.dtype is et.float16 for grad in grads):
            raise ValueError(
                "Attempting to unscale FP16 gradients: the small ones would round to 0 again. "
                "Keep the parameters in float32, and cast them inside forward."
            )
        found: dict[et.Device, Tensor] = {}
        factor = float(inv_scale)
        for grad in grads:
            is_bad = ~grad.isfinite().all()
            found[grad.device] = found[grad.device] | is_bad if grad.device in found else is_bad
            grad.mul_(factor)
        # A gradient without values counts as finite, so that the step is taken and can be sized.
        return {at: et.tensor(False, device="cpu") if x.is_meta else x for at, x in found.items()}

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """`optimizer.step()` on the unscaled gradients, unless one of them is not finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("A closure's gradients cannot be unscaled. Call backward first.")
        if optimizer not in self._rounds:
            self.unscale_(optimizer)
        state = self._rounds[optimizer]
        if state["has_stepped"]:
            raise RuntimeError("This optimizer has stepped already. Call update() in between.")
        if not state["found_inf_per_device"]:
            raise AssertionError("No parameter has a gradient. Call scaler.scale(loss).backward().")
        result = self._maybe_opt_step(optimizer, state, *args, **kwargs)
        state["has_stepped"] = True
        return result

    def _maybe_opt_step(
        self, optimizer: Any, optimizer_state: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        has_overflowed = any(optimizer_state["found_inf_per_device"].values())
        return None if has_overflowed else optimizer.step(*args, **kwargs)

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End a batch: shrink the scale after an overflow, or grow it after enough good steps."""
        if not self._enabled:
            return
        rounds = self._rounds.values()
        flags = [x for state in rounds for x in state["found_inf_per_device"].values()]
        if new_scale is not None:
            self._set_scale(float(new_scale))
        elif not flags:
            raise AssertionError("No gradient has been checked. Call scaler.step(optimizer) first.")
        elif any(flags):
            self._growth_tracker = 0
            self._set_scale(self._value * self._backoff_factor)
        elif self._growth_tracker + 1 != self._growth_interval:
            self._growth_tracker += 1
        else:
            self._growth_tracker = 0
            if (grown := self._value * self._growth_factor) <= float(np.finfo(np.float32).max):
                self._set_scale(grown)
        self._rounds.clear()

    def get_scale(self) -> float:
        """The present scale, which is 1 if the scaler is switched off."""
        return self._value if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by after a run of good steps."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Change `growth_factor`."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after an overflow."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Change `backoff_factor`."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """The number of good steps after which the scale grows."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Change `growth_interval`."""
        self._growth_interval = new_interval

    def is_enabled(self) -> bool:
        """Whether the scaler is switched on."""
        return self._enabled

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings, and the count of good steps. Empty if it is switched off."""
        if not self._enabled:
            return {}
        settings = {name: getattr(self, f"_{name}") for name in _SETTINGS}
        return {"scale": self.get_scale(), **settings, "_growth_tracker": self._growth_tracker}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a saved state. An empty one, from a scaler that was off, changes nothing."""
        if self._enabled and state_dict:
            scale, count = state_dict["scale"], state_dict["_growth_tracker"]
            vars(self).update({f"_{name}": state_dict[name] for name in _SETTINGS})
            self._growth_tracker = count
            self._set_scale(scale)


_SETTINGS = ("growth_factor", "backoff_factor", "growth_interval")
