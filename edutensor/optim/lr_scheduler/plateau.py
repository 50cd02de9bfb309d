"""A schedule that watches a measure, such as the validation loss, and not the clock."""

import math
from collections.abc import Sequence
from typing import Any, SupportsFloat

from edutensor.optim.lr_scheduler.base import LRScheduler, for_each_group
from edutensor.optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` after more than `patience` epochs without a better result."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs") or factor >= 1:
            raise ValueError(
                "mode is 'min' or 'max', threshold_mode is 'rel' or 'abs', and factor is below 1."
            )
        self.min_lrs = for_each_group("min_lr", min_lr, optimizer)
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.eps = cooldown, eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = [group["lr"] for group in optimizer.param_groups]

    def _is_better(self, result: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return result < bar if self.mode == "min" else result > bar

    def _watched_by_capture(self, signature: Any) -> None:
        signature.visit("scheduler", vars(self))

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        """Take an epoch's result."""
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._is_better(result := float(metrics)):
            self.best, self.num_bad_epochs = result, 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for group, least in zip(self.optimizer.param_groups, self.min_lrs, strict=True):
                if group["lr"] - (lower := max(group["lr"] * self.factor, least)) > self.eps:
                    group["lr"] = lower
        self._last_lr = [group["lr"] for group in self.optimizer.param_groups]
