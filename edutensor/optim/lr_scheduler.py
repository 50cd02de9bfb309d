"""A scheduler lowers an optimizer's learning rate as training goes on.

Large steps make quick progress at first, and small ones settle into the minimum. Each schedule
works from the present rate, so several can act on one optimizer.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from edutensor import absent
from edutensor.optim.optimizer import Optimizer

__all__ = ["CosineAnnealingLR", "LRScheduler", "StepLR"]


class LRScheduler:
    """The base of all schedulers. One of your own defines `get_lr`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"A scheduler takes an optimizer, not {type(optimizer).__name__}.")
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            elif "initial_lr" not in group:
                raise KeyError("To resume at last_epoch, load the optimizer's state first.")
        self.optimizer = optimizer
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._step_count = 0
        self.step()

    def get_lr(self) -> list[float]:
        """Work out each group's rate for epoch `last_epoch`. To read it, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr(). Define one.")

    def get_last_lr(self) -> list[float]:
        """The rates that the last `step` set."""
        return self._last_lr

    def step(self) -> None:
        """Go on to the next epoch. Call it after the optimizer's steps."""
        self._step_count += 1
        self.last_epoch += 1
        self._last_lr = self.get_lr()
        for group, lr in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = lr

    def state_dict(self) -> dict[str, Any]:
        """The settings, and how far the schedule has come."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a saved state. The present rate is part of the optimizer's state."""
        if lacking := self.state_dict().keys() - state_dict.keys():
            raise ValueError(
                f"The state lacks {sorted(lacking)}, so it is no {type(self).__name__}'s. "
                "Build the kind of scheduler that was saved."
            )
        vars(self).update(state_dict)


def _check_period(name: str, epochs: float) -> None:
    if not epochs > 0:
        raise ValueError(f"{name} is a number of epochs, above 0, not {epochs}.")


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        _check_period("step_size", step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        is_due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return [g["lr"] * self.gamma if is_due else g["lr"] for g in self.optimizer.param_groups]


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine wave, over `T_max` epochs."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        _check_period("T_max", T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def get_lr(self) -> list[float]:
        rates = [group["lr"] for group in self.optimizer.param_groups]
        if self._step_count == 1:
            return rates
        floor, now, before = (
            self.eta_min,
            *map(self._height, (self.last_epoch, self.last_epoch - 1)),
        )
        if (self.last_epoch - 1) % (2 * self.T_max) == self.T_max:  # rising from the very bottom
            return [lr + (top - floor) * now for lr, top in zip(rates, self.base_lrs, strict=True)]
        return [floor + (lr - floor) * now / before for lr in rates]


if not TYPE_CHECKING:

    def __getattr__(name):
        raise absent.missing("optim.lr_scheduler", name, __all__)
